"""A session's running servers, and what they say of each edit."""

from __future__ import annotations

import asyncio
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from rienda import RiendaError, ToolError
from rienda.batteries.lsp import table
from rienda.batteries.lsp.diagnostics import introduced_by
from rienda.batteries.lsp.server import Server

if TYPE_CHECKING:
    from rienda import CallContext, ExtensionAPI, LanguageServer, Output, Place, ToolCall

FEEDBACK_SECONDS = 5
_MOST_MISSED = 3
_MOST_PROBLEMS = 20


class Pool:
    """A child that has a sandbox of its own has servers of its own, which hold no more than it does."""

    def __init__(self, api: ExtensionAPI) -> None:
        self._api = api
        self._servers: dict[tuple[object, str, str], Server] = {}

    def choose(self, path: str, place: Place) -> table.Choice:
        return table.choose(self._table, path, place)

    def running(self, choice: table.Choice, place: Place) -> Server | None:
        server = self._servers.get((place.sandbox, choice.name, choice.root))
        return server if server and server.is_running else None

    async def start(self, choice: table.Choice, call: CallContext) -> Server:
        """In place of the one that runs, if one does."""
        await self.stop(choice, call.place)
        server = Server(choice, call.place, partial(self._api.spawn, choice.argv, call=call))
        self._servers[call.place.sandbox, choice.name, choice.root] = server
        return server

    async def stop(self, choice: table.Choice, place: Place) -> None:
        if server := self._servers.get((place.sandbox, choice.name, choice.root)):
            await server.close()

    async def feedback(self, _: ToolCall, output: Output) -> str | None:
        """Any tool that replaces files gets it. No server is started for this."""
        written = {file.path: (file.before or b"", file.after) for file in output.replaced if b"\0" not in file.after}
        asking = []
        for server in [server for server in self._servers.values() if server.is_running]:
            if edited := {path: written[path] for path in written if self._serves(server, path)}:
                written = {path: versions for path, versions in written.items() if path not in edited}
                asking.append(_feedback(server, edited))
        notes = [note for note in await asyncio.gather(*asking) if note]
        return "\n".join((output.text, *notes)) if notes else None

    async def close(self) -> None:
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


async def _feedback(server: Server, edited: dict[str, tuple[bytes, bytes]]) -> str:
    name = server.choice.name
    try:
        found = await asyncio.wait_for(introduced_by(server, edited), FEEDBACK_SECONDS)
    except TimeoutError:
        server.edits_missed += 1
        if server.edits_missed < _MOST_MISSED:
            return f"[{name} did not check this within {FEEDBACK_SECONDS:g} s.]"
        await server.close()
        return f"[{name} did not check the last {_MOST_MISSED} edits in time, so it was stopped.]"
    except (ToolError, RiendaError) as error:
        return f"[This was not checked: {error}]"
    server.edits_missed = 0
    more = [f"[And {len(found) - _MOST_PROBLEMS} more]"] * (len(found) > _MOST_PROBLEMS)
    return "\n".join((f"New problems, says {name}:", *map(str, found[:_MOST_PROBLEMS]), *more)) if found else ""
