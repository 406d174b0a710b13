"""Runs a command's work so that a signal ends it tidily: sandboxes close, and copies are removed."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from rienda.cli import collect_garbage_again
from rienda.core.signals import ENDING, on_signals

T = TypeVar("T")


def run_interruptibly(work: Coroutine[Any, Any, T]) -> T:
    """Raises KeyboardInterrupt after any signal that asks the process to end."""

    async def guarded() -> T:
        task = asyncio.ensure_future(work)
        on_signals(ENDING, task.cancel)
        return await task

    collect_garbage_again()
    try:
        return asyncio.run(guarded())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
