"""Work until the checks pass, within a budget. Only the checks complete it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rienda.core.entries import (
    BILLED,
    CallStart,
    Check,
    Checked,
    CheckResult,
    Custom,
    Result,
    RunStart,
)
from rienda.core.errors import LimitReached, RiendaError, UsageError
from rienda.core.events import Entry, Value
from rienda.core.messages import AssistantMessage
from rienda.core.usage import Usage

if TYPE_CHECKING:
    from rienda.engine.setup import Setup
    from rienda.state.journal import Journal

_MARK = "until"  # the record that says whose work the rest of a run is


class Spend(Value):
    """`tokens` leaves out cache reads, and `seconds` the time between runs."""

    tokens: int = 0
    usd: float = 0.0
    seconds: float = 0.0

    def plus(self, usage: Usage) -> Spend:
        tokens = usage.input + usage.cache_write + usage.output
        return Spend(self.tokens + tokens, self.usd + (usage.cost or 0.0), self.seconds)


class Until(Value):
    """A run with one goes on until all of `checks` pass on the final tree (`verified`), a budget is spent (`limit`),
    or `limits.check_rounds` rounds in a row have failed with no file changed between them (`failed`).

    The runs of a session that have the same `name` share the budget, across restarts and rewinds too. The agent's own
    checks and limits still apply. A check that is a string runs in the workspace's root.
    """

    checks: Sequence[str | Check]
    tokens: int | None = None
    usd: float | None = None
    seconds: float | None = None
    name: str = ""

    def __post_init__(self) -> None:
        if isinstance(self.checks, str) or not self.checks or not all(c.run.strip() for c in self.required):
            raise UsageError("there has to be a list of checks, and none may be empty: only they can end the work")
        if any(amount is not None and not amount > 0 for amount in (self.tokens, self.usd, self.seconds)):
            raise UsageError("a budget must be more than zero")

    @property
    def required(self) -> list[Check]:
        return [Check(c, c, always=True) if isinstance(c, str) else replace(c, always=True) for c in self.checks]

    def is_met_by(self, results: Sequence[CheckResult]) -> bool:
        """Whether this round of checks has all of its own, and no failure."""
        names = {result.name for result in results}
        return all(result.passed for result in results) and all(check.name in names for check in self.required)

    def joined_to(self, frozen: Sequence[Check]) -> list[Check]:
        """A run's checks, with its own. Neither can take the other's place by having its name."""
        own = {check.name: check for check in self.required}
        same = {(check.name, check.run, check.cwd) for check in own.values()}
        others = (check for check in frozen if (check.name, check.run, check.cwd) not in same)
        return [*(replace(c, name=f"{c.name} (now)") if c.name in own else c for c in others), *own.values()]

    def spent(self, journal: Journal) -> Spend:
        """On every branch. A run that was killed counts up to its last entry."""
        spend, seconds, last = Spend(), 0.0, None
        types = (*BILLED, Custom, RunStart, CallStart, Checked, Result)
        for entry in reversed(list(journal.newest(*types))) if self.name else ():
            if isinstance(entry, RunStart):
                last = None
            elif isinstance(entry, Custom) and (entry.name, entry.data) == (_MARK, self._mark):
                last = entry.time
            elif last is not None:
                spend = spend.plus(entry.usage) if isinstance(entry, BILLED) else spend
                if _only_a_run_records(entry):
                    seconds += max(0.0, entry.time - last)
                    last = None if isinstance(entry, Result) else entry.time
        return replace(spend, seconds=seconds)

    def narrowing(self, setup: Setup, carried: float) -> Setup:
        """What is left of the money and the time become the run's hard limits, and so those of its children.

        `carried` is what the run's budget starts with.
        """
        spent, limits = self.spent(setup.session.journal), setup.limits
        if self.usd and (left := self.usd - spent.usd) > 0:
            limits = replace(limits, usd=min(limits.usd or float("inf"), carried + left))
        if self.seconds and (left := self.seconds - spent.seconds) > 0:
            limits = replace(limits, seconds=min(limits.seconds or float("inf"), left))
        return replace(setup, limits=limits)

    def meter(self, setup: Setup) -> Meter:
        return Meter(self, setup)

    @property
    def _mark(self) -> dict[str, object]:
        return {"version": 1, "name": self.name}


class Meter:
    """For one run."""

    def __init__(self, until: Until, setup: Setup) -> None:
        self._until, self._setup = until, setup
        self._earlier = until.spent(setup.session.journal)
        self._marked = not until.name

    def start_request(self, usage: Usage) -> None:
        """`usage` is the run's so far. Raises unless there is budget left."""
        until, setup, spent = self._until, self._setup, self._earlier.plus(usage)
        if setup.boundary is None:
            raise RiendaError("checks need a workspace to run in")
        if until.usd and setup.model.tariff is None:
            raise RiendaError(f"the price of {setup.model.name} is unknown, so a budget in dollars cannot be kept")
        if not self._marked:
            self._marked = True
            setup.session.record(Custom(name=_MARK, data=until._mark))
        for used, most, shown in (
            (spent.tokens, until.tokens, "{:,} tokens"),
            (spent.usd, until.usd, "${:g}"),
            (spent.seconds, until.seconds, "{:g} s"),
        ):
            if most and used >= most:
                raise LimitReached(f"the budget of {shown.format(most)} is spent")


def _only_a_run_records(entry: Entry) -> bool:
    """Any other may come from a command, long after the run was killed."""
    return isinstance(entry, AssistantMessage | Checked | Result) or (isinstance(entry, CallStart) and not entry.within)
