"""A session's entries, arranged for the questions that a diagnosis asks."""

import contextlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeVar

from rienda.core.entries import Result, RunStart
from rienda.core.errors import UsageError
from rienda.core.events import Entry, Value
from rienda.core.messages import AssistantMessage, Call, Prefix, ToolResult, UserMessage
from rienda.core.text import from_json, one_line

E = TypeVar("E", bound=Entry)
Layer = Literal["specification", "context", "environment", "verification", "state"]

_MOST_EVIDENCE = 5


class Evidence(Value):
    seq: int  # of an entry in the journal
    text: str


class Fault(Value):
    layer: Layer
    signal: str
    problem: str
    evidence: list[Evidence]
    fix: str


def cite(quotes: Iterable[tuple[Entry, str]]) -> list[Evidence]:
    return [Evidence(entry.seq, one_line(text, 200)) for entry, text in quotes][:_MOST_EVIDENCE]


class Exchange(Value):
    """A call of the model's, and its result."""

    call: Call
    result: ToolResult

    @property
    def command(self) -> str:
        """Empty unless it ran one."""
        with contextlib.suppress(ValueError, LookupError, TypeError):
            return str(from_json(self.call.arguments)["command"]) if self.call.name == "bash" else ""
        return ""


class Span:
    """Consecutive entries of a branch."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries, self._kinds = entries, dict[type, list[Any]]()
        self.said = [message for message in self.of(UserMessage) if message.source == "person"]
        calls = {call.id: call for reply in self.of(AssistantMessage) for call in reply.calls}
        self.exchanges = [Exchange(calls[r.call_id], r) for r in self.of(ToolResult) if r.call_id in calls]

    def of(self, kind: type[E]) -> list[E]:
        if kind not in self._kinds:
            self._kinds[kind] = [entry for entry in self.entries if isinstance(entry, kind)]
        return self._kinds[kind]


class Run(Span):
    def __init__(self, entries: Sequence[Entry]) -> None:
        super().__init__(entries)
        self.start = self.of(RunStart)[0]
        self.end = next(iter(self.of(Result)), None)
        self.went_wrong = self.end is None or self.end.status not in ("verified", "unverified", "aborted")
        self.errors = [exchange for exchange in self.exchanges if exchange.result.error]

    def commands_since_writing(self, until: int) -> list[Exchange]:
        """Those that ran between the last write of a file tool and the entry `until`."""
        results = [result for result in self.of(ToolResult) if result.seq < until]
        written = max((result.seq for result in results if result.written), default=0)
        return [each for each in self.exchanges if each.command and written < each.result.seq < until]


class Record(Span):
    def __init__(self, entries: Sequence[Entry]) -> None:
        super().__init__(entries)
        starts = [at for at, entry in enumerate(entries) if isinstance(entry, RunStart)]
        if not starts:
            raise UsageError("that session has no run to diagnose")
        self.runs = [Run(entries[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=True)]
        self.last = self.runs[-1]
        self.prefix = next(reversed(self.of(Prefix)), Prefix(system="", tools=()))

    def reaction(self, run: Run) -> UserMessage | None:
        """The first thing that the person said after it."""
        at = bisect_right(self.said, run.end.seq, key=lambda message: message.seq) if run.end else len(self.said)
        return self.said[at] if at < len(self.said) else None
