"""The time limits of running calls. They stand still while a person is being asked."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator


class Clocks:
    def __init__(self) -> None:
        self._running: set[asyncio.Timeout] = set()

    @contextlib.asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[asyncio.Timeout]:
        async with asyncio.timeout(seconds) as clock:
            self._running.add(clock)
            try:
                yield clock
            finally:
                self._running.discard(clock)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        now = asyncio.get_running_loop().time
        left = {clock: when - now() for clock in self._running if (when := clock.when()) and not clock.expired()}
        for clock in left:
            clock.reschedule(None)
        try:
            yield
        finally:
            for clock in left.keys() & self._running:
                clock.reschedule(now() + left[clock])
