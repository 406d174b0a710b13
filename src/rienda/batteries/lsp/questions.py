"""What a server is asked about a symbol or a file, and its answers as the model reads them."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from rienda import ToolError
from rienda.batteries.lsp.protocol import SYMBOL_KINDS, Hover, Location, Position, Symbol, path_of, uri_of
from rienda.batteries.servers.files import read_source

if TYPE_CHECKING:
    from rienda.batteries.lsp.server import Server
    from rienda.batteries.lsp.source import Source

T = TypeVar("T")

_LONGEST_LINE = 200


def at(path: str, position: Position) -> dict[str, Any]:
    return {"textDocument": {"uri": uri_of(path)}, "position": msgspec.to_builtins(position)}


async def with_sources(
    server: Server, ask: Callable[[], Awaitable[T]], uris: Callable[[T], Iterable[str]]
) -> tuple[T, dict[str, tuple[str, Source]]]:
    """The answer, and the path and text behind each of its URIs that may be read.

    Where the server may have counted a file's columns in its own way, it is shown that file and asked again.
    """
    client = server.client
    while True:
        answer, sources = await ask(), {}
        for uri in dict.fromkeys(uris(answer)):
            with contextlib.suppress(ToolError):
                if path := path_of(uri):
                    sources[uri] = path, client.shown.get(path) or client.source(await read_source(path, server.place))
        if not (doubtful := [(p, s) for p, s in sources.values() if not s.is_plain and p not in client.shown]):
            return answer, sources
        for path, source in doubtful:
            client.show(path, source.data)


async def one_of(server: Server, path: str, positions: Sequence[Position]) -> Position:
    """A name that stands on its line more than once is taken only if it means the same thing each time."""
    if len(positions) > 1:
        meanings = [await _locate(server, "definition", at(path, position)) for position in positions]
        if any(meaning != meanings[0] for meaning in meanings):
            raise ToolError(f"That name means different things on that line. Give occurrence, 1 to {len(positions)}.")
    return positions[0]


async def places(server: Server, kind: str, path: str, position: Position) -> str:
    """`kind` is definition or references."""
    params = at(path, position) | ({"context": {"includeDeclaration": True}} if kind == "references" else {})
    found, sources = await with_sources(
        server, lambda: _locate(server, kind, params), lambda found: (location.uri for location in found)
    )
    rows = []
    for location in dict.fromkeys(found):
        if location.uri in sources:
            (file, source), start = sources[location.uri], location.range.start
            text = source.line(start.line).strip()[:_LONGEST_LINE]
            rows.append((server.place.show(file), start.line + 1, source.column(start) + 1, text))
    lines = [f"{file}:{line}:{column}: {text}" for file, line, column, text in sorted(rows)]
    if unreadable := len(set(found)) - len(rows):
        lines.append(f"[{unreadable} in files that cannot be read here]")
    return "\n".join(lines) or f"{server.choice.name} found no {kind}."


async def _locate(server: Server, kind: str, params: dict[str, Any]) -> list[Location]:
    shape = Location | list[Location] | None
    found: Location | list[Location] | None = await server.client.ask(f"textDocument/{kind}", params, shape)
    return [found] if isinstance(found, Location) else found or []


async def hover(server: Server, path: str, position: Position) -> str:
    found: Hover | None = await server.client.request("textDocument/hover", at(path, position), Hover | None)
    contents = found.contents if found else []
    parts = contents if isinstance(contents, list) else [contents]
    text = "\n\n".join(part if isinstance(part, str) else part.value for part in parts).strip()
    return text or f"{server.choice.name} knows nothing about it."


async def outline(server: Server, path: str) -> str:
    def rows(symbols: Iterable[Symbol], depth: int) -> Iterator[str]:
        for symbol in sorted(symbols, key=_line):
            yield f"{'  ' * depth}{_line(symbol)}: {_named(symbol)}"
            yield from rows(symbol.children or (), depth + 1)

    found = await _symbols(server, "textDocument/documentSymbol", {"textDocument": {"uri": uri_of(path)}})
    return "\n".join(rows(found, 0)) or "No symbols."


async def search(server: Server, query: str) -> str:
    rows = []
    for symbol in await _symbols(server, "workspace/symbol", {"query": query}):
        path = path_of(symbol.location.uri) if symbol.location else None
        if path and not server.place.sandbox.boundary.hides(path):
            rows.append((symbol.name != query, server.place.show(path), _line(symbol), _named(symbol)))
    return "\n".join(f"{path}:{line}: {name}" for _, path, line, name in sorted(rows)) or "No symbols."


async def _symbols(server: Server, method: str, params: dict[str, Any]) -> list[Symbol]:
    found: list[Symbol] | None = await server.client.ask(method, params, list[Symbol] | None)
    return found or []


def _line(symbol: Symbol) -> int:
    span = symbol.selection_range or (symbol.location.range if symbol.location else None)
    return span.start.line + 1 if span else 0


def _named(symbol: Symbol) -> str:
    return f"{SYMBOL_KINDS.get(symbol.kind, 'symbol')} {symbol.name}"
