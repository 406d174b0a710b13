"""What the factory keeps, outside every workspace: a journal for each issue, and the record of who enabled what."""

import os
import time
from typing import Any, Literal, TypeVar

from msgspec import field

from rienda.apps.factory.rules import Autonomy, Choice
from rienda.core.events import Value
from rienda.forge.hosting.contract import Issue
from rienda.forge.hosting.log import Log

T = TypeVar("T")

State = Literal["working", "waiting", "ready", "paused", "merged", "closed", "failed", "limit", "error"]


class _Entry(Value, kw_only=True):
    time: float = field(default_factory=time.time)


class Request(Value):
    """What a person is asked to approve. `digest` stands for exactly that."""

    phase: str
    digest: str
    text: str


class Started(_Entry, tag="started"):
    """An attempt. `published` is the head of the pull request that it takes over.

    `by` started it at a terminal, if anybody did. `settings_by` last changed factory.toml. `into` is the base branch.
    """

    issue: Issue
    base: str
    branch: str
    published: str | None
    by: str
    settings_by: str
    into: str = ""


class Chosen(_Entry, tag="chosen"):
    choice: Choice
    model: str | None


class Begun(_Entry, tag="begun"):
    """The intent. If no `Done` follows it, the step may or may not have happened."""

    step: str
    id: str


class Done(_Entry, tag="done"):
    step: str
    id: str
    result: Any


class Spent(_Entry, tag="spent"):
    usd: float | None
    tokens: int


class Stood(_Entry, tag="stood"):
    """Where the run stopped, and why."""

    state: State
    reason: str
    autonomy: Autonomy
    request: Request | None = None


class Halt(Exception):
    """Ends this pass of a run."""

    def __init__(self, state: State, reason: str, request: Request | None = None) -> None:
        super().__init__(reason)
        self.state, self.reason, self.request = state, reason, request


_RunEntry = Started | Chosen | Begun | Done | Spent | Stood


class Journal(Log[_RunEntry]):
    def __init__(self, folder: str, key: str) -> None:
        super().__init__(os.path.join(folder, "runs", f"{key}.jsonl"), _RunEntry)
        self.key, self.lock = key, f"{self.path}.lock"

    @classmethod
    def all_in(cls, folder: str) -> list["Journal"]:
        names = sorted(os.listdir(runs)) if os.path.isdir(runs := os.path.join(folder, "runs")) else []
        return [cls(folder, name.removesuffix(".jsonl")) for name in names if name.endswith(".jsonl")]

    def attempt(self, kind: type[T]) -> list[T]:
        """Those of the latest attempt."""
        entries = self.entries()
        start = max((at for at, entry in enumerate(entries) if isinstance(entry, Started)), default=0)
        return [entry for entry in entries[start:] if isinstance(entry, kind)]

    def last(self, kind: type[T]) -> T | None:
        return next(reversed(self.attempt(kind)), None)

    @property
    def spent(self) -> list[Spent]:
        """By every attempt."""
        return [entry for entry in self.entries() if isinstance(entry, Spent)]


class Enabled(_Entry, tag="enabled"):
    by: str
    what: str
    issue: str


class Paused(_Entry, tag="paused"):
    """Without an `issue`, it is about them all."""

    by: str
    paused: bool
    issue: str
    reason: str


class Record(Log[Enabled | Paused]):
    def __init__(self, folder: str) -> None:
        super().__init__(os.path.join(folder, "record.jsonl"), Enabled | Paused)

    def enable(self, by: str, what: str, issue: str) -> None:
        if by not in self.who_enabled(what, issue):
            self.append(Enabled(by, what, issue))

    def who_enabled(self, what: str, issue: str) -> list[str]:
        return [e.by for e in self.entries() if isinstance(e, Enabled) and (e.what, e.issue) == (what, issue)]

    def pauses(self) -> dict[str, Paused]:
        """Those in force, by issue."""
        latest = {entry.issue: entry for entry in self.entries() if isinstance(entry, Paused)}
        return {issue: entry for issue, entry in latest.items() if entry.paused}
