"""The host's end of a worker. Replies are validated: the worker lives beside code that nobody vouches for."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import itertools
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader
from typing import Any, Protocol, TypeVar

import msgspec

from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.core.text import one_line
from rienda.environment.network.hatch import Hatch
from rienda.environment.worker import frames, serve

Reply = TypeVar("Reply")

INTERPRETER = os.path.realpath(sys.executable)
_PACKAGES = os.path.dirname(os.path.dirname(os.path.realpath(serve.__file__)))
_BOOT = "import sys; sys.path.append(sys.argv[1]); from worker.serve import main; main()"
_START_SECONDS, _STOP_SECONDS = 60, 3


class WorkerLost(RiendaError):
    """The worker ended, or never started."""


class Sink(Protocol):
    """Takes a command's output. The first `keep` bytes come as they are printed, and up to `tail` more at the end."""

    keep: int
    tail: int

    def feed(self, data: bytes) -> None: ...

    def skip(self, count: int) -> None: ...


class FileWindow(Value):
    """Part of a file: `data` begins at byte `start`. `lines` is None if the file was too large to count."""

    size: int
    start: int
    lines: int | None
    signature: str
    modified: float
    data: bytes = b""

    @property
    def reaches_end(self) -> bool:
        return self.start + len(self.data) >= self.size


class Exit(Value):
    """`code` is negative for a signal. `survivors` is the process group of whatever still runs, or 0."""

    code: int
    skipped: int
    survivors: int
    busy: bool  # whether anything that is not sealed still runs in the worker


class _Signed(Value):
    signature: str


class _Listing(Value):
    names: list[str]


class _Signalled(Value):
    alive: bool


class _Confined(Value):
    abi: int
    doorbell: bool = False
    seals: bool = False


