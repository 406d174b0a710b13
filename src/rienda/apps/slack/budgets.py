"""Each partner's monthly budget. Requests are charged as they end, and a turn holds the rest of what it may spend."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable

from rienda.apps.slack.store import Store


class Allowance:
    """A turn may spend `usd`."""

    def __init__(self, store: Store, partner: str, usd: float) -> None:
        self._store, self._partner, self._month = store, partner, this_month()
        self.usd, self.spent = usd, 0.0

    def charge_up_to(self, spent: float) -> None:
        """`spent` is all that the turn has cost so far."""
        if spent > self.spent:
            self._store.charge(self._partner, self._month, spent - self.spent)
            self.spent = spent


class Budgets:
    def __init__(self, store: Store, monthly_usd: Callable[[str], float], at_once: int) -> None:
        self._store, self._monthly_usd = store, monthly_usd
        self._places = asyncio.Semaphore(at_once)
        self._open: defaultdict[str, dict[asyncio.Future[None], Allowance]] = defaultdict(dict)
        self._queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def left(self, partner: str) -> float:
        held = sum(max(0.0, each.usd - each.spent) for each in self._open[partner].values())
        return max(0.0, self._monthly_usd(partner) - self._store.spent(partner, this_month()) - held)

    @contextlib.asynccontextmanager
    async def allowance(self, partner: str, cap: float) -> AsyncIterator[Allowance]:
        """`cap`, or else all that is left. It waits while the partner's other turns hold what it may yet get.

        Then it waits for one of the `at_once` places. One turn of each partner does so at a time, so they alternate.
        """
        turns = self._open[partner]
        async with self._queues[partner]:
            while self.left(partner) < cap and turns:
                await asyncio.wait(turns, return_when=asyncio.FIRST_COMPLETED)
            await self._places.acquire()
        ended = asyncio.get_running_loop().create_future()
        try:
            turns[ended] = Allowance(self._store, partner, min(cap, self.left(partner)))
            yield turns[ended]
        finally:
            turns.pop(ended, None)
            ended.set_result(None)
            self._places.release()


def this_month() -> str:
    return time.strftime("%Y-%m", time.gmtime())
