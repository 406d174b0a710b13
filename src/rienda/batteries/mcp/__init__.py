"""MCP servers, as tools of the long tail. Start-up pays only for reading their configuration."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rienda.batteries.mcp.config import Configuration, Table

if TYPE_CHECKING:
    from rienda import ExtensionAPI, Surroundings, Tool
    from rienda.batteries.mcp.server import Server

_SUMMARY_BYTES = 200


def with_servers(editors: Table) -> Callable[[ExtensionAPI], None]:
    """This battery as an extension, with an editor's servers beside the configured ones. They are as in mcp.json."""

    def mcp(api: ExtensionAPI) -> None:
        setup(api, editors)

    return mcp


def setup(api: ExtensionAPI, editors: Table | None = None) -> None:
    assert api.project
    configuration = Configuration(api.project, editors)
    for problem in configuration.problems:
        api.notify(problem)
    if configuration.untrusted:
        names = ", ".join(server.name for server in configuration.untrusted)
        api.notify(f"This project's MCP servers do not run until you trust it: {names}. To review them: rienda trust")
    if configuration.enabled:
        servers = _Servers(api, api.project, configuration)
        api.add_tools(servers.tools, summary=_summary([server.name for server in configuration.enabled]))
        api.add_command("mcp", servers.show, "show the MCP servers; /mcp NAME connects to one afresh")
        api.on("ready", servers.start)
        api.on("close", servers.close)


def _summary(names: list[str]) -> str:
    listed = ", ".join(names).encode()
    cut = listed[:_SUMMARY_BYTES].rpartition(b", ")[0] + b" and more"
    return f"MCP ({(listed if len(listed) <= _SUMMARY_BYTES else cut).decode()})"


class _Servers:
    def __init__(self, api: ExtensionAPI, project: Surroundings, configuration: Configuration) -> None:
        self._api, self._project, self._configuration = api, project, configuration
        self._promoted = [name for name in api.chosen if name.startswith("mcp__")]

    @cached_property
    def _all(self) -> list[Server]:
        from rienda.batteries.mcp.server import Server

        api = self._api
        return [Server(configured, self._project, api.spawn, api.notify) for configured in self._configuration.enabled]

    def start(self) -> None:
        """A program in the sandbox counts as a background job, and may need a yes, so it waits until it is needed."""
        self._promoted = []
        for server in self._all:
            if not server.sandboxed:
                server.start()

    async def tools(self) -> list[Tool[Any]]:
        """While the roster is being settled, only a server that it names can hold up the first request."""
        needed = [s for s in self._all if any(name.startswith(s.prefix) for name in self._promoted)]
        await asyncio.gather(*(server.listed() for server in needed or self._all))
        return [tool for server in self._all for tool in server.tools]

    async def show(self, name: str) -> None:
        for server in self._all:
            if server.name == name.strip():
                await server.close()
                await server.probe()
        self._api.notify("\n".join(f"{server.name}: {server.status}" for server in self._all))

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._all))
