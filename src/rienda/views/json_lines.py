"""`--mode json`: every event on a line of its own, exactly as the journal has it."""

import os
import select
from collections.abc import Callable

from rienda.core.events import Event
from rienda.core.text import to_json


def write_all(fd: int, data: bytes) -> None:
    """Whoever shares the descriptor may have made it non-blocking."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:
            select.select([], [fd], [])


class JsonView:
    def __init__(self, on_closed: Callable[[], object]) -> None:
        """`on_closed` is called if the reader goes away."""
        self._on_closed = on_closed

    def __call__(self, event: Event) -> None:
        line = to_json(event)
        if not line.isascii():  # JSON allows these three in a string, but many readers take them for line ends
            for separator in "\x85\u2028\u2029":
                line = line.replace(separator.encode(), b"\\u%04x" % ord(separator))
        try:
            write_all(1, line + b"\n")
        except OSError:
            self._on_closed()
