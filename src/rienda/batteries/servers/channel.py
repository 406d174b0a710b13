"""JSON messages behind a Content-Length header, as language servers and debug adapters exchange them."""

from __future__ import annotations

import asyncio
import itertools
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from rienda import RiendaError, ToolError

if TYPE_CHECKING:
    from rienda import Piped

T = TypeVar("T")
Message = dict[str, Any]

LARGEST_MESSAGE = 32 << 20
_LONGEST_HEADER = 4096
_LENGTH = re.compile(rb"content-length: *(\d{1,20})\s*", re.IGNORECASE)
_LAST_WORDS = 600  # characters of standard error


def frame(message: Message) -> bytes:
    body = msgspec.json.encode(message)
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


async def read_message(stream: asyncio.StreamReader) -> Message:
    """Raises EOFError when the stream ends, and ValueError for anything but a frame of bounded size."""
    length, header = None, b""
    while (line := await stream.readline()).strip() or length is None:
        if not line:
            raise EOFError
        if len(header := header + line) > _LONGEST_HEADER:
            raise ValueError(f"no Content-Length in {header[:60]!r}")
        if found := _LENGTH.fullmatch(line):
            length = int(found[1])
    if length > LARGEST_MESSAGE:
        raise ValueError(f"a message of {length:,} bytes, and the most is {LARGEST_MESSAGE >> 20} MB")
    try:
        return msgspec.json.decode(await stream.readexactly(length), type=Message)
    except RecursionError:
        raise ValueError("JSON that is nested too deeply") from None


class Channel:
    """Runs the program until it ends, breaks the protocol, or is closed. From then on, `ended` says why.

    `receive` is given each message, and may raise ValueError for one that makes no sense.
    """

    def __init__(
        self, name: str, program: AbstractAsyncContextManager[Piped], receive: Callable[[Message], None]
    ) -> None:
        self.name, self.ended = name, ""
        self.numbers = itertools.count(1)
        self._receive = receive
        self._unsent: list[bytes] = []
        self._stdin: asyncio.StreamWriter | None = None
        self._awaited: dict[int, Message | None] = {}
        self._news = asyncio.Event()
        self._reading: asyncio.Task[str] | None = None
        self._life = asyncio.create_task(self._live(program))

    def send(self, message: Message) -> None:
        if self._stdin is None:
            self._unsent.append(frame(message))
        elif not self._stdin.is_closing():
            self._stdin.write(frame(message))

    async def exchange(self, number: int, request: Message) -> Message:
        """Sends it, and returns the reply that `answer` is given for that number."""
        self._awaited[number] = None
        try:
            self.send(request)
            return await self.until(lambda: self._awaited[number])
        finally:
            del self._awaited[number]

    def answer(self, number: object, reply: Message) -> None:
        if isinstance(number, int) and number in self._awaited:
            self._awaited[number] = reply

    async def until(self, look: Callable[[], T | None]) -> T:
        """Looks after each message. Raises ToolError if the program ends first."""
        while not (found := look()):
            if self.ended:
                await asyncio.shield(self._life)
                raise ToolError(self.ended)
            self._news.clear()
            await self._news.wait()
        return found

    def shaped(self, value: object, shape: type[T]) -> T:
        try:
            return msgspec.convert(value, shape)
        except (msgspec.ValidationError, RecursionError) as error:
            raise ToolError(f"{self.name} gave an answer that its protocol does not allow ({error}).") from None

    async def close(self) -> None:
        """Returns when no process of it is left."""
        self.ended = self.ended or f"{self.name} was stopped."
        if self._reading:
            self._reading.cancel()
        await asyncio.shield(self._life)

    async def _live(self, program: AbstractAsyncContextManager[Piped]) -> None:
        try:
            async with program as pipes:
                if self.ended:
                    return
                self._stdin = pipes.stdin
                pipes.stdin.write(b"".join(self._unsent))
                self._reading = asyncio.create_task(self._read(pipes))
                await asyncio.wait([self._reading])
                if self.ended:
                    return
                self.ended = f"{self.name} {self._reading.result()}."
            if said := (await pipes.stderr.read()).decode(errors="replace").strip()[-_LAST_WORDS:]:
                self.ended += f" Its last words:\n{said}"
        except (RiendaError, OSError) as error:
            self.ended = self.ended or f"{self.name} could not be started: {error}."
        finally:
            self.ended = self.ended or f"{self.name} was stopped."
            self._news.set()

    async def _read(self, pipes: Piped) -> str:
        """Returns why it stopped."""
        try:
            while pipes.stdin.transport.get_write_buffer_size() < 4 * LARGEST_MESSAGE:
                self._receive(await read_message(pipes.stdout))
                self._news.set()
                await asyncio.sleep(0)  # or a flood would hold up everything else
        except EOFError:
            return "ended unexpectedly"
        except ValueError as error:
            return f"broke its protocol, and was stopped: {error}"
        return "does not read its input, and was stopped"
