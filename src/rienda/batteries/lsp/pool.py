"""A session's running servers, and what they say of each edit."""

from __future__ import annotations

import asyncio
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from rienda import ToolError
from rienda.batteries.lsp import table
from rienda.batteries.lsp.feedback import Feedback
from rienda.batteries.lsp.server import Server

if TYPE_CHECKING:
    from rienda import CallContext, ExtensionAPI, LanguageServer, Output, Place, ToolCall


class Pool:
    """A child that has a sandbox of its own has servers of its own, which hold no more than it does."""

    def __init__(self, api: ExtensionAPI) -> None:
        self._api, self.feedback = api, Feedback()
        self._servers: dict[tuple[object, str, str], Server] = {}

    def choose(self, path: str, place: Place) -> table.Choice:
        return table.choose(self._table, path, place)

    def running(self, choice: table.Choice, place: Place) -> Server | None:
        server = self._servers.get((place.sandbox, choice.name, choice.root))
        return server if server and server.is_running else None

    async def start(self, choice: table.Choice, call: CallContext) -> Server:
        """In place of the one that runs, if one does."""
        await self.stop(choice, call.place)
        spawn = partial(self._api.spawn, choice.argv, call=call, read_only=choice.entry.read_only)
        server = Server(choice, call.place, spawn)
        self._servers[call.place.sandbox, choice.name, choice.root] = server
        return server

    async def stop(self, choice: table.Choice, place: Place) -> None:
        if server := self._servers.get((place.sandbox, choice.name, choice.root)):
            await server.close()

    async def after_a_call(self, _: ToolCall, output: Output) -> str | None:
        """Any tool that replaces files gets it. No server is started for this."""
        written = {file.path: (file.before or b"", file.after) for file in output.replaced if b"\0" not in file.after}
        asking = []
        for server in [server for server in self._servers.values() if server.is_running]:
            if edited := {path: written[path] for path in written if self._serves(server, path)}:
                written = {path: versions for path, versions in written.items() if path not in edited}
                asking.append(self.feedback.on(server, edited))
        notes = [note for note in await asyncio.gather(*asking) if note]
        return "\n".join((output.text, *notes)) if notes else None

    async def close(self) -> None:
        await self.feedback.close()
        await asyncio.gather(*(server.close() for server in self._servers.values()))

    def _serves(self, server: Server, path: str) -> bool:
        if not Path(path).is_relative_to(server.choice.root) or server.place.sandbox.boundary.hides(path):
            return False
        try:
            return self.running(self.choose(path, server.place), server.place) is server
        except ToolError:
            return False

    @cached_property
    def _table(self) -> dict[str, LanguageServer]:
        return table.load(self._api.settings.lsp)
