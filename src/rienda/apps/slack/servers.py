"""The MCP servers that the file names. Each channel has its own processes, connections, folder and cache."""

import asyncio
from typing import Any, NoReturn

import msgspec

from rienda import RiendaError, SchemaTool, Surroundings, UsageError
from rienda.apps.slack.config import Config
from rienda.apps.slack.logs import log
from rienda.apps.slack.trifecta import labels_of
from rienda.batteries.mcp.catalogue import prefix
from rienda.batteries.mcp.config import Configured, Entry
from rienda.batteries.mcp.server import Server
from rienda.core.errors import did_you_mean
from rienda.core.tables import require_known
from rienda.harness.folders import home_folder
from rienda.harness.settings import Settings


class Servers:
    """Those of one channel's profile. They start when they are first needed, and outlast the turn."""

    def __init__(self, config: Config, channel: str) -> None:
        self._config, self._profile = config, config.profile(channel)
        self._listed = [name for name in self._profile.tools if name.startswith("mcp__")]
        self._servers = [
            Server(_configured(name, config, channel), _surroundings(config, channel), _never, log.warning)
            for name in config.options.servers
            if any(tool.startswith(prefix(name)) for tool in self._listed)
        ]

    async def tools(self) -> list[SchemaTool]:
        """Those on the profile's list, which is what grants them."""
        for server in self._servers:
            await (server.probe() if server.failure and not server.tools else server.listed())
        tools = [tool for server in self._servers for tool in server.tools if tool.name in self._listed]
        for tool in tools:
            tool.granted, tool.labels = True, labels_of(tool.name, self._profile, self._config)
        return tools

    async def check(self) -> None:
        for server in self._servers:
            if not await server.probe():
                raise UsageError(f"the MCP server {server.name} did not connect: {server.failure}")
        offered = [tool.name for server in self._servers for tool in server.tools]
        for name in set(self._listed).difference(offered):
            raise UsageError(f"there is no tool named {name!r}; {did_you_mean(name, offered)}")

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers))


def _configured(name: str, config: Config, channel: str) -> Configured:
    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(filled, value))
        return value.replace("{partner}", config.partner(channel)) if isinstance(value, str) else value

    require_known(table := config.options.servers[name], Entry.__struct_fields__, table=f"servers.{name}.")
    try:
        return Configured(name, msgspec.convert(filled(table), Entry), str(config.path), "user")
    except msgspec.ValidationError as error:
        raise UsageError(f"servers.{name}: {error}") from None


def _surroundings(config: Config, channel: str) -> Surroundings:
    own = str(config.folder(channel))
    return Surroundings(
        workspace=str(config.workspace(channel)),
        cwd=str(config.path.parent),
        home=home_folder(),
        config=own,
        data=own,
        cache=f"{own}/cache",
        project_data=own,
        settings=msgspec.convert({"sandbox": config.profile(channel).sandbox}, Settings),
        trusted=False,
        files={},
        packages=(),
        server_files=(),
    )


def _never(*_: object, **__: object) -> NoReturn:
    raise RiendaError("its code lies where a partner's agent can write; move it")
