"""A stop is a cancellation, which a tool, a hook or an approver could swallow. The task remembers it all the same."""

import asyncio


def is_stopped() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def raise_if_stopped() -> None:
    if is_stopped():
        raise asyncio.CancelledError
