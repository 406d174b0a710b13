"""Every limit, and the bookkeeping that makes the limits of a run hard."""

import re
from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta

from rienda.core.errors import LimitReached
from rienda.core.events import Value
from rienda.core.messages import Call, ToolResult
from rienda.core.text import plural
from rienda.core.usage import Usage

Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(gt=0, le=1e9)]

# A call that succeeds may be polling, so it gets this many times the patience that a failing one does.
_POLLING_PATIENCE = 4
_RESERVE = 16_384


class Limits(Value, forbid_unknown_fields=True):
    output_kb: Count = 20  # of one result, as the model sees it
    artifact_mb: Count = 4  # of one command's output that is kept, besides its end
    file_mb: Count = 32  # of a file that can be edited or replaced
    command_seconds: Amount = 600
    idle_seconds: Amount = 300  # of silence from the provider
    retries: Annotated[int, Meta(ge=0)] = 6
    repeats: Annotated[int, Meta(ge=2)] = 5
    check_rounds: Count = 3
    turns: Count = 500
    seconds: Amount | None = None
    usd: Amount | None = None

    def call_seconds(self, asked: float | None) -> float:
        """The time that a call gets. The model can shorten it, never lift it."""
        return min(asked, self.command_seconds) if asked and asked > 0 else self.command_seconds

    def result_bytes(self, window: int | None) -> int:
        """The room of one result. Of a small window it takes about an eighth, and half at the very worst."""
        return min(self.output_kb << 10, window // 2) if window else self.output_kb << 10


def usable(window: int) -> int:
    """The tokens that a request may fill. The rest is reserved for the reply, and for error in the estimate."""
    return window - min(_RESERVE, window // 4)


class Budget:
    """The turns and money of one run. `carried` is what the interrupted run that it resumes had spent."""

    def __init__(self, limits: Limits, carried: float = 0.0) -> None:
        self._limits = limits
        self._carried = carried
        self.turns = 0
        self.usage = Usage()

    def start_turn(self) -> None:
        if self.turns >= self._limits.turns:
            raise LimitReached(f"the limit of {plural(self._limits.turns, 'turn')} was reached")

    def charge(self, usage: Usage) -> None:
        self.usage += usage

    def affordable_output(self, prompt_cost: float, token_cost: float) -> int | None:
        """How many tokens the next reply may have, or None for any number. Raises if no useful reply is affordable."""
        if self._limits.usd is None:
            return None
        spent = self._carried + (self.usage.cost or 0.0)
        left = self._limits.usd - spent - prompt_cost
        if left < 0 or left < 16 * token_cost:
            raise LimitReached(f"another request could pass the limit of ${self._limits.usd:g} (${spent:.4f} spent)")
        return int(left / token_cost) if token_cost else None


class Repetition:
    """Notices a run of turns that bring nothing new: every call and its outcome has been seen before."""

    def __init__(self, limits: Limits) -> None:
        self._limit = limits.repeats
        self._seen: set[int] = set()
        self._stale = 0

    def reset(self) -> None:
        """A person has spoken, and may well have asked for the same thing again."""
        self._seen.clear()
        self._stale = 0

    def observe(self, turn: Iterable[tuple[Call, ToolResult]]) -> bool:
        """Returns whether the model should be warned, and raises once it has gone on too long."""
        outcomes, failing = set(), False
        for call, result in turn:
            failing |= result.error
            # Timings and addresses differ between two runs of one failure.
            text = re.sub(r"\d+[.:]\d+|0x\w+|\d+ ?m?s\b", "", result.text) if result.error else result.text
            outcomes.add(hash((call.name, call.arguments, text)))
        self._stale = self._stale + 1 if outcomes <= self._seen else 0
        self._seen |= outcomes
        limit = self._limit if failing else self._limit * _POLLING_PATIENCE
        if self._stale + 1 >= limit:
            raise LimitReached(f"the model repeated itself {limit} times with the same result")
        return self._stale + 1 == max(2, limit - 2)
