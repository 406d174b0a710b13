"""Stands between Chromium and the sandbox's proxy, so that only what the model asked for can become a question."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from rienda.batteries.browser.messages import HOST, Ruling

Authority = tuple[str, int]

_FROM_THE_PROXY = re.compile(rb"HTTP/1.1 \d+ [\w ]+ \(rienda's sandbox\): ([^\r]*)")
_PIECE = 1 << 16


def authority(url: str) -> Authority | None:
    """Without a scheme, the port is that of https."""
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        host = (parts.hostname or "").removesuffix(".")
        return (host, parts.port or (80 if parts.scheme in ("http", "ws") else 443)) if re.match(HOST, host) else None
    except ValueError:
        return None


class Relay:
    """While it is `attended`, the person may be asked about a `wanted` place. Others pass if a rule allows them.

    This spares the person, and guards nothing: the proxy judges all that gets through.
    """

    def __init__(self, proxy: str, enquire: Callable[[str, int, bool], Awaitable[Ruling]]) -> None:
        self._proxy, self._enquire = urlsplit(proxy), enquire
        self.attended = False
        self.wanted: set[Authority | None] = set()
        self.withheld: set[Authority | None] = set()
        self.refusals: dict[Authority | None, str] = {}  # in the words of the gate or the proxy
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
            if await self.may_pass(place):
                await self._carry(place, line, reader, writer)

    async def may_pass(self, place: Authority) -> bool:
        may_ask = self.attended and place in self.wanted
        self.undecided += may_ask
        ruling = await self._enquire(*place, may_ask)
        self.undecided -= may_ask
        self.withheld.discard(place)
        self.refusals.pop(place, None)
        if ruling.refusal:
            self.refusals[place] = ruling.refusal
        elif not ruling.allowed:
            self.withheld.add(place)
        return ruling.allowed

    async def _carry(
        self, place: Authority, line: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        answers, onward = await asyncio.open_connection(self._proxy.hostname, self._proxy.port)
        onward.write(line)
        with contextlib.closing(onward):
            sending = asyncio.create_task(_copy(reader, onward))
            if refusal := _FROM_THE_PROXY.match(status := await answers.readline()):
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
