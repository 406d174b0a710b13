"""An open connection to a server, in either era of the protocol. Importing this imports the SDK."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from mcp import Client, types
from mcp.client.oauth import AuthorizationRequiredError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from rienda import Output, RiendaError, ToolError, __version__
from rienda.batteries.mcp import content, programs, transports
from rienda.batteries.mcp.catalogue import Catalogue, Offer, fault
from rienda.batteries.mcp.config import Configured, Entry
from rienda.batteries.mcp.variables import without_keys

if TYPE_CHECKING:
    from rienda import Surroundings

for _logger in ("mcp", "client"):  # what matters is also raised, and the rest would be printed over the terminal
    logging.getLogger(_logger).addHandler(logging.NullHandler())

_MOST_PAGES = 1_000


@contextlib.asynccontextmanager
async def connect(
    server: Configured, entry: Entry, project: Surroundings, in_sandbox: programs.Spawn
) -> AsyncIterator[Connection]:
    """`entry` is that of `server`, expanded. Whatever goes wrong is raised as a RiendaError."""
    ended = asyncio.Event()
    stdio = None
    try:
        if entry.command:
            stdio = transports.Stdio(programs.start(entry, server.scope, project, in_sandbox), ended)
        connection = Connection(server, entry, stdio.open() if stdio else transports.http(entry, project.data), ended)
        async with asyncio.timeout(entry.startup_timeout) as deadline, connection.client:
            await connection.refresh()
            deadline.reschedule(None)
            yield connection
    except Exception as error:
        timed_out = isinstance(error, TimeoutError)
        cause = f"it did not answer in {entry.startup_timeout:g} s" if timed_out else explain(error, server, entry)
        if stdio and (words := " ".join(stdio.last_words.decode(errors="replace").split())):
            cause += f". It printed: {without_keys(words, entry)}"
        raise RiendaError(cause) from None


def explain(error: BaseException, server: Configured, entry: Entry) -> str:
    """The cause in a few words."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, AuthorizationRequiredError):
        return f"it needs you to sign in: rienda mcp login {server.name}"
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        error = error.__cause__
    if why := transports.unreadable(error):
        return why
    text = (str(error) or type(error).__name__).rstrip(".")
    return without_keys(text.replace(entry.url, server.entry.url), entry)


class Connection:
    """A request is sent once. If the connection breaks under it, the server may or may not have acted."""

    def __init__(self, server: Configured, entry: Entry, transport: Any, ended: asyncio.Event) -> None:
        self._server, self._entry, self._ended = server, entry, ended
        self._changed = asyncio.Event()
        self._dropped: list[str] = []
        self._why_ended = ""
        self._catalogue = Catalogue([], False, [])
        self.client = Client(
            transport,
            client_info=types.Implementation(name="rienda", version=__version__),
            mode="legacy" if entry.type == "sse" else "auto",
            message_handler=self._on_message,
            middleware=[self._drop_faulty_tools],
            validate_tool_results=False,  # the model can use a result that strays from its schema
        )

    @property
    def protocol(self) -> str:
        return self.client.protocol_version

    @property
    def lost(self) -> bool:
        return self._ended.is_set()

    async def call(self, tool: str, arguments: dict[str, Any]) -> Output:
        with self._as_tool_error():
            result = await self.client.call_tool(tool, arguments)
        return await content.of_result(result)

    async def read(self, uri: str) -> Output:
        with self._as_tool_error():
            result = await self.client.read_resource(uri)
        return await content.of_parts(result.contents)

    async def list_resources(self) -> Output:
        with self._as_tool_error():
            pages = await _pages(self.client.list_resources)
        lines = [content.link(item.uri, item.description or item.name) for page in pages for item in page.resources]
        with contextlib.suppress(MCPError):  # many servers know no templates
            for page in await _pages(self.client.list_resource_templates):
                lines += [content.link(t.uri_template, t.description or t.name) for t in page.resource_templates]
        return Output("\n".join(lines) or "There are none.")

    async def catalogues(self) -> AsyncIterator[Catalogue]:
        """What the server offers now, and again after each change, until the connection is lost."""
        helpers = [asyncio.create_task(self._subscribe()), ending := asyncio.create_task(self._ended.wait())]
        ending.add_done_callback(lambda _: self._changed.set())
        try:
            while not self.lost:
                yield self._catalogue
                await self._changed.wait()
                self._changed.clear()
                if not self.lost:
                    await self.refresh()
        finally:
            for helper in helpers:
                helper.cancel()

    async def refresh(self) -> None:
        capabilities = self.client.server_capabilities
        self._dropped = []
        offers: dict[str, Offer] = {}
        for page in await _pages(self.client.list_tools) if capabilities.tools else ():
            for tool in page.tools:
                offer = Offer(tool.name, tool.description or tool.title or "", tool.input_schema)
                if offers.setdefault(tool.name, offer) is not offer:
                    self._dropped.append(f"{tool.name}, because an earlier one has that name")
        self._catalogue = Catalogue(list(offers.values()), capabilities.resources is not None, self._dropped)

    async def _drop_faulty_tools(
        self, message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]
    ) -> dict[str, Any]:
        """The SDK would refuse a whole page for one of them. Only the fields that we use are let through."""
        result = await send(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        sound = []
        for tool in result["tools"]:
            if why := fault(tool):
                self._dropped.append(f"{tool.get('name') if isinstance(tool, dict) else tool}, because {why}")
            else:
                words = {key: tool[key] for key in ("name", "title", "description") if isinstance(tool.get(key), str)}
                sound.append({**words, "inputSchema": tool["inputSchema"]})
        return {**result, "tools": sound}

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed.set()
        elif isinstance(message, Exception) and (why := transports.unreadable(message)):
            self._why_ended = why  # nothing tells which call it answers
            self._ended.set()

    async def _subscribe(self) -> None:
        """The earlier protocol pushes changes unasked, and refuses this."""
        if (tools := self.client.server_capabilities.tools) and tools.list_changed:
            with contextlib.suppress(Exception):
                async with self.client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._changed.set()

    @contextlib.contextmanager
    def _as_tool_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = self._why_ended or explain(error, self._server, self._entry)
            if self.lost or isinstance(error, ConnectionClosedError | SessionNotFoundError):
                self._ended.set()
                cause = f"the connection was lost ({cause}). The call may have had its effect. The next one reconnects"
            raise ToolError(f"MCP server {self._server.name}: {cause}.") from None


class _Page(Protocol):
    next_cursor: str | None


Page = TypeVar("Page", bound=_Page)


async def _pages(fetch: Callable[..., Awaitable[Page]]) -> list[Page]:
    """An empty string is a cursor like any other."""
    pages = [await fetch()]
    while (cursor := pages[-1].next_cursor) is not None:
        if len(pages) == _MOST_PAGES:
            raise RiendaError(f"its list goes on for more than {_MOST_PAGES:,} pages")
        pages.append(await fetch(cursor=cursor))
    return pages
