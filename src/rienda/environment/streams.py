"""Connections that the host accepts from the sandbox, and carries on for it."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable
from typing import NamedTuple

PIECE = 1 << 20


class Stream(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class Listeners:
    """Closing them also ends every connection that they accepted."""

    def __init__(self) -> None:
        self._servers: list[asyncio.Server] = []
        self._serving: set[asyncio.Task[None]] = set()

    async def add(self, bound: socket.socket, handle: Callable[[Stream], Awaitable[None]]) -> asyncio.Server:
        async def serve(client: Stream) -> None:
            with contextlib.closing(client.writer), contextlib.suppress(OSError, EOFError):  # a peer has gone
                await handle(client)

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self.spawn(serve(Stream(reader, writer)))

        self._servers.append(server := await asyncio.start_server(accept, sock=bound, limit=PIECE, backlog=1024))
        return server

    def spawn(self, work: Awaitable[None]) -> None:
        self._serving.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._serving.discard)

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        await asyncio.sleep(0)  # a task that is cancelled before it starts would not close its connection
        for task in self._serving:
            task.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)


async def splice(one: Stream, other: Stream) -> None:
    """Copies both ways until both have ended. One side may stop sending and still receive."""

    async def copy(source: Stream, target: Stream) -> None:
        try:
            while data := await source.reader.read(PIECE):
                target.writer.write(data)
                await target.writer.drain()
            if target.writer.can_write_eof():
                target.writer.write_eof()
                return
        except OSError:
            source.writer.close()
        target.writer.close()

    await asyncio.gather(copy(one, other), copy(other, one))
