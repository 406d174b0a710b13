"""Every limit, and the bookkeeping that makes the limits of a run hard."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from math import inf
from typing import Annotated, Any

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
_LEAST = 16  # tokens of a useful reply
_SHARE = 16_384  # tokens: under a spend limit, the longest reply of a child, so that several can run at once


class Limits(Value, forbid_unknown_fields=True):
    output_kb: Count = 20  # of one result, as the model sees it
    artifact_mb: Count = 4  # of one command's output that is kept, besides its end
    file_mb: Count = 64  # of a file that can be edited or replaced
    command_seconds: Amount = 600
    idle_seconds: Amount = 300  # of silence from the provider
    retries: Annotated[int, Meta(ge=0)] = 6
    repeats: Annotated[int, Meta(ge=2)] = 5
    check_rounds: Count = 3
    subagents: Count = 8  # of one agent that work at once; more wait
    subagent_depth: Annotated[int, Meta(ge=0)] = 2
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
    """The turns and money of one run. `carried` is what the interrupted run that it resumes had spent.

    What a child's run spends, its `parent` spends. All of them draw on the money of the outermost, and a request
    in the `background` on so little of it that nobody need wait for that.
    """

    def __init__(
        self, limits: Limits, carried: float = 0.0, parent: Budget | None = None, background: bool = False
    ) -> None:
        self._limits = limits
        self._carried = carried
        self._chain: tuple[Budget, ...] = (self, *parent._chain) if parent else (self,)
        self._portion = 0.25 if background else 1.0
        self._begun = 0
        self.on_delegation: Callable[[Usage], None] = lambda _: None  # before each turn of a child, which it may refuse
        self.turns = 0
        self.delegated_turns = 0
        self.usage = Usage()
        self.held: dict[Any, float] = parent.held if parent else {}  # the most that each open request can cost

    def start_turn(self) -> None:
        for budget in self._chain:
            if budget._begun >= budget._limits.turns:
                raise LimitReached(f"the limit of {plural(budget._limits.turns, 'turn')} was reached")
        for budget in self._chain[1:]:
            budget.on_delegation(budget.usage)
        for budget in self._chain:
            budget._begun += 1
            budget.delegated_turns += budget is not self

    def charge(self, usage: Usage) -> None:
        for budget in self._chain:
            budget.usage += usage

    def is_crowded(self, prompt_cost: float, token_cost: float) -> bool:
        """Whether a request should wait for the open ones, which will most likely cost far less than they hold."""
        free, held = self._free(), sum(self.held.values())
        has_most = len(self._chain) == 1 and free > held
        return bool(self.held) and free * self._portion < prompt_cost + (_LEAST if has_most else _SHARE) * token_cost

    def affordable_output(self, prompt_cost: float, token_cost: float) -> int | None:
        """How many tokens the next reply may have, or None for any number. Raises if no useful reply is affordable."""
        if (left := self._free() * self._portion - prompt_cost) < _LEAST * token_cost:
            limit = self._chain[-1]._limits.usd
            raise LimitReached(f"another request could pass the limit of ${limit:g} (${self._spent():.4f} spent)")
        if not token_cost or left == inf:
            return None
        return min(int(left / token_cost), _SHARE) if len(self._chain) > 1 else int(left / token_cost)

    def _spent(self) -> float:
        return self._chain[-1]._carried + (self._chain[-1].usage.cost or 0.0)

    def _free(self) -> float:
        return (self._chain[-1]._limits.usd or inf) - self._spent() - sum(self.held.values())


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
