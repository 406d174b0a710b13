"""`edit`: replacements in a file, all of them or none."""

from collections.abc import Sequence
from typing import Any

from rienda.core.effects import Effect, Write
from rienda.core.text import from_json, scrub
from rienda.tools.contract import Arguments, CallContext, Output, Place, Tool, ToolError, rename
from rienda.tools.files import PATH_ALIASES, is_binary, opened, read_whole, replace_content

_EDIT_ALIASES = {
    **dict.fromkeys(("oldText", "old_text", "old_string", "oldString", "old_str"), "old"),
    **dict.fromkeys(("newText", "new_text", "new_string", "newString", "new_str"), "new"),
    **dict.fromkeys(("replace_all", "replaceAll"), "all"),
}


class Edit(Arguments):
    old: str
    new: str
    all: bool = False


class EditArguments(Arguments):
    path: str
    edits: list[Edit]


class EditTool(Tool[EditArguments]):
    name = "edit"
    description = (
        "Replace text in a file. Each old must match the file as it is now exactly once, or set all. "
        "Edits must not overlap; if one fails, none is made."
    )
    arguments = EditArguments
    aliases = PATH_ALIASES

    def parse(self, given: dict[str, Any]) -> EditArguments:
        """Also takes `edits` as JSON text or as one object, and a single edit's fields beside `path`."""
        fields = rename(given, _EDIT_ALIASES)
        if "edits" not in fields and "old" in fields:
            fields["edits"] = {name: fields.pop(name) for name in Edit.__struct_fields__ if name in fields}
        if isinstance(edits := fields.get("edits"), str):
            edits = scrub(from_json(edits))
        if isinstance(edits, dict):
            edits = [edits]
        if isinstance(edits, list):
            fields["edits"] = [rename(edit, _EDIT_ALIASES) if isinstance(edit, dict) else edit for edit in edits]
        return super().parse(fields)

    def effects(self, args: EditArguments, place: Place) -> Sequence[Effect]:
        return [Write(place.target(args.path))]

    def change(self, args: EditArguments, current: str | None) -> tuple[str, str]:
        from rienda.tools.splice import Replacement, apply

        try:
            return current or "", apply(current or "", [Replacement(e.old, e.new, e.all) for e in args.edits])
        except ToolError:
            return "\n".join(edit.old for edit in args.edits), "\n".join(edit.new for edit in args.edits)

    async def run(self, args: EditArguments, call: CallContext) -> Output:
        from rienda.core import diffs
        from rienda.tools.splice import Replacement, apply

        async with opened(call) as (worker, path):
            shown, old = call.place.show(path), await read_whole(worker, path, call)
            if is_binary(old.data):
                raise ToolError(f"{shown} is binary or UTF-16, so it was not changed. Use bash.")
            stale = call.seen.get(path, old.signature) != old.signature
            # Bytes that are not UTF-8 make the round trip untouched.
            before = old.data.decode(errors="surrogateescape")
            try:
                after = apply(before, [Replacement(e.old, e.new, e.all) for e in args.edits], strict=stale)
            except ToolError as problem:
                changed = " It has changed since you last read it, so read it again." if stale else ""
                raise ToolError(f"Nothing was changed in {shown}.{changed} {problem}") from None
            changed = " It had changed since you last read it; the old text still matched exactly." if stale else ""
            report = [f"Edited {shown}.{changed}", scrub(diffs.show(before, after))]
            content = after.encode(errors="surrogateescape")
            return await replace_content(worker, path, old, content, report, known=not stale)
