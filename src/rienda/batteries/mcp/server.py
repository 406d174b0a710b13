"""One server over a session: its tools, and a connection that is opened again when it has been lost."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rienda import Output, RiendaError, SchemaTool, ToolError, UsageError
from rienda.batteries.mcp import catalogue
from rienda.batteries.mcp.catalogue import Catalogue, Offer
from rienda.batteries.mcp.config import Configured
from rienda.batteries.mcp.programs import Spawn, is_sandboxed
from rienda.batteries.mcp.variables import expanded, fingerprint
from rienda.core.text import plural

if TYPE_CHECKING:
    from rienda import Surroundings
    from rienda.batteries.mcp.connection import Connection

_PATIENCE_SECONDS = 15  # the longest that a search, or a call of another server, waits for a first list of tools
_importer = ThreadPoolExecutor(1)  # the SDK takes over half a second, for which nothing else may stand still

_LIST_RESOURCES = Offer("list_resources", "Lists this server's resources and their URI templates.", {"type": "object"})
_READ_RESOURCE = Offer(
    "read_resource",
    "Reads one of this server's resources.",
    {"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]},
)


class Server:
    """`failure` says why the last attempt to connect failed, if it did."""

    def __init__(
        self, configured: Configured, project: Surroundings, in_sandbox: Spawn, notify: Callable[[str], None]
    ) -> None:
        self.name, self.prefix = configured.name, catalogue.prefix(configured.name)
        self.sandboxed = is_sandboxed(configured.entry, configured.scope, project)
        self.tools: list[SchemaTool] = []
        self.failure = ""
        self.connection: Connection | None = None
        self._configured, self._project, self._in_sandbox, self._notify = configured, project, in_sandbox, notify
        self._keeper: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()  # the attempt to connect has succeeded or failed
        self._patient_until = 0.0
        self._catalogue: Catalogue | None = None
        self._cache = ""
        with contextlib.suppress(UsageError):  # an attempt to connect reports it
            self.sandboxed = is_sandboxed(entry := expanded(configured, project), configured.scope, project)
            place = None if configured.scope == "user" and not self.sandboxed else project.workspace
            self._cache = f"{project.cache}/mcp/{fingerprint(entry, place)}.json"
            if cached := catalogue.load(self._cache):
                self._offer(cached)

    @property
    def status(self) -> str:
        if self.connection:
            count = len(self.tools)
            return f"connected, {plural(count, 'tool')}, protocol {self.connection.protocol}"
        if self.failure:
            return f"failed: {self.failure}"
        return "connecting" if self._keeper and not self._keeper.done() else "connects when it is needed"

    def start(self) -> None:
        """Begins to connect in the background, unless it has done so before."""
        if self._keeper is None:
            self._settled.clear()
            self._patient_until = asyncio.get_running_loop().time() + _PATIENCE_SECONDS
            self._keeper = asyncio.create_task(self._keep())
            self._keeper.add_done_callback(lambda _: self._settled.set())

    async def listed(self) -> None:
        """Waits for `tools`, but only if they have never been listed, and only for so long."""
        if self._catalogue is None:
            self.start()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(self._patient_until):
                    await self._settled.wait()

    async def probe(self) -> Connection | None:
        """The connection. If it has been lost, or the last attempt failed, this makes one more attempt."""
        if (keeper := self._keeper) and self._settled.is_set() and (not self.connection or self.connection.lost):
            await asyncio.wait([keeper])
            self._keeper = None if self._keeper is keeper else self._keeper
        self.start()
        await self._settled.wait()
        return self.connection

    async def close(self) -> None:
        if self._keeper:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])
        self._keeper = None

    async def _keep(self) -> None:
        """Holds one connection from start to end, since the SDK needs both to happen in one task."""
        try:
            entry = expanded(self._configured, self._project)
            await asyncio.get_running_loop().run_in_executor(_importer, import_module, f"{__package__}.connection")
            from rienda.batteries.mcp.connection import connect

            async with connect(self._configured, entry, self._project, self._in_sandbox) as connection:
                self.connection, self.failure = connection, ""
                async for listing in connection.catalogues():
                    self._learn(listing)
                    self._settled.set()
        except (RiendaError, ImportError) as error:
            if str(error) != self.failure and not self._settled.is_set():
                self._notify(f"The MCP server {self.name} did not connect: {error}")
            self.failure = str(error)
        finally:
            self.connection = None

    def _learn(self, listing: Catalogue) -> None:
        if listing != self._catalogue:
            self._offer(listing)
            if self._cache:
                catalogue.save(self._cache, listing)
        if not self._settled.is_set():
            for dropped in listing.dropped:
                self._notify(f"The MCP server {self.name} has a tool that is left out: {dropped}")

    def _offer(self, listing: Catalogue) -> None:
        """Whatever its annotations claim, a tool is unclassified."""
        entry = self._configured.entry
        offers: dict[str, tuple[Offer, Request]] = {}
        if listing.resources:
            offers[_LIST_RESOURCES.name] = _LIST_RESOURCES, lambda connection, _: connection.list_resources()
            offers[_READ_RESOURCE.name] = _READ_RESOURCE, lambda connection, given: connection.read(given["uri"])
        offers |= {offer.name: (offer, partial(_call, offer.name)) for offer in listing.tools}
        self._catalogue = listing
        self.tools = [
            SchemaTool(
                catalogue.public_name(self.name, name),
                offer.description,
                {"properties": {}, **offer.schema},
                partial(self._send, request),
                seconds=entry.timeout,
            )
            for name, (offer, request) in offers.items()
            if name not in entry.disabled_tools and (entry.enabled_tools is None or name in entry.enabled_tools)
        ]

    async def _send(self, request: Request, arguments: dict[str, Any]) -> Output:
        if (connection := await self.probe()) is None:
            raise ToolError(f"The MCP server {self.name} is not connected: {self.failure or 'it was closed'}")
        return await request(connection, arguments)


Request = Callable[["Connection", dict[str, Any]], Awaitable[Output]]


async def _call(tool: str, connection: Connection, arguments: dict[str, Any]) -> Output:
    return await connection.call(tool, arguments)