class Worker(asyncio.Protocol):
    """File operations fail with the OSError that the worker met."""

    _transport: asyncio.Transport

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self._unpacker = frames.Unpacker()
        self._ids = itertools.count(1)
        self._waiting: dict[int, tuple[asyncio.Future[tuple[dict[str, Any], bytes]], Sink | None]] = {}
        self._ended = asyncio.Event()
        self.landlock_abi = 0
        self.doorbell = False  # whether it reports what commands try to connect to
        self.seals = False  # whether it can run a program that cannot change the workspace
        self.hatch: Hatch | None = None

    @classmethod
    async def start(
        cls,
        wrapper: Sequence[str],
        tier: str,
        rules: Sequence[tuple[str, str]],
        env: dict[str, str],
        hatch: int = -1,
        hold: bool = False,
    ) -> Worker:
        """Starts a worker through `wrapper`, and returns once it has confined itself.

        It inherits `hatch`. With `hold`, it makes each connect() wait, and reports there those that lead outside.
        """
        _cache_bytecode()
        ours, theirs = socket.socketpair()
        own_env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ and not wrapper}
        argv = [*wrapper, INTERPRETER, "-I", "-S", "-X", "utf8", "-c", _BOOT, _PACKAGES]
        with theirs:
            try:
                process = subprocess.Popen(
                    argv,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.PIPE,
                    pass_fds=[hatch] if hatch >= 0 else [],
                    env=own_env,
                    cwd="/",
                    start_new_session=True,
                )
            except OSError as error:
                ours.close()
                raise WorkerLost(f"{argv[0]}: {error.strerror}") from None
        worker = cls(process)
        try:
            await asyncio.get_running_loop().create_unix_connection(lambda: worker, sock=ours)
            async with asyncio.timeout(_START_SECONDS):
                request = {"op": "confine", "tier": tier, "rules": rules, "env": env, "hatch": hatch, "hold": hold}
                confined, _ = await worker._call(_Confined, request)
        except BaseException as error:
            complaint = await worker.close()
            if isinstance(error, WorkerLost | OSError):
                raise WorkerLost(complaint or getattr(error, "strerror", None) or str(error) or "it hung") from None
            raise
        worker.landlock_abi, worker.doorbell, worker.seals = confined.abi, confined.doorbell, confined.seals
        return worker

    @property
    def alive(self) -> bool:
        return not self._ended.is_set()

    async def read(self, path: str, most: int, line: int = 1, count: int | None = None) -> FileWindow:
        window, data = await self._call(
            FileWindow, {"op": "read", "path": path, "line": line, "count": count, "most": most}
        )
        return msgspec.structs.replace(window, data=data)

    async def write(self, path: str, content: bytes, expect: str | None) -> str:
        """Returns the new signature. `expect` is the one that the file must still have, or None if it must be new."""
        return (await self._call(_Signed, {"op": "write", "path": path, "expect": expect}, content))[0].signature

    async def list_folder(self, path: str) -> list[str]:
        """The names in it, those of folders with a slash."""
        return (await self._call(_Listing, {"op": "list", "path": path}))[0].names

    async def run(self, argv: Sequence[str], cwd: str, sink: Sink, *, sealed: bool = False) -> Exit:
        """Cancelling this stops the command and all that it started, and `sink` still gets what it printed."""
        request = {"op": "run", "argv": argv, "cwd": cwd, "keep": sink.keep, "tail": sink.tail, "sealed": sealed}
        return (await self._call(Exit, request, sink=sink))[0]

    async def signal_group(self, group: int, number: int) -> bool:
        """Returns whether the process group has a member."""
        return (await self._call(_Signalled, {"op": "signal", "group": group, "number": number}))[0].alive

    async def _call(
        self, shape: type[Reply], request: dict[str, Any], payload: bytes = b"", sink: Sink | None = None
    ) -> tuple[Reply, bytes]:
        if not self.alive:
            raise WorkerLost("the sandbox's worker has ended")
        number, future = next(self._ids), asyncio.get_running_loop().create_future()
        self._waiting[number] = future, sink
        # A view, because asyncio slices off what the socket has taken, and a slice of bytes is a copy.
        self._transport.write(memoryview(frames.pack({"id": number, **request}, payload)))
        try:
            header, data = await future
        except asyncio.CancelledError:
            if sink is not None and number in self._waiting:
                await self._stop(number, sink)
            raise
        if "error" in header:
            raise OSError(header.get("errno"), str(header["error"]))
        try:
            return msgspec.convert(header, shape), data
        except msgspec.ValidationError as error:
            self._transport.abort()
            raise WorkerLost(f"the sandbox's worker sent a malformed reply: {error}") from None

    async def _stop(self, number: int, sink: Sink) -> None:
        stopped = asyncio.get_running_loop().create_future()
        self._waiting[number] = stopped, sink
        self._transport.write(frames.pack({"id": number, "op": "stop"}))
        try:
            await asyncio.wait_for(stopped, _STOP_SECONDS)
        except (TimeoutError, WorkerLost):
            await self.close()

    async def close(self) -> str:
        """Ends the worker and everything in it. Returns what it wrote to standard error."""
        process = self._process
        if process.stderr is None or process.stderr.closed:
            return ""
        with process.stderr as stderr:
            if hasattr(self, "_transport"):
                self._transport.abort()
            self._ended.set()
            if self.hatch:
                await self.hatch.close()
            if not await _until(lambda: process.poll() is not None, _STOP_SECONDS) or process.returncode:
                _end_session(process.pid)
                await _until(lambda: process.poll() is not None, _STOP_SECONDS)
            os.set_blocking(stderr.fileno(), False)
            complaints = (stderr.read(4096) or b"").decode(errors="replace").strip().splitlines()
        return one_line(complaints[-1], 300) if complaints else ""

    # Called by asyncio.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        try:
            for header, payload in self._unpacker.feed(data):
                future, sink = self._waiting[header["id"]]
                if sink is not None:
                    sink.skip(int(header.get("skipped", 0)))
                    sink.feed(payload)
                if "output" not in header:
                    del self._waiting[header["id"]]
                    if not future.done():
                        future.set_result((header, payload))
        except (ValueError, LookupError, TypeError, RecursionError):
            self._transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended.set()
        for future, _ in self._waiting.values():
            if not future.done():
                future.set_exception(WorkerLost("the sandbox's worker ended unexpectedly"))
        self._waiting.clear()


@functools.cache
def _cache_bytecode() -> None:
    """Of the modules that only a worker imports. It cannot write there, and would compile them at every start."""
    for name in ("confine", "doorbell"):
        SourceFileLoader(name, f"{_PACKAGES}/worker/{name}.py").get_code(name)


async def _until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = asyncio.get_running_loop().time() + seconds
    while not condition():
        if asyncio.get_running_loop().time() > deadline:
            return False
        await asyncio.sleep(0.001)
    return True


def _end_session(leader: int) -> None:
    """Kills what a worker left behind when it did not get to clean up. Commands share its session."""
    for name in os.listdir("/proc") if os.path.isdir("/proc") else [str(leader)]:
        with contextlib.suppress(ValueError, OSError):
            if os.getsid(int(name)) == leader:
                os.kill(int(name), signal.SIGKILL)
