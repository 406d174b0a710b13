"""The time limits of running calls. They stand still while a person is being asked, or a child agent works."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar

_enclosing: ContextVar[tuple[asyncio.Timeout, ...]] = ContextVar("clocks", default=())


class Clocks:
    def __init__(self) -> None:
        self._running: dict[asyncio.Timeout, float] = {}  # with the seconds that each was given
        self._lifted = Counter[asyncio.Timeout]()

    @contextlib.asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[asyncio.Timeout]:
        async with asyncio.timeout(seconds) as clock:
            self._running[clock], token = seconds, _enclosing.set((*_enclosing.get(), clock))
            try:
                yield clock
            finally:
                del self._running[clock]
                _enclosing.reset(token)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        now = asyncio.get_running_loop().time
        left = {clock: when - now() for clock in self._running if (when := clock.when()) and not clock.expired()}
        for clock in left:
            clock.reschedule(None)
        try:
            yield
        finally:
            self._restart(left)

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        """Stops only the clocks of the calls that this code runs in. Afterwards they start afresh."""
        mine = {clock: self._running[clock] for clock in _enclosing.get() if clock in self._running}
        self._lifted += Counter(mine.keys())
        for clock in mine:
            if not clock.expired():
                clock.reschedule(None)
        try:
            yield
        finally:
            self._lifted -= Counter(mine.keys())
            self._restart(mine)

    def _restart(self, seconds: dict[asyncio.Timeout, float]) -> None:
        for clock in (seconds.keys() & self._running) - self._lifted.keys():
            if not clock.expired():
                clock.reschedule(asyncio.get_running_loop().time() + seconds[clock])
