"""Hands the trials to a pool, as fast as it has room and the spend cap allows."""

import asyncio
import math
import signal
from collections import deque
from collections.abc import Callable, Iterable
from typing import Protocol

from msgspec.structs import replace

from rienda.core.errors import UsageError
from rienda.core.signals import on_signals
from rienda.lab.experiment import Meter, Order
from rienda.lab.notebook import Notebook
from rienda.lab.outcome import Finding, Outcome
from rienda.lab.trial import run_trial

_HEADROOM = 3  # a trial starts beside others only if it can be given this many times the dearest one so far
_FAILURES_IN_A_ROW = 5


def cancel_when_told_to_end() -> None:
    """SIGTERM and SIGHUP then do to this task what Ctrl-C does, so that its agents stop and its copies go."""
    if running := asyncio.current_task():
        on_signals((signal.SIGTERM, signal.SIGHUP), running.cancel)


class Pool(Protocol):
    @property
    def slots(self) -> int: ...

    async def run(self, order: Order, meter: Meter) -> Finding: ...


class LocalPool:
    """Each agent and each sandbox is a process. The lab only waits for them, so it needs no more than one."""

    def __init__(self, slots: int) -> None:
        self.slots = slots

    async def run(self, order: Order, meter: Meter) -> Finding:
        return await run_trial(order, meter)


class Schedule:
    """Each running trial holds a share of what is left of `cap`, which it cannot pass, so neither can their sum."""

    def __init__(self, pool: Pool, notebook: Notebook, cap: float | None, on_end: Callable[[Outcome], None]) -> None:
        self._pool, self._notebook, self._cap, self._on_end = pool, notebook, cap, on_end
        self._running: set[asyncio.Task[Finding]] = set()
        self._held: dict[str, float] = {}  # what each running trial may yet spend
        self._dearest = max((o.cost for o in notebook.outcomes.values() if o.cost is not None), default=None)
        self._failures: dict[str, int] = {}  # by variant, of trials whose agent did start
        self._stopped: str | None = None
        self._misuse: str | None = None

    async def run(self, orders: Iterable[Order]) -> str | None:
        """Returns why some were not run, if so. Raises UsageError for a variant that cannot run at all."""
        waiting = deque(orders)
        try:
            while True:
                while waiting and not self._stopped and (share := self._share(waiting[0], len(waiting))) is not None:
                    self._running.add(self._start(waiting.popleft(), share))
                if not self._running:
                    break
                ended, self._running = await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
                for task in ended:
                    self._take(task.result())
        finally:
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)
        if self._misuse:
            raise UsageError(self._misuse)
        return self._stopped or (self._cap_reached() if waiting else None)

    def _share(self, order: Order, waiting: int) -> float | None:
        """What the next trial may spend, or None if it cannot start now."""
        if (free := min(waiting, self._pool.slots - len(self._running))) <= 0:
            return None
        if self._cap is None:
            return math.inf
        left, fixed = self._cap - self._notebook.total - sum(self._held.values()), order.variant.cost or 0.0
        wanted = max(left / free, fixed, math.inf if self._dearest is None else _HEADROOM * self._dearest)
        if left <= 0 or fixed > left + 1e-9 or (wanted > left and self._running):
            return None
        return min(wanted, left)

    def _start(self, order: Order, share: float) -> asyncio.Task[Finding]:
        trial, metered = order.trial.id, 0.0
        self._held[trial] = share

        def meter(spent: float) -> None:
            nonlocal metered
            if not spent:  # it begins; perhaps again, because the pool lost it
                metered = 0.0
            if spent > metered:
                self._notebook.charge(trial, spent - metered)
                self._held[trial], metered = max(0.0, share - spent), spent

        async def run() -> Finding:
            finding = await self._pool.run(replace(order, usd=None if math.isinf(share) else share), meter)
            meter(max(metered, finding.outcome.cost or 0.0))
            self._notebook.add(finding)
            del self._held[trial]
            return finding

        return asyncio.create_task(run())

    def _take(self, finding: Finding) -> None:
        outcome, name = finding.outcome, finding.outcome.variant
        self._on_end(outcome)
        if outcome.cost is not None and not outcome.error:
            self._dearest = max(self._dearest or 0.0, outcome.cost)
        if outcome.seconds is not None:
            self._failures[name] = self._failures.get(name, 0) + 1 if outcome.error else 0
        if finding.halt == "usage":
            self._stopped = self._misuse = outcome.error
        elif finding.halt == "spend":
            self._stopped = self._cap_reached()
        elif self._cap is not None and outcome.tokens and outcome.cost is None:
            self._stopped = f"{name} does not report its cost, so the cap cannot be kept; give that variant a `cost`"
        elif self._failures.get(name, 0) >= _FAILURES_IN_A_ROW:
            self._stopped = f"{name} met {_FAILURES_IN_A_ROW} infrastructure errors in a row: {outcome.error}"

    def _cap_reached(self) -> str:
        return f"the spend cap of ${self._cap:g} was reached"
