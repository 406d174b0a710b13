"""Which server serves a file, and from which folder."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from rienda import LanguageServer, ToolError
from rienda.batteries.servers.files import find_program, folders_up

if TYPE_CHECKING:
    from rienda import Place


class Choice(msgspec.Struct, frozen=True):
    name: str
    entry: LanguageServer
    root: str
    argv: tuple[str, ...]


def load(configured: Mapping[str, LanguageServer]) -> dict[str, LanguageServer]:
    """The user's come first. One with the name of a built-in server changes only the keys that it gives."""
    built_in: dict[str, Any] = tomllib.loads(Path(__file__).with_name("servers.toml").read_text())
    merged = {name: built_in.pop(name, {}) | msgspec.to_builtins(entry) for name, entry in configured.items()}
    table = msgspec.convert(merged | built_in, dict[str, LanguageServer])
    for name, entry in table.items():
        if entry.enabled and not (entry.command and entry.files):
            raise ToolError(f"The settings of [lsp.{name}] need both command and files.")
    return {name: entry for name, entry in table.items() if entry.enabled}


def language(entry: LanguageServer, path: str) -> str | None:
    return next((name for ending, name in entry.files.items() if path.endswith(ending)), None)


def choose(table: Mapping[str, LanguageServer], path: str, place: Place) -> Choice:
    """Of the installed servers for such a file, the first of those with the most markers in their root."""
    workspace = place.sandbox.boundary.workspace
    if not (suited := {name: entry for name, entry in table.items() if language(entry, path)}):
        raise ToolError(f"No language server is known for {place.show(path)}. The user can add one under [lsp.NAME].")
    choices = []
    for name, entry in suited.items():
        marked = (folder for folder in folders_up(os.path.dirname(path), workspace) if _marks(entry, folder))
        root = next(marked, workspace)
        if program := find_program(entry.command[0], root, place):
            choices.append(Choice(name, entry, root, (program, *entry.command[1:])))
    if not choices:
        programs = " or ".join(entry.command[0] for entry in suited.values())
        raise ToolError(f"No language server for {place.show(path)} is installed. It takes {programs}.")
    return max(choices, key=lambda choice: _marks(choice.entry, choice.root))


def _marks(entry: LanguageServer, folder: str) -> int:
    """In a package, setup.py is a module like any other."""
    present = {marker for marker in entry.markers if os.path.lexists(os.path.join(folder, marker))}
    return len(present - {"setup.py"} if present and os.path.lexists(f"{folder}/__init__.py") else present)
