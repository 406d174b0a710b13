"""Prompt templates: `review.md` is the command /review, and `git/sync.md` is /git:sync."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING

from rienda import ToolError
from rienda.batteries.authored.shelves import Shelf, command_name, open_packages_files, shelves

if TYPE_CHECKING:
    from rienda import ExtensionAPI


def setup(api: ExtensionAPI) -> None:
    def complain(path: str, cause: object) -> None:
        api.notify(f"The template {path} was not loaded: {cause}")

    open_packages_files(api)
    taken: set[str] = set()
    for shelf in shelves(api, "prompts"):
        for folder in shelf.walk(complain):
            for path in (f"{folder.named}/{f}" for f in folder.files if f[0] != "." and f.lower().endswith(".md")):
                try:
                    name = command_name(path[len(shelf.folder) + 1 : -len(".md")].replace("/", ":"))
                    if name in taken or name.rpartition(":")[2] == "README":
                        continue
                    if not (template := shelf.read(path, folder.path)).body:
                        raise ValueError("it has no text")
                except ValueError as error:
                    complain(path, error)
                    continue
                taken.add(name)
                help = " ".join(filter(None, (template.fields.get("argument-hint"), template.description)))
                api.add_command(name, partial(_prompt, api, shelf, path), help)


async def _prompt(api: ExtensionAPI, shelf: Shelf, path: str, typed: str) -> str:
    """The file is read again, so an edit needs no reload."""
    from rienda.batteries.authored.expansion import expand

    try:
        template = shelf.read(path)
    except ValueError as error:
        raise ToolError(f"{path} cannot be used: {error}") from None
    owner, kind = os.path.split(shelf.folder)
    constants = {"CLAUDE_PLUGIN_ROOT": owner}
    text, left = await expand(api, template, typed, "claude" if kind == "commands" else "pi", constants)
    return f"{text}\n\n{left}".strip()
