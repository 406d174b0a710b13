"""The host's end of a worker's second channel, which carries sockets and the knocks of commands."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import socket
from collections import deque
from collections.abc import Awaitable, Callable

import msgspec

from rienda.core.events import Value
from rienda.environment.streams import Listeners


class Knock(Value, tag="knock"):
    """A held system call: one that connects to `host`, or with no `host` one that makes a network socket."""

    call: int
    host: str = ""
    port: int = 0


class _Made(Value, tag="made"):
    pass


# Gets the socket that is being connected. Returns the call's errno, 0 for success, or None to let the kernel try.
Porter = Callable[["Hatch", Knock, socket.socket | None], Awaitable[int | None]]


class Hatch:
    """`listeners` are those inside this worker's network."""

    def __init__(self, channel: socket.socket, porter: Porter) -> None:
        channel.setblocking(False)
        self._channel, self._porter, self._loop = channel, porter, asyncio.get_running_loop()
        self._sending = asyncio.Lock()
        self._ordered: deque[asyncio.Future[socket.socket | None]] = deque()
        self.listeners = Listeners()
        self.mirrored: set[tuple[str, int]] = set()
        self._loop.add_reader(channel, self._receive)

    async def socket_inside(self, host: str) -> socket.socket:
        """A new socket that suits the address `host`. Whoever holds it, it stays in the worker's network."""
        made: asyncio.Future[socket.socket | None] = self._loop.create_future()
        self._ordered.append(made)
        await self._send({"family": int(socket.AF_INET6 if ":" in host else socket.AF_INET)})
        if (inside := await made) is None:
            raise OSError(errno.EAFNOSUPPORT, f"the sandbox has no socket for {host}")
        inside.setblocking(False)
        return inside

    async def bound_inside(self, host: str, port: int) -> socket.socket:
        with contextlib.ExitStack() as unless_bound:
            inside = unless_bound.enter_context(await self.socket_inside(host))
            inside.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            inside.bind((host, port))
            inside.listen()
            unless_bound.pop_all()
        return inside

    async def close(self) -> None:
        self._hang_up()
        await self.listeners.close()

    def _hang_up(self) -> None:
        if self._channel.fileno() >= 0:
            self._loop.remove_reader(self._channel)
            self._channel.close()
        while self._ordered:
            self._deliver(None)

    def _deliver(self, made: socket.socket | None) -> None:
        if self._ordered and not (order := self._ordered.popleft()).done():
            order.set_result(made)
        elif made:
            made.close()

    def _receive(self) -> None:
        try:
            data, fds, _, _ = socket.recv_fds(self._channel, 4096, 1)
            attached = socket.socket(fileno=fds[0]) if fds else None
            message = msgspec.json.decode(data, type=Knock | _Made)
        except BlockingIOError:
            return
        except (OSError, ValueError, RecursionError):
            self._hang_up()
            return
        if isinstance(message, Knock):
            self.listeners.spawn(self._answer(message, attached))
        else:
            self._deliver(attached)

    async def _answer(self, knock: Knock, attached: socket.socket | None) -> None:
        result: int | None = errno.ENETUNREACH
        try:
            with attached or contextlib.nullcontext():
                result = await self._porter(self, knock, attached)
        finally:
            with contextlib.suppress(OSError):
                await self._send({"call": knock.call, "errno": result})

    async def _send(self, message: dict[str, int | None]) -> None:
        async with self._sending:
            await self._loop.sock_sendall(self._channel, msgspec.json.encode(message))
