"""Standard output or error, written without ever holding up the run: its limits must work while a reader stalls."""

import asyncio
import errno
import os
import select
import stat
from collections.abc import Callable


class Outlet:
    """The descriptor is shared with other processes, so it is polled rather than made non-blocking."""

    def __init__(self, fd: int, on_broken: Callable[[], object] = lambda: None) -> None:
        self._fd, self._on_broken = fd, on_broken
        self._backlog = bytearray()
        self._poll = select.poll()
        self._poll.register(fd, select.POLLOUT)
        self.error: OSError | None = None
        self.on_drained: Callable[[], object] = lambda: None  # called when a reader that stalled has taken it all
        try:
            # A pipe that is ready takes PIPE_BUF bytes without waiting. A file takes any amount.
            self._piece = 1 << 30 if stat.S_ISREG(os.fstat(fd).st_mode) else select.PIPE_BUF
        except OSError as error:
            self.error = error

    @property
    def lost(self) -> bool:
        """Whether text was lost that somebody wanted. A reader that has gone wants no more."""
        return self.error is not None and self.error.errno != errno.EPIPE

    @property
    def unread(self) -> int:
        return len(self._backlog)

    def write(self, data: bytes) -> None:
        waiting = bool(self._backlog)
        self._backlog += b"" if self.error else data
        if not waiting and not self._send(0):
            asyncio.get_running_loop().add_writer(self._fd, self._resume)

    def drain(self) -> None:
        """Waits for the reader. Call it when the run is over."""
        self._send(None)

    async def drained(self) -> None:
        """The same wait, which a signal can end."""
        done = asyncio.Event()
        self.on_drained = done.set
        if self._backlog:
            await done.wait()

    def _resume(self) -> None:
        if self._send(0):
            asyncio.get_running_loop().remove_writer(self._fd)
            self.on_drained()

    def _send(self, patience: int | None) -> bool:
        """Returns whether nothing is left."""
        while self._backlog and self._poll.poll(patience):
            try:
                del self._backlog[: os.write(self._fd, self._backlog[: self._piece])]
            except BlockingIOError:
                continue
            except OSError as error:
                self.error = error
                self._backlog.clear()
                self._on_broken()
        return not self._backlog
