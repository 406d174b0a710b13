"""What a call may start in its turn: calls of its own, and child agents."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Protocol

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


class Dependant(Protocol):
    """A child agent, as its parent's run sees it."""

    def follow_mode(self) -> None: ...
    async def close(self) -> None: ...


class Children:
    """Those of one run. Each that works in the foreground holds one of the `places`."""

    def __init__(self, at_once: int) -> None:
        self.by_name: dict[str, Dependant] = {}  # also those that have ended
        self.places = asyncio.Semaphore(at_once)

    def follow_mode(self) -> None:
        for child in self.by_name.values():
            child.follow_mode()

    async def close(self) -> None:
        """Stops those that still work, and returns when nothing of them is left."""
        if self.by_name:
            await asyncio.gather(*(child.close() for child in self.by_name.values()))
