"""A language server at work on a project: started, kept in step with the disk, and stopped."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection, Coroutine
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any

from rienda import ToolError
from rienda.batteries.lsp import scan
from rienda.batteries.lsp.client import Client
from rienda.batteries.lsp.protocol import uri_of
from rienda.batteries.lsp.source import Source
from rienda.batteries.servers.files import read_source

if TYPE_CHECKING:
    from rienda import Piped, Place
    from rienda.batteries.lsp.table import Choice

_MOST_CHANGES = 200  # after more, as from a checkout, a fresh start is quicker


class Server:
    def __init__(self, choice: Choice, place: Place, spawn: Callable[[], AbstractAsyncContextManager[Piped]]) -> None:
        self.choice, self.place, self._spawn = choice, place, spawn
        self.is_slow = False  # at checking an edit
        self.synonyms: tuple[str, ...] = ()  # a symbol's two names, while its rename is being written
        self.knows_all_files = False  # since it started, or since a file was last made
        self._turn = asyncio.Lock()
        self._sources: scan.Stamps = {}
        self._surroundings: scan.Stamps = {}
        self._closed = self._restarting = False
        self.client = Client(choice, spawn())
        self._starting = _in_background(self._start())

    @property
    def is_running(self) -> bool:
        return not self._closed and (self._restarting or not self.client.channel.ended)

    async def ready(self) -> None:
        await asyncio.shield(self._starting)

    @contextlib.asynccontextmanager
    async def in_step(self, but_for: Collection[str] = ()) -> AsyncIterator[Client]:
        """One block at a time has the server, which by then knows the disk. The block itself shows it `but_for`."""
        async with self._turn:
            await self.ready()
            sources, surroundings = await self._scan()
            changes = scan.differences(self._sources, sources)
            if self.is_running and (surroundings != self._surroundings or len(changes) > _MOST_CHANGES):
                self._restarting = True
                self._starting = _in_background(self._restart())
                await self.ready()
            else:
                await self._tell(changes, but_for)
                self._sources = sources
            yield self.client

    async def changed_since_told(self) -> bool:
        return (await self._scan())[0] != self._sources

    async def open(self, path: str) -> Source:
        return self.client.show(path, await read_source(path, self.place))

    async def close(self) -> None:
        self._closed = True
        await self.client.channel.close()
        await asyncio.wait([self._starting])

    async def _start(self) -> None:
        self._sources, self._surroundings = await self._scan()
        self.knows_all_files = False
        try:
            await self.client.initialize()
        except ToolError:
            await self.client.channel.close()
            raise

    async def _restart(self) -> None:
        """The gate has passed this very command, and the server has run ever since."""
        await self.client.channel.close()
        self._restarting = False
        if not self._closed:
            self.client = Client(self.choice, self._spawn())
            await self._start()

    async def _scan(self) -> tuple[scan.Stamps, scan.Stamps]:
        return await asyncio.to_thread(scan.scan, self.place.sandbox.boundary.workspace, self.choice.entry)

    async def _tell(self, changes: dict[str, int], but_for: Collection[str]) -> None:
        """Some servers watch the disk for themselves, and late. Opening a file and closing it makes them look now."""
        client, hides = self.client, self.place.sandbox.boundary.hides
        if changes := {path: how for path, how in changes.items() if not hides(path)}:
            events = [{"uri": uri_of(path), "type": how} for path, how in changes.items()]
            client.notify("workspace/didChangeWatchedFiles", {"changes": events})
        self.knows_all_files &= scan.CREATED not in changes.values()
        client.forget_the_oldest()
        were_open = dict.fromkeys(client.shown)
        for path in [path for path in were_open | changes if path not in but_for]:
            try:
                await self.open(path)
            except ToolError:
                client.show(path, b"")
                client.forget(path)
            else:
                if path not in were_open:
                    client.forget(path)


def _in_background(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """It goes on if its caller stops waiting, and then nobody may be left to hear that it failed."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    return task
