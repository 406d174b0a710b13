"""`edit`: replacements in a file, all of them or none."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from rienda.core.effects import Effect, Write
from rienda.core.text import from_json, scrub
from rienda.tools.contract import READS_FILES, Args, Arguments, CallContext, Output, Place, Tool, ToolError, rename
from rienda.tools.files import PATH_ALIASES, is_binary, opened, read_whole, replace_content

_NEW_ALIASES = dict.fromkeys(("newText", "new_text", "new_string", "newString", "new_str"), "new")
_MOST_EDITS = 1_000
_EDIT_ALIASES = {
    **dict.fromkeys(("oldText", "old_text", "old_string", "oldString", "old_str"), "old"),
    **_NEW_ALIASES,
    **dict.fromkeys(("replace_all", "replaceAll"), "all"),
}


class Edit(Arguments):
    old: str
    new: str
    all: bool = False


class EditArguments(Arguments):
    path: str
    edits: list[Edit]


class Editor(Tool[Args]):
    """An `edit` tool, but for how it is told what to change. Its arguments have a `path` and a list of `edits`."""

    name = "edit"
    aliases = PATH_ALIASES
    labels = READS_FILES
    edit_aliases: Mapping[str, str] = _NEW_ALIASES

    @abstractmethod
    def edited(self, args: Args, text: str, *, stale: bool) -> str:
        """Raises ToolError. `stale`: the file has changed since the model last read it."""

    @abstractmethod
    def sketch(self, args: Args) -> tuple[str, str]:
        """Before and after, as far as the arguments alone tell."""

    def afterword(self, before: str, after: str) -> Sequence[str]:
        return ()

    def parse(self, given: dict[str, Any]) -> Args:
        """Also takes `edits` as JSON text or as one object, and a single edit's fields beside `path`."""
        fields = rename(given, {**self.aliases, **self.edit_aliases})
        if "edits" not in fields and "new" in fields:
            fields["edits"] = {name: fields.pop(name) for name in list(fields) if name != "path"}
        if isinstance(edits := fields.get("edits"), str):
            edits = scrub(from_json(edits))
        if isinstance(edits, dict):
            edits = [edits]
        if isinstance(edits, list):
            if len(edits) > _MOST_EDITS:
                raise ValueError(f"one call takes at most {_MOST_EDITS:,} edits")
            fields["edits"] = [rename(edit, self.edit_aliases) if isinstance(edit, dict) else edit for edit in edits]
        return super().parse(fields)

    def effects(self, args: Args, place: Place) -> Sequence[Effect]:
        return [Write(place.target(self.subject(args)))]

    def change(self, args: Args, current: str | None) -> tuple[str, str]:
        try:
            return current or "", self.edited(args, current or "", stale=False)
        except ToolError:
            return self.sketch(args)

    async def run(self, args: Args, call: CallContext) -> Output:
        async with opened(call) as (worker, path):
            old = await read_whole(worker, path, call)
            stale = call.seen.get(path, old.signature) != old.signature
            content, report = self._apply(args, old.data, path, call, stale=stale)
            return await replace_content(worker, path, old, content, report, known=not stale)

    def _apply(self, args: Args, data: bytes, path: str, call: CallContext, *, stale: bool) -> tuple[bytes, list[str]]:
        """The new content, and what the model is told. The texts, two more copies of the file, go before the write."""
        from rienda.core import diffs

        shown = call.place.show(path)
        if is_binary(data):
            raise ToolError(f"{shown} is binary or UTF-16, so it was not changed. Use bash.")
        # Leave to change a hidden file is not leave to read it, so the lines around the change stay unsaid.
        unread = path not in call.seen and call.place.sandbox.boundary.hides(path)
        # Bytes that are not UTF-8 make the round trip untouched.
        before = data.decode(errors="surrogateescape")
        try:
            after = self.edited(args, before, stale=stale)
        except ToolError as problem:
            changed = " It has changed since you last read it, so read it again." if stale else ""
            cause = "The edits do not fit it." if unread else problem
            raise ToolError(f"Nothing was changed in {shown}.{changed} {cause}") from None
        changed = " It had changed since you last read it; the old text still matched exactly." if stale else ""
        report = [f"Edited {shown}.{changed}", scrub(diffs.show(before, after))]
        report += () if unread else self.afterword(before, after)
        return after.encode(errors="surrogateescape"), report


class EditTool(Editor[EditArguments]):
    description = (
        "Replace text in a file. Each old must match the file as it is now exactly once, or set all. "
        "Edits must not overlap; if one fails, none is made."
    )
    arguments = EditArguments
    edit_aliases = _EDIT_ALIASES

    def edited(self, args: EditArguments, text: str, *, stale: bool) -> str:
        from rienda.tools.splice import Replacement, apply

        return apply(text, [Replacement(edit.old, edit.new, edit.all) for edit in args.edits], strict=stale)

    def sketch(self, args: EditArguments) -> tuple[str, str]:
        return "\n".join(edit.old for edit in args.edits), "\n".join(edit.new for edit in args.edits)
