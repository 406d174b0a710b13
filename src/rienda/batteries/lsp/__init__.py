"""`lsp`: what a language server knows about the code. The server runs in the sandbox, from its first use on."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shlex
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from rienda import Arguments, Output, Read, Tool, ToolError, Write, command_effects
from rienda.batteries.lsp import diagnostics, questions, renaming, strays
from rienda.batteries.lsp.pool import Pool
from rienda.batteries.lsp.source import bare_name
from rienda.batteries.servers.files import read_source, require_here

if TYPE_CHECKING:
    from rienda import CallContext, Effect, ExtensionAPI, Place
    from rienda.batteries.lsp.protocol import Position
    from rienda.batteries.lsp.server import Server
    from rienda.batteries.lsp.source import Source
    from rienda.batteries.lsp.table import Choice

Count = Annotated[int, Meta(ge=0)]  # from 1; models that fill in every field send 0 for none

_USUAL_SECONDS = 60
_ABOUT_A_SYMBOL = ("definition", "references", "hover", "rename")


class Query(Arguments):
    action: Literal["diagnostics", "definition", "references", "hover", "symbols", "rename", "start"]
    path: str
    line: Count | None = None
    symbol: str = ""
    occurrence: Count | None = None
    new_name: str = ""
    timeout: float | None = None


class LspTool(Tool[Query]):
    name = "lsp"
    description = (
        "Ask a language server about the code in the file at path. definition, references, hover and rename take a "
        "line and the symbol's name on it; rename writes new_name in every file. diagnostics lists the file's errors. "
        "symbols outlines the file, or with symbol searches its project. The server starts by itself, and then edits "
        "report the errors that they introduce; start restarts it."
    )
    arguments = Query

    def __init__(self, api: ExtensionAPI, pool: Pool) -> None:
        self._api, self._pool = api, pool
        self._one_start = asyncio.Lock()

    def subject(self, args: Query) -> str:
        where = f"{args.path}:{args.line}" if args.line else args.path
        return " ".join(filter(None, (args.action, where, args.symbol, args.new_name and f"to {args.new_name}")))

    def seconds(self, args: Query) -> float:
        return args.timeout or _USUAL_SECONDS

    def effects(self, args: Query, place: Place) -> Sequence[Effect]:
        """Starting the server and writing a rename are calls of their own, so a question only reads."""
        require_here(place)
        if args.action in _ABOUT_A_SYMBOL and not args.symbol.strip():
            raise ToolError(f"{args.action} needs line and symbol.")
        if os.path.isdir((target := place.target(args.path)).path):
            raise ToolError("path must be one of the project's source files, since that chooses the server.")
        if args.action == "start":
            return [Read(target), *command_effects(shlex.join(self._pool.choose(target.path, place).argv), place)]
        if args.action == "rename":
            if not args.new_name or any(map(str.isspace, args.new_name)):
                raise ToolError("rename needs new_name, as one word.")
            return [Read(target), Write(target, implied=True)]
        return [Read(target)]

    async def run(self, args: Query, call: CallContext) -> Output:
        path = next(effect.target.path for effect in call.effects if isinstance(effect, Read))
        await read_source(path, call.place)  # nothing is started for a file that cannot be read
        choice = self._pool.choose(path, call.place)
        async with self._stopped_if_cancelled(choice, call):
            if args.action == "start":
                return await self._start(args, choice, call)
            server = await self._server(args, choice, call.place)
            async with server.in_step():
                source = await server.open(path)
                if args.action in ("references", "rename", "symbols"):
                    await diagnostics.await_loading(server, path)
                if args.action not in ("references", "rename"):
                    return Output(await _answer(args, server, path, source))
                position = await _position(args, server, path, source)
                async with strays.shown(server, bare_name(args.symbol), path, self._api, call) as note:
                    if args.action == "references":
                        return Output(await questions.places(server, args.action, path, position) + note)
                    files = await renaming.plan(server, path, position, args.new_name)
        return Output(await self._write_rename(args, server, files) + note)

    async def _start(self, args: Query, choice: Choice, call: CallContext) -> Output:
        if self.effects(args, call.place) != call.effects:
            raise ToolError("Not run: the server's program changed while this call waited. Send it again.")
        await (await self._pool.start(choice, call)).ready()
        return Output(f"{choice.name} is running, for the project in {call.place.show(choice.root)}/")

    async def _server(self, args: Query, choice: Choice, place: Place) -> Server:
        async with self._one_start:
            if server := self._pool.running(choice, place):
                return server
            started = await self._api.call(self.name, {"action": "start", "path": args.path, "timeout": args.timeout})
        if server := self._pool.running(choice, place):
            return server
        raise ToolError(started.text if started.error else f"{choice.name} ended as soon as it had started.")

    async def _write_rename(self, args: Query, server: Server, files: dict[str, tuple[bytes, bytes]]) -> str:
        server.synonyms = bare_name(args.symbol), args.new_name
        try:
            written = await self._api.apply(files, by=f"renaming {args.symbol} to {args.new_name}")
        finally:
            server.synonyms = ()
        if written.error:
            raise ToolError(f"Nothing was renamed. {written.text}")
        if (root := server.choice.root) == server.place.sandbox.boundary.workspace:
            return written.text
        return f"{written.text}\n[Only the project in {server.place.show(root)} was searched.]"

    @contextlib.asynccontextmanager
    async def _stopped_if_cancelled(self, choice: Choice, call: CallContext) -> AsyncIterator[None]:
        """A server that has hung would hang the next call too."""
        try:
            yield
        except asyncio.CancelledError:
            call.output.feed(f"{choice.name} had not answered. The next call starts it afresh.\n".encode())
            await self._pool.stop(choice, call.place)
            raise


async def _answer(args: Query, server: Server, path: str, source: Source) -> str:
    if args.action == "diagnostics":
        return "\n".join(map(str, await diagnostics.problems(server, [path]))) or "No errors or warnings."
    if args.action == "symbols":
        return await (questions.search(server, args.symbol) if args.symbol else questions.outline(server, path))
    position = await _position(args, server, path, source)
    if args.action == "hover":
        return await questions.hover(server, path, position)
    return await questions.places(server, args.action, path, position)


async def _position(args: Query, server: Server, path: str, source: Source) -> Position:
    return await questions.one_of(server, path, source.find(args.line or 0, args.symbol, args.occurrence))


def setup(api: ExtensionAPI) -> None:
    pool = Pool(api)
    api.add_tool(LspTool(api, pool), declared=False)
    api.on("tool_result", pool.after_a_call)
    api.on("request", pool.feedback.overdue)
    api.on("close", pool.close)
