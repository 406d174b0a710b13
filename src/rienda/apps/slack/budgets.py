"""Each partner's monthly budget. A turn is charged all that it may spend, and gets the rest back when it ends."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable

from msgspec import Struct

from rienda.apps.slack.store import Store


class Allowance(Struct):
    """The turn may spend `usd`, and keeps `spent` up to date."""

    usd: float
    spent: float = 0.0


class Budgets:
    def __init__(self, store: Store, monthly_usd: Callable[[str], float], at_once: int) -> None:
        self._store, self._monthly_usd = store, monthly_usd
        self._places = asyncio.Semaphore(at_once)
        self._open: defaultdict[str, set[asyncio.Future[None]]] = defaultdict(set)
        self._queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def left(self, partner: str) -> float:
        return max(0.0, self._monthly_usd(partner) - self._store.spent(partner, this_month()))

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
        turns.add(ended := asyncio.get_running_loop().create_future())
        try:
            month, allowance = this_month(), Allowance(min(cap, self.left(partner)))
            self._store.charge(partner, month, allowance.usd)
            try:
                yield allowance
            finally:
                self._store.charge(partner, month, allowance.spent - allowance.usd)
        finally:
            turns.remove(ended)
            ended.set_result(None)
            self._places.release()


def this_month() -> str:
    return time.strftime("%Y-%m", time.gmtime())
