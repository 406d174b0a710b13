"""`todo`: the model's list of steps, which the person sees and no compaction loses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from rienda import Arguments, Opaque, Output, Tool, ToolError, UsageError
from rienda.batteries.recorded import Record, Recorded, in_sight

if TYPE_CHECKING:
    from rienda import CallContext, ExtensionAPI

Status = Literal["pending", "in_progress", "completed"]
_MARKS: dict[Status, str] = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}
_MOST_ITEMS, _LONGEST_ITEM = 50, 200


class Item(Struct, frozen=True):
    id: int
    text: str
    status: Status = "pending"


class Batch(Arguments):
    add: tuple[str, ...] = ()
    start: tuple[int, ...] = ()
    done: tuple[int, ...] = ()
    drop: tuple[int, ...] = ()


class Todos(Record, frozen=True):
    items: tuple[Item, ...] = ()

    @property
    def unfinished(self) -> list[Item]:
        return [item for item in self.items if item.status != "completed"]

    @property
    def listing(self) -> str:
        return "\n".join(f"{_MARKS[item.status]} {item.id}. {item.text}" for item in self.items) or "No to-dos."

    @property
    def glance(self) -> str:
        if not (unfinished := self.unfinished):
            return ""
        current = next((item for item in unfinished if item.status == "in_progress"), unfinished[0])
        return f"to-do {len(self.items) - len(unfinished)}/{len(self.items)}: {current.text}"

    def after(self, batch: Batch) -> Todos:
        """All of the batch or, with a ToolError, none of it."""
        items = {item.id: item for item in self.items}
        for number, text in enumerate((" ".join(text.split()) for text in batch.add), max(items, default=0) + 1):
            if not 0 < len(text) <= _LONGEST_ITEM:
                raise ToolError(f"Nothing was changed: an item has 1 to {_LONGEST_ITEM} characters.")
            items[number] = Item(number, text)
        if unknown := [number for number in (*batch.start, *batch.done, *batch.drop) if number not in items]:
            raise ToolError(f"Nothing was changed: there is no item {unknown[0]}.\n{self.listing}")
        items |= {number: replace(items[number], status="in_progress") for number in batch.start}
        items |= {number: replace(items[number], status="completed") for number in batch.done}
        if len(kept := tuple(item for item in items.values() if item.id not in batch.drop)) > _MOST_ITEMS:
            raise ToolError(f"Nothing was changed: the list holds {_MOST_ITEMS} items at most. Drop finished ones.")
        return Todos(items=kept)


class TodoTool(Tool[Batch]):
    name = "todo"
    description = (
        "Keep a list of the steps of a long task. One call makes any number of changes: add takes texts, which are "
        "numbered on from the highest number (from 1); start, done and drop take numbers. Returns the list."
    )
    arguments = Batch
    needs_workspace = False
    read_only = True

    def __init__(self, todos: Recorded[Todos]) -> None:
        self._todos = todos

    def subject(self, args: Batch) -> str:
        numbered = (("done", args.done), ("start", args.start), ("drop", args.drop))
        changes = [f"{verb} {','.join(map(str, numbers))}" for verb, numbers in numbered if numbers]
        return " · ".join([f"{len(args.add)} new"] * bool(args.add) + changes)

    def effects(self, args: Batch, place: object) -> Sequence[Opaque]:
        return [Opaque(read_only=True, granted=True)]

    async def run(self, args: Batch, call: CallContext) -> Output:
        before = self._todos.get() or Todos()
        if (after := before.after(args)) != before:
            self._todos.set(after)
        return Output(after.listing)


def setup(api: ExtensionAPI) -> None:
    todos = Recorded(api, "todo", Todos)

    def remind() -> str | None:
        if not (now := todos.get()) or not now.unfinished or in_sight(api, now.listing):
            return None
        return f"Your to-do list:\n{now.listing}"

    def command(argument: str) -> None:
        if argument.strip() == "clear":
            todos.set(Todos())
        elif argument.strip():
            raise UsageError("/todo shows the list, and /todo clear empties it")
        api.notify((todos.get() or Todos()).listing)

    api.add_tool(TodoTool(todos), declared=False)
    api.add_command("todo", command)
    api.on("remind", remind)
    todos.follow(lambda now: api.set_status(now.glance if now else ""))
