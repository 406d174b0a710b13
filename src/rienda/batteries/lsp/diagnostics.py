"""A file's errors and warnings, however its server gives them, and those of them that an edit introduced."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from rienda.batteries.lsp.protocol import SEVERITIES, Diagnostic, Position, Range, Report, uri_of

if TYPE_CHECKING:
    from rienda.batteries.lsp.client import Client
    from rienda.batteries.lsp.server import Server

_TSSERVER = "typescript.tsserverRequest"
_QUIET_SECONDS = 0.2  # a server may push its findings in several rounds
_LOADING_SECONDS = 20
_MOST_NEIGHBOURS = 5
_LONGEST_MESSAGE = 500


class Problem(Struct, frozen=True, order=True):
    path: str
    line: int
    column: int
    what: str
    code: str  # the text of its line

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}: {self.what}"


async def problems(server: Server, paths: Sequence[str]) -> list[Problem]:
    """Of files that the server has been shown."""
    client, found = server.client, []
    for path, diagnostics in zip(paths, await _diagnostics(client, paths), strict=True):
        source = client.shown[path]
        for each in diagnostics:
            if severity := SEVERITIES.get(each.severity or 1):
                at, message = each.range.start, " ".join(each.message.split())
                message = message[:_LONGEST_MESSAGE] + "…" * (len(message) > _LONGEST_MESSAGE)
                what = f"{severity}: {message}" + (f" [{each.code}]" if each.code else "")
                found.append(
                    Problem(server.place.show(path), at.line + 1, source.column(at) + 1, what, source.line(at.line))
                )
    return sorted(found)


async def await_loading(server: Server, path: str) -> None:
    """pyright answers from the files that it has found so far, and does not say so. It checks only when it has all."""
    if not server.knows_all_files and _only_pushes(server.client):
        with contextlib.suppress(TimeoutError):  # a server may have no diagnostics to give
            await asyncio.wait_for(_pushed(server.client, [path]), _LOADING_SECONDS)
        server.knows_all_files = True


async def introduced_by(server: Server, edited: Mapping[str, tuple[bytes, bytes]]) -> list[Problem]:
    """Shows the server the files as they were and as they are. The files that were last in use are checked too."""
    async with server.in_step(but_for=edited) as client:
        paths = [*edited, *[path for path in client.shown if path not in edited][-_MOST_NEIGHBOURS:]]
        states = []
        for side in (0, 1):
            for path, versions in edited.items():
                client.show(path, versions[side])
            states.append(await problems(server, paths))
    return new_ones(states[0], states[1], server.synonyms)


def new_ones(before: list[Problem], after: list[Problem], synonyms: Sequence[str] = ()) -> list[Problem]:
    """An old problem accounts for one like it: if it can, on a line with the same text, and else anywhere."""
    incidental = re.compile("|".join((r"\bline \d+", *(rf"\b{re.escape(name)}\b" for name in synonyms))))

    def kind(problem: Problem) -> Hashable:
        return problem.path, incidental.sub("", problem.what)

    keys: list[Callable[[Problem], Hashable]] = [
        lambda problem: (kind(problem), problem.code, problem.line),
        lambda problem: (kind(problem), problem.code.strip()),
        kind,
    ]
    for key in keys:
        before, after = _without(before, after, key), _without(after, before, key)
    return after


def _without(these: list[Problem], those: list[Problem], key: Callable[[Problem], Hashable]) -> list[Problem]:
    matches, left = Counter(map(key, those)), []
    for problem in these:
        matches[key(problem)] -= 1
        if matches[key(problem)] < 0:
            left.append(problem)
    return left


def is_typescript(client: Client) -> bool:
    return _TSSERVER in str(client.abilities.execute_command_provider)


def _only_pushes(client: Client) -> bool:
    return client.abilities.diagnostic_provider in (None, False) and not is_typescript(client)


async def _diagnostics(client: Client, paths: Sequence[str]) -> list[list[Diagnostic]]:
    if _only_pushes(client):
        return await _pushed(client, paths)
    if is_typescript(client):
        return [await _from_tsserver(client, path) for path in paths]
    documents = ({"textDocument": {"uri": uri_of(path)}} for path in paths)
    return [(await client.request("textDocument/diagnostic", document, Report)).items for document in documents]


async def _pushed(client: Client, paths: Sequence[str]) -> list[list[Diagnostic]]:
    def all_are_in() -> bool:
        return all(path in client.published for path in paths)

    client.have_checked_again(paths)
    if not all_are_in():
        await client.channel.until(all_are_in)
        with contextlib.suppress(TimeoutError):
            while True:
                await asyncio.wait_for(_another_round(client), _QUIET_SECONDS)
    return [client.published[path].diagnostics for path in paths]


async def _another_round(client: Client) -> None:
    heard = dict(client.published)
    await client.channel.until(lambda: client.published != heard)


class _Point(Struct):
    line: int
    offset: int


class _Finding(Struct):
    start: _Point
    text: str
    category: str
    code: int | None = None


class _Findings(Struct):
    body: list[_Finding]


async def _from_tsserver(client: Client, path: str) -> list[Diagnostic]:
    """TypeScript's server pushes nothing for a file that stays clean, so silence would have to be waited out."""
    found = []
    for kind in ("syntactic", "semantic"):
        command = {"command": _TSSERVER, "arguments": [f"{kind}DiagnosticsSync", {"file": uri_of(path)}]}
        findings: _Findings = await client.request("workspace/executeCommand", command, _Findings)
        for each in findings.body:
            at = Position(max(each.start.line - 1, 0), max(each.start.offset - 1, 0))
            severity = {name: number for number, name in SEVERITIES.items()}.get(each.category, 4)
            found.append(Diagnostic(Range(at, at), each.text, severity, each.code))
    return found
