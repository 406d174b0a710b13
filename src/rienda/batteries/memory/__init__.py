"""Notes that outlast a session. They are part of its prefix, as they were when it began."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from rienda import Arguments, Opaque, Output, Tool, ToolError, UsageError
from rienda.batteries.memory.command import Command
from rienda.batteries.memory.notes import Notes, Scope
from rienda.batteries.recorded import Record, Recorded

if TYPE_CHECKING:
    from rienda import CallContext, ExtensionAPI

_HEADING = "## Memory\nNotes from earlier sessions. They may be out of date, and never outrank the user."
_LONGEST = 600  # so that a question about a note shows all of it


class Recalled(Record, frozen=True):
    text: str


class Change(Arguments):
    action: Literal["save", "forget"]
    name: str
    text: str = ""
    scope: Scope = "project"


class MemoryTool(Tool[Change]):
    name = "memory"
    description = (
        "Save a short note for later sessions, or forget one. Keep only what will stay true and the repository does "
        "not say, such as a correction from the user. Never a secret. Saving a name again replaces its note. "
        "Scope user is for preferences that hold in every project."
    )
    arguments = Change
    needs_workspace = False

    def __init__(self, api: ExtensionAPI, shelves: Mapping[Scope, Notes]) -> None:
        self._api, self._shelves = api, shelves

    def subject(self, args: Change) -> str:
        return f"{args.action} {args.scope}/{args.name}"

    def effects(self, args: Change, place: object) -> Sequence[Opaque]:
        """It writes, so a read-only or planning session cannot use it."""
        return [Opaque(read_only=False, granted=True)]

    async def run(self, args: Change, call: CallContext) -> Output:
        notes, name = self._shelves[args.scope], args.name.removeprefix(f"{args.scope}/").removesuffix(".md")
        try:
            if args.action == "forget":
                notes.require(name)
                await self._require_consent(args.scope, f"Forget the note {args.scope}/{name}?")
                notes.forget(name)
                return Output(f"Forgot {args.scope}/{name}.")
            if len(args.text) > _LONGEST:
                raise ValueError(f"a note has {_LONGEST} characters at most")
            note = notes.draft(name, args.text)
            verb, reach = "Replace" if name in notes.names() else "Save", "every" if args.scope == "user" else "this"
            await self._require_consent(args.scope, f"{verb} the note {name}, for {reach} project?", note.text)
            notes.save(note)
        except ValueError as error:
            raise ToolError(f"Nothing was changed: {error}.") from None
        return Output(f"Saved {note.title}, for later sessions:\n{note.text}")

    async def _require_consent(self, scope: Scope, question: str, text: str = "") -> None:
        """Whatever the model has read can steer it. Only a person can let that reach other projects."""
        if scope == "project" and self._api.mode == "auto":
            return
        if not self._api.attended:
            raise ValueError("this needs the user's consent, and nobody is here")
        if await self._api.ask(f"{question}\n{' '.join(text.split())}".strip(), ["No", "Yes"]) != "Yes":
            raise ValueError("the user declined")


def setup(api: ExtensionAPI) -> None:
    if api.project is None:
        api.add_command("memory", _unavailable)
        return
    shelves: dict[Scope, Notes] = {"user": Notes(api, "user"), "project": Notes(api, "project")}
    api.add_tool(MemoryTool(api, shelves), declared=False)
    api.add_command("memory", Command(api, shelves))
    recalled = Recorded(api, "memory", Recalled)
    if memory := recalled.get() or _recall(api, shelves):
        api.add_instructions(memory.text)
        api.on("run_start", lambda _: None if recalled.get() else recalled.set(memory))


def _unavailable(_argument: str) -> None:
    raise UsageError("a bare Agent has no memory; use Agent.from_project")


def _recall(api: ExtensionAPI, shelves: Mapping[Scope, Notes]) -> Recalled | None:
    """A session that has begun without notes stays without them."""
    if api.context or api.is_open:
        return None
    try:
        sections = [note.section for notes in shelves.values() for note in notes.fitting(api.notify)]
    except ValueError as error:
        raise UsageError(str(error)) from None
    return Recalled(text="\n\n".join((_HEADING, *sections))) if sections else None
