"""The other `edit`, which names lines by their anchors, and the `read` that shows them.

They keep the names of the tools that they stand in for, so that whatever holds for those holds for them: rules, guards
and views.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from rienda.core.diffs import FRESH_ANCHORS
from rienda.core.text import scrub
from rienda.tools.anchors import LineEdit, Lines
from rienda.tools.contract import Arguments, CallContext, Output, Tool, ToolError
from rienda.tools.edit import Editor, EditTool
from rienda.tools.files import opened
from rienda.tools.read import ReadArguments, ReadTool

_TOO_LARGE = "[This file is too large for edit, so it has no anchors.]"


def with_anchors(tools: Mapping[str, Tool[Any]]) -> dict[str, Tool[Any]]:
    """Both are put in, or neither, since one is of no use without the other. An extension's own tool stays."""
    if type(tools.get("edit")) is not EditTool or type(tools.get("read")) is not ReadTool:
        return dict(tools)
    return {**tools, "read": HashReadTool(), "edit": HashEditTool()}


class LineEdits(Arguments):
    path: str
    edits: list[LineEdit]


class HashEditTool(Editor[LineEdits]):
    description = (
        "Change lines of a file, named by the LINE:HASH anchors that read shows. Each edit replaces the lines from at "
        'to to (default: that one line) with new, or inserts new after a line ("0": at the top). new is whole lines '
        "without anchors; empty deletes. A change makes all anchors below it stale, so send a file's edits in one "
        "call. If one fails, none is made."
    )
    arguments = LineEdits

    def edited(self, args: LineEdits, text: str, *, stale: bool) -> str:
        return Lines(text).apply(args.edits)

    def sketch(self, args: LineEdits) -> tuple[str, str]:
        places = (f"after {e.after}" if e.after else f"lines {e.at} to {e.to or e.at}" for e in args.edits)
        return "\n".join(f"[{place}]" for place in places), "\n".join(edit.new for edit in args.edits)

    def afterword(self, before: str, after: str) -> Sequence[str]:
        rows = Lines(after).fresh_since(Lines(before))
        return [FRESH_ANCHORS, rows] if rows else []


class HashReadTool(ReadTool):
    description = f"{ReadTool.description} Each line starts with LINE:HASH| which is its anchor, and not in the file."

    async def run(self, args: ReadArguments, call: CallContext) -> Output:
        output = await super().run(args, call)
        if (excerpt := output.excerpt) is None or not output.text:
            return output
        async with opened(call) as (worker, path):
            count = output.text.count("\n") + (not output.text.endswith("\n"))
            above = await worker.read(path, call.limits.file_mb << 20, 1, excerpt.line + count - 1)
        if above.size > call.limits.file_mb << 20:
            return replace(output, excerpt=replace(excerpt, note=_TOO_LARGE))
        if (path, above.signature) not in output.seen:
            raise ToolError(f"{excerpt.path} changed while it was being read. Read it again.")
        lines = Lines(above.data.decode(errors="surrogateescape"))
        rows = (f"{lines.row(number)}\n" for number in range(excerpt.line, len(lines.lines) + 1))
        # If its first line is cut, the place to go on from is counted from the start of the row.
        byte = excerpt.byte - len(f"{lines.anchor(excerpt.line)}|")
        return replace(output, text=scrub("".join(rows)), excerpt=replace(excerpt, byte=byte))
