"""From a document and its arguments to a prompt. Commands and files that it includes are calls, and pass the gate."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from rienda import Output, ToolError
from rienda.batteries.authored.arguments import Arguments, Dialect
from rienda.batteries.authored.shelves import Document

if TYPE_CHECKING:
    from rienda import ExtensionAPI

_COMMAND = re.compile(r"(?<!\S)!`([^`\n]+)`|^```![^\S\n]*\n(.*?)\n```[^\S\n]*$", re.MULTILINE | re.DOTALL)
_MENTION = re.compile(r"(?<!\S)@([^\s@]+)")


async def expand(
    api: ExtensionAPI, document: Document, typed: str, dialect: Dialect, constants: Mapping[str, str]
) -> tuple[str, str]:
    """The text, and the arguments if it had no place for them.

    Commands are found before arguments go in, and nothing is looked for in what they print.
    """
    body = document.body
    arguments = Arguments(typed, body, dialect, re.findall(r"\w+", document.fields.get("arguments", "")), constants)
    prose = [arguments.in_prose(piece) for piece in _COMMAND.split(body)[::3]]
    try:
        commands = [arguments.in_command(inline or fenced) for inline, fenced in _COMMAND.findall(body)]
    except ValueError as error:
        raise ToolError(str(error)) from None
    left = "" if arguments.used else typed.strip()
    outputs = [_included(api, f"`{command}`", await api.run(command)) for command in commands]
    text = "".join(piece + output for piece, output in zip(prose, [*outputs, ""], strict=True))
    for path in _mentioned_files(api, " ".join([*prose, left])):
        text += (
            f'\n\n<file path="{path}">\n{_included(api, f"@{path}", await api.call("read", {"path": path}))}\n</file>'
        )
    return text, left


def _mentioned_files(api: ExtensionAPI, text: str) -> list[str]:
    assert api.project
    paths = dict.fromkeys(mention.rstrip(".,;:!?)]}\"'") for mention in _MENTION.findall(text))
    return [path for path in paths if os.path.isfile(os.path.join(api.project.cwd, os.path.expanduser(path)))]


def _included(api: ExtensionAPI, source: str, output: Output) -> str:
    """It goes to the model, so it gets the room of one result."""
    assert api.project
    data, room = output.text.rstrip().encode(), api.project.settings.limits.output_kb << 10
    text = data[:room].decode(errors="ignore")
    if output.error:
        api.notify(f"{source} failed: {output.text.strip()[-300:]}")
    return text if len(data) <= room else f"{text}\n[{len(data) - room:,} more bytes of {source} are left out.]"
