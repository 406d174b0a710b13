"""One folder of Markdown notes, within a budget."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

from rienda import estimate_tokens, write_private
from rienda.batteries.authored.shelves import Shelf, is_within
from rienda.core import front_matter

if TYPE_CHECKING:
    from rienda import ExtensionAPI

Scope = Literal["user", "project"]
_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in several scripts


class Note(NamedTuple):
    scope: Scope
    name: str
    text: str

    @property
    def title(self) -> str:
        return f"{self.scope}/{self.name}"

    @property
    def section(self) -> str:
        return f"### {self.title}\n{self.text}"

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.section)


class Notes:
    """Each method raises ValueError, with the cause. A scope has a budget of its own, so none can crowd out another."""

    def __init__(self, api: ExtensionAPI, scope: Scope) -> None:
        assert api.project
        self._api, self._project, self.scope = api, api.project, scope
        self.folder = os.path.join(api.project.config if scope == "user" else api.project.project_data, "memory")
        self.budget = api.project.settings.memory.tokens

    def names(self) -> list[str]:
        try:
            files = sorted(os.listdir(self.folder))
        except FileNotFoundError:
            return []
        except OSError as error:
            raise ValueError(f"{self.folder} cannot be read: {error.strerror}") from None
        return [file[:-3] for file in files if file.endswith(".md") and not file.startswith(".")]

    def read(self, name: str) -> Note:
        return Note(self.scope, name, Shelf(self.folder, self._admits).read(self._path(name)).body)

    def fitting(self, complain: Callable[[str], None]) -> list[Note]:
        """Those that a session starts with. Each of the others is named."""
        notes, room = list[Note](), self.budget
        for name in self.names():
            try:
                if (note := self.read(name)).tokens > room:
                    raise ValueError(f"the {self.scope} notes would pass {self.budget:,} tokens (memory.tokens)")
                self._require_no_secret(note)
            except ValueError as error:
                complain(f"The note {self._path(name)} is left out: {error}.")
            else:
                notes += [note] if note.text else []
                room -= note.tokens
        return notes

    def draft(self, name: str, text: str) -> Note:
        """The note as it would be saved, which is all that a person who is shown it can see."""
        if not self._admits(self.folder, os.path.realpath(self.folder)):
            raise ValueError(f"{self.folder} is a link out of rienda's own folders, where commands might write")
        if name not in self.names() and not re.fullmatch(r"\w[\w-]{0,59}", name):
            raise ValueError("a name has up to 60 letters, digits and hyphens")
        visible = "".join(
            c for c in text if c in f"\n\t{_JOINERS}" or unicodedata.category(c) not in ("Cc", "Cf", "Cs")
        )
        if not (note := Note(self.scope, name, front_matter.split(visible)[1])).text:
            raise ValueError("the note is empty")
        others = [other for other in self.fitting(lambda _: None) if other.name != name]
        if (total := sum(each.tokens for each in (note, *others))) > self.budget:
            held = "".join(f"; {other.name} has {other.tokens}" for other in others)
            raise ValueError(f"the {self.scope} notes would have {total:,} of {self.budget:,} tokens{held}")
        self._require_no_secret(note)
        return note

    def save(self, note: Note) -> None:
        try:
            write_private(self._path(note.name), f"{note.text}\n".encode())
        except OSError as error:
            raise ValueError(f"{self.folder} cannot be written: {error.strerror}") from None

    def require(self, name: str) -> None:
        if name not in (names := self.names()):
            raise ValueError(f"there is no {self.scope} note {name!r}" + f", only {', '.join(names)}" * bool(names))

    def forget(self, name: str) -> None:
        self.require(name)
        try:
            os.unlink(self._path(name))
        except OSError as error:
            raise ValueError(f"{self._path(name)} cannot be removed: {error.strerror}") from None

    def _path(self, name: str) -> str:
        return os.path.join(self.folder, f"{name}.md")

    def _admits(self, _named: str, path: str) -> bool:
        """A note that commands could write would carry one repository's words into every other's prompt."""
        return any(is_within(path, folder) for folder in (self._project.config, self._project.data))

    def _require_no_secret(self, note: Note) -> None:
        if self._api.holds_secret(note.section):
            raise ValueError("it seems to hold a secret, and no note may; say where the secret is kept instead")
