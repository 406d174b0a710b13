"""`write`: a whole file."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from rienda.core.effects import Effect, Write
from rienda.core.nesting import DEEPEST
from rienda.core.text import plural
from rienda.tools.contract import Arguments, CallContext, Output, Place, Tool, ToolError
from rienda.tools.files import PATH_ALIASES, opened, read_whole, replace_content

if TYPE_CHECKING:
    from rienda.environment.link import FileWindow


class WriteArguments(Arguments):
    path: Annotated[str, Meta(description="Relative file name")]  # unless told, small models invent a home folder
    content: str


class WriteTool(Tool[WriteArguments]):
    name = "write"
    description = "Create a file, with its folders, or replace all of one."
    arguments = WriteArguments
    labels = ()
    aliases = PATH_ALIASES

    def effects(self, args: WriteArguments, place: Place) -> Sequence[Effect]:
        return [Write(place.target(args.path))]

    def change(self, args: WriteArguments, current: str | None) -> tuple[str, str]:
        return current or "", args.content

    async def run(self, args: WriteArguments, call: CallContext) -> Output:
        if args.path.endswith("/"):
            raise ToolError(f"{args.path} names a folder. Give the path of a file.")
        if args.path.count("/") > DEEPEST:
            raise ToolError(f"A path cannot be nested more than {DEEPEST} deep.")
        content = args.content.encode()
        async with opened(call) as (worker, path):
            shown = call.place.show(path)
            try:
                old = await read_whole(worker, path, call)
            except FileNotFoundError:
                return await replace_content(worker, path, None, content, [f"Created {shown} ({_lines(content)})."])
            if _changed_behind_its_back(old, path, call):
                raise ToolError(f"{shown} has changed since you last saw it, so nothing was written. Read it first.")
            was_utf8 = old.data.decode(errors="replace").encode() == old.data
            if not was_utf8 and "\ufffd" in args.content:
                raise ToolError(f"{shown} is not UTF-8, and this would lose the characters shown as \ufffd. Use edit.")
            content = _in_the_style_of(old.data, content)
            if content == old.data:
                return Output(f"{shown} already has this content.", seen=((path, old.signature),))
            report = f"Replaced {shown} ({_lines(old.data)}, now {_lines(content)})."
            recoded = "" if was_utf8 else "It was not UTF-8 before, and now it is."
            return await replace_content(worker, path, old, content, [report, recoded])


def _lines(content: bytes) -> str:
    return plural(content.count(b"\n") + (content[-1:] not in (b"", b"\n")), "line")


def _changed_behind_its_back(old: FileWindow, path: str, call: CallContext) -> bool:
    """A file that it never read with a tool it may have seen through a command, but not after that one ended."""
    if path in call.seen:
        return call.seen[path] != old.signature
    return old.modified > max(call.run_started, call.place.sandbox.activity.last_command_ended)


def _in_the_style_of(old: bytes, content: bytes) -> bytes:
    """Models write neither byte-order marks nor carriage returns, so the file keeps those that it has."""
    if b"\r" not in content and 0 < old.count(b"\r\n") == old.count(b"\n"):
        content = content.replace(b"\n", b"\r\n")
    return BOM_UTF8 + content.removeprefix(BOM_UTF8) if old.startswith(BOM_UTF8) else content
