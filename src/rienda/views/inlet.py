"""Lines from standard input, read without ever holding up the run."""

import asyncio
import os
import select

from rienda.core.errors import UsageError

LONGEST_LINE = 64 << 20


class Inlet:
    """A line ends at a line feed and nowhere else. The descriptor may be a pipe, a socket, a terminal or a file."""

    def __init__(self, fd: int) -> None:
        self._fd, self._buffer = fd, bytearray()
        self._poll = select.poll()
        self._poll.register(fd, select.POLLIN)
        self._ended = False

    async def line(self) -> bytes | None:
        """The next one that is not blank, or None at the end. One that is too long is skipped, with a UsageError."""
        while self._buffer or not self._ended:
            if line := (await self._raw_line()).removeprefix(b"\xef\xbb\xbf").strip():
                return line
        return None

    async def _raw_line(self) -> bytes:
        searched = dropped = 0
        while (end := self._buffer.find(b"\n", searched)) < 0 and not self._ended:
            if len(self._buffer) > LONGEST_LINE:
                dropped += len(self._buffer)
                self._buffer.clear()
            searched = len(self._buffer)
            await self._fill()
        line = bytes(self._buffer[: end + 1 or None])
        del self._buffer[: len(line)]
        if dropped + len(line) > LONGEST_LINE:
            raise UsageError(f"the line is over {LONGEST_LINE >> 20} MB, and was skipped")
        return line

    async def _fill(self) -> None:
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        if self._poll.poll(0):  # as a file always is, which the loop could not watch
            await asyncio.sleep(0)
        else:
            loop.add_reader(self._fd, ready.set)
            try:
                await ready.wait()
            finally:
                loop.remove_reader(self._fd)
        try:
            data = os.read(self._fd, 1 << 20)
        except BlockingIOError:
            return
        except OSError:  # a terminal or a socket that has gone
            data = b""
        self._buffer += data
        self._ended = not data
