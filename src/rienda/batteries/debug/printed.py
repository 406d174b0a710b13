"""What a debugged program prints, between calls too."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rienda import CallContext


class Printed:
    """Of a flood it keeps the start and the end, in the sizes that the limits give a command's output."""

    def __init__(self, call: CallContext) -> None:
        self._keep, self._tail = call.output.keep, call.output.tail
        self._start, self._end, self._skipped = bytearray(), bytearray(), 0

    def add(self, text: str) -> None:
        data, room = text.encode(), self._keep - len(self._start)
        self._start += data[:room]
        self._end += data[room:]
        if (excess := len(self._end) - self._tail) > 0:
            self._skipped += excess
            del self._end[:excess]

    def hand_to(self, call: CallContext) -> None:
        call.output.feed(bytes(self._start))
        call.output.skip(self._skipped)
        call.output.feed(bytes(self._end))
        self._start, self._end, self._skipped = bytearray(), bytearray(), 0
