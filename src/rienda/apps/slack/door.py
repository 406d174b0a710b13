"""The process that takes events in and acknowledges them. However busy the turns are, it does not wait for them.

It reads its `Orders` from a line of stdin, and ends when stdin does. It writes a line for its `Opening`, and then one
for each message that it has stored.
"""

import asyncio
import contextlib
import signal
import sys
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec

from rienda import RiendaError, UsageError
from rienda.apps.slack import transports
from rienda.apps.slack.client import Identity
from rienda.apps.slack.config import Channel
from rienda.apps.slack.intake import Intake
from rienda.apps.slack.logs import log_to_stderr
from rienda.apps.slack.messages import Message
from rienda.core.events import Value
from rienda.core.text import to_json

_LONGEST_LINE = 1 << 25


class Orders(Value):
    data: str
    channels: dict[str, Channel]
    me: Identity
    way: transports.Way


class Opening(Value):
    port: int | None = None
    refusal: str = ""


class Door:
    def __init__(self, lines: asyncio.StreamReader) -> None:
        self._lines = lines

    async def opening(self) -> int | None:
        """The port, if it listens on one."""
        opening = msgspec.json.decode(await self._line(), type=Opening)
        if opening.refusal:
            raise UsageError(opening.refusal)
        return opening.port

    async def message(self) -> Message:
        return msgspec.json.decode(await self._line(), type=Message)

    async def _line(self) -> bytes:
        if not (line := await self._lines.readline()).endswith(b"\n"):
            raise RiendaError("the process that takes Slack's events in has ended")
        return line


@contextlib.asynccontextmanager
async def open_door(orders: Orders) -> AsyncIterator[Door]:
    pipe = asyncio.subprocess.PIPE
    command = sys.executable, "-P", "-m", __name__
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, limit=_LONGEST_LINE, process_group=0
    )
    assert process.stdin
    assert process.stdout
    try:
        process.stdin.write(to_json(orders) + b"\n")
        yield Door(process.stdout)
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()  # what it has acknowledged is stored
        await process.communicate()


async def _keep(orders: Orders) -> None:
    loop = asyncio.get_running_loop()
    loop.add_reader(sys.stdin, signal.raise_signal, signal.SIGKILL)  # the app is gone
    out, _ = await loop.connect_write_pipe(asyncio.Protocol, sys.stdout)

    def report(value: Opening | Message) -> None:
        out.write(to_json(value) + b"\n")

    def hand_on(message: Message) -> None:
        """One may arrive before the opening is reported."""
        opened.add_done_callback(lambda _: report(message))

    opened = loop.create_future()
    async with contextlib.AsyncExitStack() as stack:
        try:
            intake = stack.enter_context(
                contextlib.closing(Intake(Path(orders.data), orders.channels, orders.me, hand_on))
            )
            report(Opening(await stack.enter_async_context(transports.receiving(intake, orders.way))))
            opened.set_result(None)
        except RiendaError as error:
            report(Opening(refusal=str(error)))
        await loop.create_future()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a service manager sends it to both, and the app ends this one
    log_to_stderr()
    asyncio.run(_keep(msgspec.json.decode(sys.stdin.buffer.readline(), type=Orders)))
