"""A sandbox that is another machine. Its boundary is the person's own work: here, only the gate reads ours."""

from __future__ import annotations

import asyncio
import json
import os
import re
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

import msgspec

from rienda.core.boundary import Boundary
from rienda.core.effects import Connect
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.core.globs import is_under
from rienda.core.text import one_line
from rienda.environment.generated import GENERATED
from rienda.environment.host import read_regular
from rienda.environment.link import FileWindow, Sink, Worker
from rienda.environment.remote.link import Lookup, RemoteWorker, Resolved, Route, source_of
from rienda.environment.resident import Resident
from rienda.environment.sandbox import Outcome, Sandbox, fits_an_argument

_LARGEST_LISTING = _LARGEST_ARTIFACT = 256 << 20
_LISTING_SECONDS = 300


class Fingerprint(Value, array_like=True):
    """`content` is a SHA-256, or the size and time of a large file. `lines` is None unless it is text."""

    content: str
    kind: int
    lines: int | None


Listing = dict[str, Fingerprint]


def parse_listing(data: bytes) -> Listing:
    """Raises ValueError. The standard parser, because a file's name need not be UTF-8."""
    return {path: msgspec.convert(found, Fingerprint) for path, found in dict(json.loads(data)).items()}


class RemoteSandbox(Sandbox):
    """It starts out connected. After a drop, the next thing that needs the machine connects again."""

    def __init__(self, boundary: Boundary, route: Route, worker: RemoteWorker, artifacts: Sequence[str]) -> None:
        """`artifacts` are the host's folders whose files are sent over when a call names them."""
        super().__init__(boundary)
        self.tier, self._route, self._artifacts = "remote", route, artifacts
        self._resident = self._remote = Resident(
            worker, boundary, lambda *_: RemoteWorker.connect(route), self.activity, if_lost="the connection was lost"
        )
        self._sent: set[str] = set()

    def start(self) -> None:
        pass

    async def registries(self) -> Sequence[Connect]:
        return ()

    async def forward(self, port: int) -> int:
        raise RiendaError(f"the servers are on `{self._route.name}`; forward a port as it does, such as with ssh -L")

    @property
    def forwards(self) -> Mapping[int, int]:
        return {}

    def program(self, name: str) -> str | None:
        path = self._remote.worker.machine.programs.get(name)
        return None if path is None or is_under(path, self.boundary.workspace) else path

    async def resolve(self, paths: Sequence[Lookup]) -> list[Resolved]:
        found = await (await self._remote.get()).resolve(paths)
        return [
            (own, own) if self._is_artifact(own := os.path.normpath(path)) else there
            for (path, _), there in zip(paths, found, strict=True)
        ]

    @asynccontextmanager
    async def worker(self, boundary: Boundary) -> AsyncIterator[Worker]:
        yield _WithArtifacts(await self._remote.get(), self)  # type: ignore[misc]

    async def run(self, script: str, cwd: str, sink: Sink, boundary: Boundary) -> Outcome:
        worker = await self._remote.get()
        script, cwd = await self.deliver(script), await self.deliver(cwd)
        argv = [worker.machine.shell, "--norc", "-c", script, "bash"]  # below sshd, each would read .bashrc again
        if not fits_an_argument(script):
            argv = [worker.machine.shell, f"{worker.machine.scratch}/{os.urandom(6).hex()}.sh"]
            await worker.write(argv[1], os.fsencode(script), None)
        try:
            ended = await worker.run(argv, cwd, sink)
        except FileNotFoundError:
            ((_, nearest),) = await worker.resolve([(cwd, True)])
            self.activity.note_missing_folder(cwd, nearest)
            ended = await worker.run(argv, nearest, sink)
        finally:
            self.activity.last_command_ended = time.time()
        self.activity.has_jobs = ended.busy
        return Outcome(ended.code, ended.survivors, self.activity.take_notes())

    async def listing(self) -> Listing:
        """The workspace's files as they are now, but for the hidden ones."""
        worker, printed, workspace = await self._remote.get(), _Whole(), self.boundary.workspace
        arguments = [f"{worker.machine.scratch}/listing.json", ".git", *GENERATED]
        argv = [worker.machine.python, "-I", "-S", "-X", "utf8", "-c", source_of("listing"), *arguments]
        try:
            await asyncio.wait_for(worker.run(argv, workspace, printed), _LISTING_SECONDS)
            found = parse_listing(bytes(printed.data))
        except (OSError, TypeError, ValueError, RecursionError) as error:
            cause = one_line(printed.data[-200:].decode(errors="replace")) or str(error) or "it took too long"
            raise RiendaError(f"the files of `{self._route.name}` could not be listed: {cause}") from None
        return {path: file for path, file in found.items() if not self.boundary.hides(os.path.join(workspace, path))}

    async def deliver(self, text: str) -> str:
        """Sends the artifacts that `text` names, and returns it with their paths on the other side."""
        for number, folder in enumerate(self._artifacts):
            if folder not in text or not os.path.isdir(folder):
                continue
            there = f"{self._remote.worker.machine.scratch}/artifacts-{number}"
            names, named = os.listdir(folder), re.findall(rf"{re.escape(folder)}/?([\w.]*)", text)
            for name in named if set(named) <= set(names) else names:  # a pattern may mean any of them
                if (copy := f"{there}/{name}") not in self._sent:
                    self._sent.add(copy)
                    await self._remote.worker.write(copy, read_regular(f"{folder}/{name}", _LARGEST_ARTIFACT), None)
            text = text.replace(folder, there)
        return text

    def _is_artifact(self, path: str) -> bool:
        return any(is_under(path, folder) for folder in self._artifacts)


class _WithArtifacts:
    """The file operations of a worker, for which the host's artifacts exist too."""

    def __init__(self, worker: Worker, sandbox: RemoteSandbox) -> None:
        self._worker, self._deliver, self.write = worker, sandbox.deliver, worker.write

    async def read(self, path: str, most: int, line: int = 1, count: int | None = None) -> FileWindow:
        return await self._worker.read(await self._deliver(path), most, line, count)

    async def list_folder(self, path: str) -> list[str]:
        return await self._worker.list_folder(await self._deliver(path))


class _Whole:
    keep, tail = _LARGEST_LISTING, 1

    def __init__(self) -> None:
        self.data = bytearray()

    def feed(self, data: bytes) -> None:
        self.data += data

    def skip(self, count: int) -> None:
        pass
