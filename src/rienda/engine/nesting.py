"""Calls that a call makes: whose they are, and the order in which they run."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

MOST_DEPTH = 8
WHOLE_BYTES = 1 << 20  # of a result that goes to code, not to the model

_current: ContextVar[Caller | None] = ContextVar("caller", default=None)


class Caller:
    """One call, as the maker of others. Those that only read run together; one that may write runs alone."""

    def __init__(self, call_id: str, depth: int = 0) -> None:
        self.call_id, self.depth = call_id, depth
        self.seen: dict[str, str] = {}  # the files that it has read, and the model has not
        self.turn = asyncio.Lock()
        self._reading: set[asyncio.Future[None]] = set()
        self._ended = False

    @staticmethod
    def current() -> Caller | None:
        """A task that outlives the call which started it no longer acts in its name."""
        caller = _current.get()
        return caller if caller and not caller._ended else None

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            self._ended = True
            _current.reset(token)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        self._reading.add(done := asyncio.get_running_loop().create_future())
        try:
            yield
        finally:
            self._reading.remove(done)
            done.set_result(None)

    async def done_reading(self) -> None:
        if self._reading:
            await asyncio.wait(self._reading)
