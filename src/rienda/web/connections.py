"""Bounds what strangers' connections can take from the process that serves them: descriptors, and memory."""

import asyncio
import resource
import time
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_CONNECTIONS = 400
_DESCRIPTORS = 1024  # macOS allows 256 until a process asks for more
_LONGEST_HEAD = 64 << 10


class Connection(HttpToolsProtocol):
    """On a full server, a new connection takes the place of the one that has been idle or stalled for longest."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._asked = time.monotonic()
        self._head: int | None = 0  # the bytes of an unfinished head; None while a body is read
        if len(self.connections) > MOST_CONNECTIONS:
            spare = (each for each in cast("set[Connection]", self.connections) if each._is_spare())
            min(spare, key=lambda each: each._asked)._cut()

    def data_received(self, data: bytes) -> None:
        """The parser would collect a head of any length, before any route has seen its token."""
        if self._head is not None:
            self._head += len(data)
        super().data_received(data)
        if self._head and self._head > _LONGEST_HEAD:
            self._cut()

    def on_headers_complete(self) -> None:
        self._asked, self._head = time.monotonic(), None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head = 0
        super().on_message_complete()

    def _is_spare(self) -> bool:
        return not self.cycle or self.cycle.response_complete or self.flow.write_paused

    def _cut(self) -> None:
        self.connections.discard(self)
        self.transport.abort()


def reserve_descriptors() -> None:
    """So that a full server leaves enough for the rest of the process."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _DESCRIPTORS:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, _DESCRIPTORS) if hard >= 0 else _DESCRIPTORS, hard))
