"""Runs a block beside the event loop, where nothing that holds that loop up can delay it."""

import asyncio
import concurrent.futures
import contextlib
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

T = TypeVar("T")


@contextlib.asynccontextmanager
async def apart(block: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
    """Keeps `block` open in a thread with an event loop of its own."""
    opened, left = concurrent.futures.Future[T](), concurrent.futures.Future[None]()

    async def keep_open() -> None:
        leaving = asyncio.wrap_future(left)
        async with contextlib.AsyncExitStack() as stack:
            entering = asyncio.create_task(stack.enter_async_context(block))
            await _either(entering, leaving)
            if leaving.done():
                entering.cancel()
            opened.set_result(await entering)
            await leaving

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        running = asyncio.wrap_future(thread.submit(asyncio.run, keep_open()))
        try:
            await _either(running, asyncio.wrap_future(opened))
            if not running.done():  # else it raises why it did not open
                yield opened.result()
        finally:
            left.set_result(None)
            await running


async def _either(*futures: asyncio.Future[Any]) -> None:
    await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
