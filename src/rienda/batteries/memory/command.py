"""`/memory`: the person's own hand on the notes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from rienda import UsageError
from rienda.batteries.memory.notes import Notes, Scope
from rienda.core.text import numbered

if TYPE_CHECKING:
    from rienda import ExtensionAPI

_LATER = "New sessions will see the change."


class Command:
    def __init__(self, api: ExtensionAPI, shelves: Mapping[Scope, Notes]) -> None:
        self._api, self._shelves = api, shelves

    async def __call__(self, argument: str) -> None:
        try:
            match argument.strip().split(maxsplit=1):
                case [] | ["show" | "list"]:
                    self._api.notify("\n\n".join(map(self._listing, self._shelves.values())))
                case ["add", text]:
                    self._add(text)
                case ["edit", title]:
                    await self._edit(*self._find(title))
                case ["forget" | "delete", title]:
                    notes, name = self._find(title)
                    notes.forget(name)
                    self._api.notify(f"Forgot {notes.scope}/{name}. {_LATER}")
                case _:
                    raise ValueError(
                        "/memory shows the notes. It also takes: add [--user] TEXT, edit NAME, forget NAME"
                    )
        except ValueError as error:
            raise UsageError(str(error)) from None

    def _listing(self, notes: Notes) -> str:
        problems: list[str] = []
        kept = notes.fitting(problems.append)
        used = sum(note.tokens for note in kept)
        heading = f"{notes.scope.title()} notes, {used:,} of {notes.budget:,} tokens, in {notes.folder}"
        return "\n".join((heading, *(f"{note.title}: {note.text}" for note in kept), *problems))

    def _add(self, text: str) -> None:
        text, for_user = re.subn(r"^--user(\s+|$)|\s+--user$", "", text)
        notes = self._shelves["user" if for_user else "project"]
        stem, taken = "-".join(re.findall(r"\w+", text.lower())[:4])[:50] or "note", notes.names()
        name = next(name for name in numbered(stem) if name not in taken)
        notes.save(note := notes.draft(name, text))
        self._api.notify(f"Saved {note.title}. {_LATER}")

    async def _edit(self, notes: Notes, name: str) -> None:
        if not self._api.attended:
            raise ValueError(f"nobody is here to edit it; its file is in {notes.folder}")
        title, text = f"Edit {notes.scope}/{name}", notes.read(name).text or name
        while text := await self._api.edit(title, text) or "":
            try:
                notes.save(note := notes.draft(name, text))
            except ValueError as error:
                if await self._api.ask(f"Not saved: {error}.", ["Edit it again", "Discard it"]) != "Edit it again":
                    return
            else:
                self._api.notify(f"Saved {note.title}. {_LATER}")
                return

    def _find(self, title: str) -> tuple[Notes, str]:
        """By `scope/name`, or by a name that only one scope has."""
        scope, _, name = title.removesuffix(".md").rpartition("/")
        found = [notes for notes in self._shelves.values() if scope in ("", notes.scope) and name in notes.names()]
        if len(found) != 1:
            raise ValueError(f"say user/{name} or project/{name}" if found else f"there is no note {title!r}")
        return found[0], name
