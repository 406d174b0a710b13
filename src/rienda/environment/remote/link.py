"""The host's end of a worker on another machine."""

from __future__ import annotations

import asyncio
import contextlib
import json
import shlex
import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rienda.core.errors import Disconnected
from rienda.core.events import Value
from rienda.environment.link import FileWindow, Reply, Sink, Worker, WorkerLost

Lookup = tuple[str, bool]  # a path, and whether a link at its end is followed
Resolved = tuple[str, str]  # where it leads, and the nearest part of that which exists

_HERE = Path(__file__).parent
_GREETING = "<<rienda-worker>>"
_CONNECT_SECONDS = 30
_PULSE_SECONDS, _SILENCE_SECONDS = 10, 60


class Route(Value):
    """`command` runs on the host with `env`. The commands on the other side get `variables` besides their own."""

    name: str
    command: Sequence[str]
    env: dict[str, str]
    workspace: str
    variables: dict[str, str]


class Machine(Value):
    """What the other side says of itself. `scratch` is a private folder that goes with the connection."""

    workspace: str
    home: str
    scratch: str
    clock: float
    python: str
    shell: str
    programs: dict[str, str | None]


class _Found(Value):
    found: list[Resolved]


class RemoteWorker(Worker):
    """Whatever waits for it when the connection drops, or falls silent, fails with Disconnected."""

    machine: Machine
    _ahead = 0  # seconds, of that side's clock

    def __init__(self, process: subprocess.Popen[bytes], name: str) -> None:
        super().__init__(process)
        self._name = name
        self._banner: bytes | None = b""  # what has come before the greeting; None once that has
        self._pulse: asyncio.Task[None] | None = None
        self._last_words = ""

    @classmethod
    async def connect(cls, route: Route) -> RemoteWorker:
        """The command is given the one word `bash`, which means the same whether or not a shell reads it on the way."""
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                process = subprocess.Popen(
                    [*route.command, "bash"],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.PIPE,
                    env=route.env,
                    cwd="/",  # in the workspace it might obey a file that the model wrote
                    start_new_session=True,
                )
            except OSError as error:
                ours.close()
                raise Disconnected(f"`{route.name}` did not start: {error.strerror}") from None
        worker = cls(process, route.name)
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                await worker._arrive(ours, route)
        except BaseException as error:
            complaint = await worker.close()
            if not isinstance(error, WorkerLost | OSError):
                raise
            silent = "it gave no answer" if isinstance(error, TimeoutError) else "it ended without reading its input"
            cause = getattr(error, "strerror", None) or complaint or silent
            raise Disconnected(f"`{route.name}` did not reach the workspace: {cause}") from None
        worker._pulse = asyncio.create_task(worker._take_pulse())
        return worker

    async def _arrive(self, connection: socket.socket, route: Route) -> None:
        await asyncio.get_running_loop().create_unix_connection(lambda: self, sock=connection)
        self._transport.write(_bootstrap())
        request = {"op": "arrive", "workspace": route.workspace, "env": route.variables}
        self.machine, _ = await super()._call(Machine, request)
        self._ahead = round(self.machine.clock - time.time())

    async def read(self, path: str, most: int, line: int = 1, count: int | None = None) -> FileWindow:
        """With the file's time as the host's clock would have given it."""
        window = await super().read(path, most, line, count)
        return replace(window, modified=window.modified - self._ahead)

    async def resolve(self, paths: Sequence[Lookup]) -> list[Resolved]:
        return (await self._call(_Found, {"op": "resolve", "paths": paths}))[0].found

    async def _call(
        self, shape: type[Reply], request: dict[str, Any], payload: bytes = b"", sink: Sink | None = None
    ) -> tuple[Reply, bytes]:
        try:
            return await super()._call(shape, request, payload, sink)
        except WorkerLost:
            cause = f" ({complaint.rstrip('.')})" if (complaint := await self.close()) else ""
            raise Disconnected(
                f"the connection through `{self._name}` was lost{cause}; `rienda -c` resumes the session"
            ) from None

    async def _take_pulse(self) -> None:
        """A network that goes away closes nothing."""
        with contextlib.suppress(WorkerLost, TimeoutError):
            while True:
                await asyncio.sleep(_PULSE_SECONDS)
                await asyncio.wait_for(super()._call(_Found, {"op": "resolve", "paths": []}), _SILENCE_SECONDS)
        if self.alive:
            self._last_words = f"no answer for {_SILENCE_SECONDS} s"
            self._transport.abort()

    async def close(self) -> str:
        if self._pulse:
            self._pulse.cancel()
        complaint = await super().close()
        self._last_words = self._last_words or complaint
        return self._last_words

    def data_received(self, data: bytes) -> None:
        if self._banner is not None:
            before, greeted, data = (self._banner + data).partition(_GREETING.encode())
            self._banner = None if greeted else before[-len(_GREETING) :]
        super().data_received(data)


def _bootstrap() -> bytes:
    """A line for bash, which reads no further than it must, and then the worker's source for Python."""
    files = (_HERE.parent / "worker").glob("*.py")
    sources = json.dumps({f"worker.{file.stem}".removesuffix(".__init__"): file.read_text("utf-8") for file in files})
    python = ["python3", "-I", "-S", "-X", "utf8", "-c", source_of("boot"), str(len(sources)), _GREETING]
    return f"exec {shlex.join(python)}\n{sources}".encode()


def source_of(program: str) -> str:
    return (_HERE / f"{program}.py").read_text("utf-8")
