"""Stands between Chromium and the sandbox's proxy, so that only what the model asked for can become a question."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

Authority = tuple[str, int]

_FROM_THE_PROXY = re.compile(rb"HTTP/1.1 \d+ [\w ]+ \(rienda's sandbox\): ([^\r]*)")
_PIECE = 1 << 16


def authority(url: str) -> Authority | None:
    """Without a scheme, the port is that of https."""
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        return (parts.hostname or "").removesuffix("."), parts.port or (80 if parts.scheme in ("http", "ws") else 443)
    except ValueError:
        return None


class Relay:
    """While it is `attended`, a `wanted` place goes on to the proxy, which may ask. Others pass if they are `allowed`.

    This spares the person, and guards nothing: the proxy judges all that gets through.
    """

    def __init__(self, proxy: str, allowed: Callable[[str, int], Awaitable[bool]]) -> None:
        self._proxy, self._allowed = urlsplit(proxy), allowed
        self.attended = False
        self.wanted: set[Authority | None] = set()
        self.withheld: set[Authority | None] = set()
        self.refusals: dict[Authority | None, str] = {}  # in the proxy's words
        self.undecided = 0  # connections that may be waiting for the person

    async def listen(self) -> int:
        """Returns its port."""
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        return int(self._server.sockets[0].getsockname()[1])

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The proxy takes one request on a connection, so the first line says where all of it goes."""
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            _, target, _ = (line := await reader.readline()).decode().split(" ")
            if (place := authority(target)) is None:
                return
            if await self._allowed(*place):
                await self._carry(place, line, reader, writer, may_ask=False)
            elif self.attended and place in self.wanted:
                await self._carry(place, line, reader, writer, may_ask=True)
            else:
                self.withheld.add(place)

    async def _carry(
        self, place: Authority, line: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, may_ask: bool
    ) -> None:
        self.withheld.discard(place)
        self.refusals.pop(place, None)
        answers, onward = await asyncio.open_connection(self._proxy.hostname, self._proxy.port)
        onward.write(line)
        with contextlib.closing(onward):
            sending = asyncio.create_task(_copy(reader, onward))
            self.undecided += may_ask
            try:
                status = await answers.readline()
            finally:
                self.undecided -= may_ask
            if refusal := _FROM_THE_PROXY.match(status):
                self.refusals[place] = refusal[1].decode(errors="replace")
            else:
                writer.write(status)
                await _copy(answers, writer)
            sending.cancel()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while piece := await reader.read(_PIECE):
            writer.write(piece)
            await writer.drain()
