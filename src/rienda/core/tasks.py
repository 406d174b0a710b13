"""Work that a cancellation must not cut short."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")


async def seen_through(work: Awaitable[T]) -> T:
    """However often the caller is cancelled, it learns of that only when `work` has ended."""
    running = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        ended = asyncio.gather(running, return_exceptions=True)
        while not ended.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.shield(ended)
        raise


async def to_the_end(work: Callable[[], T]) -> T:
    """Runs `work` in a thread. That cannot be stopped, so a cancellation waits rather than clean up under it."""
    return await seen_through(asyncio.to_thread(work))
