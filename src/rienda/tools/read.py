"""`read`: a file's text as it is, or an image."""

from __future__ import annotations

import asyncio
from codecs import BOM_UTF8, getincrementaldecoder
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rienda.core.effects import Effect, Read
from rienda.core.text import plural, scrub
from rienda.tools.contract import READS_FILES, Arguments, CallContext, Excerpt, Output, Place, Tool, ToolError
from rienda.tools.files import PATH_ALIASES, is_binary, opened, read_whole

if TYPE_CHECKING:
    from rienda.environment.link import FileWindow

_IMAGE_MARKS = (b"\x89PNG\r\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")
_NOT_UTF8 = "[This file is not UTF-8. Each \ufffd stands for a byte that edit will keep; new text must be ASCII.]"
_SLACK = 4096  # so that a secret which straddles the cut is still whole when it is redacted


class ReadArguments(Arguments):
    path: str
    offset: int = 1
    limit: int | None = None


class ReadTool(Tool[ReadArguments]):
    name = "read"
    description = "Read a text file or an image. offset (from 1) and limit count lines."
    arguments = ReadArguments
    aliases = PATH_ALIASES
    read_only = True
    labels = READS_FILES

    def effects(self, args: ReadArguments, place: Place) -> Sequence[Effect]:
        return [Read(place.target(args.path))]

    async def run(self, args: ReadArguments, call: CallContext) -> Output:
        if args.offset < 0 or (args.limit or 0) < 0:
            raise ToolError("offset and limit cannot be negative. The first line is 1.")
        line = max(1, args.offset)
        async with opened(call) as (worker, path):
            shown = call.place.show(path)
            window = await worker.read(path, call.room + _SLACK, line, args.limit or None)
            if line == 1 and is_image(window.data):
                from rienda.tools.images import describe

                whole = window if window.reaches_end else await read_whole(worker, path, call)
                return await asyncio.to_thread(describe, shown, whole.data)
        return _text(shown, path, line, window, call.room, known=call.seen.get(path) == window.signature)


def is_image(data: bytes) -> bool:
    return data.startswith(_IMAGE_MARKS) or (data.startswith(b"RIFF") and data[8:12] == b"WEBP")


def _text(shown: str, path: str, line: int, window: FileWindow, room: int, *, known: bool) -> Output:
    seen = ((path, window.signature),)
    data = window.data.removeprefix(BOM_UTF8) if line == 1 else window.data
    if not data:
        if line > 1:
            raise ToolError(f"Offset {line} is past the end of {shown}, which has {plural(window.lines or 0, 'line')}.")
        return Output(excerpt=Excerpt(shown, 1, 0, 0, False, f"[{shown} is empty]"), seen=seen)
    if is_binary(window.data):
        raise ToolError(
            f"{shown} ({window.size:,} bytes) is binary or UTF-16, so none of it is shown. "
            "Use bash: file, xxd, or iconv -f UTF-16."
        )
    start = window.start + len(window.data) - len(data)
    if not window.reaches_end and b"\n" in data:
        data = data[: data.rindex(b"\n") + 1]  # part of a line would be counted as a line that has been shown
    # One U+FFFD for each byte that is not UTF-8, which is how edit finds them again.
    decoded = getincrementaldecoder("utf-8")("surrogateescape").decode(data, window.reaches_end)
    note = _NOT_UTF8 if (text := scrub(decoded)) != decoded and not known else ""
    cut = max(len(window.data), len(text.encode())) > room
    return Output(text, excerpt=Excerpt(shown, line, start, window.lines, not window.reaches_end, note, cut), seen=seen)
