"""Just enough HTTP/1.1 to pass one message on. Each is framed anew, so no second one can hide inside it."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator
from http import HTTPStatus

from rienda.core.events import Value
from rienda.core.text import inert, one_line
from rienda.environment.streams import PIECE

_LINE = re.compile(rb"([!-~]+) ([!-~]+)(?: ([^\r\n\0]*))?")
_FIELD = re.compile(rb"([\w!#$%&'*+.^`|~-]+):([^\r\n\0]*)")
_LENGTH, _CHUNK_SIZE = re.compile(rb"(\d{1,18})"), re.compile(rb"([\da-fA-F]{1,15})(?:[ \t;].*)?\r\n")
_FOR_ONE_HOP = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te", b"upgrade", b"expect")


class Refusal(Exception):
    """The proxy's own answer to a request. `bytes()` of it is the response."""

    def __init__(self, status: int, text: str) -> None:
        self.status, self.text = HTTPStatus(status), text

    def __bytes__(self) -> bytes:
        body = f"rienda: {self.text}\n".encode()
        # Of a refused tunnel, clients show the status line at most, so that says it all too.
        reason = f"{self.status.phrase} (rienda's sandbox): {one_line(inert(self.text), 500)}"
        line = (b"HTTP/1.1", b"%d" % self.status, reason.encode())
        fields = [(b"Content-Type", b"text/plain; charset=utf-8"), (b"Content-Length", b"%d" % len(body))]
        return bytes(Head(line, fields).for_next_hop()) + body


class Head(Value):
    line: tuple[bytes, bytes, bytes]
    fields: list[tuple[bytes, bytes]]

    @classmethod
    async def read(cls, reader: asyncio.StreamReader) -> Head:
        first, *rest = (await _through(reader, b"\r\n\r\n"))[:-4].split(b"\r\n")
        start, middle, end = _parsed(_LINE, first).groups(b"")
        fields = (_parsed(_FIELD, field) for field in rest)
        return cls((start, middle, end), [(field[1], field[2].strip()) for field in fields])

    def __bytes__(self) -> bytes:
        return b"\r\n".join([b" ".join(self.line), *(name + b": " + value for name, value in self.fields), b"", b""])

    def get(self, name: bytes) -> bytes:
        return b",".join(value for field, value in self.fields if field.lower() == name).lower()

    @property
    def chunked(self) -> bool:
        if (coding := self.get(b"transfer-encoding")) and (coding != b"chunked" or self.get(b"content-length")):
            raise Refusal(400, "the length of a message is ambiguous")
        return bool(coding)

    def with_fields(self, *fields: tuple[bytes, bytes]) -> Head:
        replaced = {name.lower() for name, _ in fields}
        return Head(self.line, [*fields, *(field for field in self.fields if field[0].lower() not in replaced)])

    def for_next_hop(self) -> Head:
        kept = [field for field in self.fields if field[0].lower() not in _FOR_ONE_HOP]
        return Head(self.line, [*kept, (b"Connection", b"close")])

    async def body(self, reader: asyncio.StreamReader, *, until_closed: bool) -> AsyncIterator[bytes]:
        """`until_closed` is for a response, which need not state its length."""
        if self.chunked:
            while size := int(_parsed(_CHUNK_SIZE, await _through(reader, b"\r\n"))[1], 16):
                async for piece in _exactly(reader, size):
                    yield piece
                await reader.readexactly(2)
            while await _through(reader, b"\r\n") != b"\r\n":
                pass  # trailers are dropped
        elif length := self.get(b"content-length"):
            async for piece in _exactly(reader, int(_parsed(_LENGTH, length)[1])):
                yield piece
        else:
            while until_closed and (piece := await reader.read(PIECE)):
                yield piece


async def send_body(writer: asyncio.StreamWriter, body: AsyncIterator[bytes], chunked: bool) -> None:
    async for piece in body:
        if piece:
            writer.write(b"%x\r\n%b\r\n" % (len(piece), piece) if chunked else piece)
            await writer.drain()
    if chunked:
        writer.write(b"0\r\n\r\n")


async def _exactly(reader: asyncio.StreamReader, size: int) -> AsyncIterator[bytes]:
    while size:
        if not (piece := await reader.read(min(size, PIECE))):
            raise EOFError
        size -= len(piece)
        yield piece


async def _through(reader: asyncio.StreamReader, ending: bytes) -> bytes:
    try:
        return await reader.readuntil(ending)
    except asyncio.LimitOverrunError:
        raise Refusal(400, "the head of a message is too large") from None


def _parsed(pattern: re.Pattern[bytes], text: bytes) -> re.Match[bytes]:
    if not (found := pattern.fullmatch(text)):
        raise Refusal(400, "a message is not valid HTTP/1.1")
    return found
