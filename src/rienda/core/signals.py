"""Signals that ask the process to end."""

import asyncio
import signal
from collections.abc import Callable, Iterable

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def on_signals(numbers: Iterable[int], handler: Callable[[], object]) -> None:
    """A signal that the process was started to ignore, as under nohup, stays ignored."""
    for number in numbers:
        if signal.getsignal(number) is not signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, handler)
