"""Rules as people write them: Markdown, with a pattern in the front matter."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from rienda.batteries.authored.shelves import Document, Shelf, shelves
from rienda.batteries.stream_rules.automaton import Pattern

if TYPE_CHECKING:
    from rienda import ExtensionAPI

_MOST_RULES, _LONGEST_TEXT = 50, 4_000
_PROJECTS_RATIONS = 10
_FIELDS = ("pattern", "scope", "name", "description")


class Rule(NamedTuple):
    """`scope` has "text", "tools", and names of tools or globs of them."""

    name: str
    path: str
    pattern: Pattern
    scope: tuple[str, ...]
    text: str

    def watches(self, tool: str) -> bool:
        """With no `tool`, whether it watches the reply's text."""
        if not tool:
            return "text" in self.scope
        return "tools" in self.scope or any(fnmatchcase(tool, name) for name in self.scope)


def load(api: ExtensionAPI) -> list[Rule]:
    """A project's need no trust. They can neither replace the user's, nor have more than a fixed ration of work."""
    assert api.project
    users, found = f"{api.project.config}/rules", shelves(api, "rules")
    own = list(_read(api, [shelf for shelf in found if shelf.folder == users]))
    others = list(_read(api, [s for s in found if s.folder != users and s.folder.endswith("/.rienda/rules")]))
    for rule in others:
        rule.pattern.share = min(1.0, _PROJECTS_RATIONS / len(others))
    return own + others


def _read(api: ExtensionAPI, found: list[Shelf]) -> Iterator[Rule]:
    def complain(path: str, cause: object) -> None:
        api.notify(f"The rule {path} is left out: {cause}.")

    files = (
        (shelf, folder, file)
        for shelf in found
        for folder in shelf.walk(complain)
        for file in folder.files
        if file.lower().endswith(".md") and not file.startswith(".") and file != "README.md"
    )
    for number, (shelf, folder, file) in enumerate(files):
        path = f"{folder.named}/{file}"
        if number == _MOST_RULES:
            complain(path, f"only {_MOST_RULES} rules are read, and none after this one")
            return
        try:
            yield _rule(file[:-3], shelf.read(path, folder.path))
        except ValueError as error:
            complain(path, error)


def _rule(name: str, document: Document) -> Rule:
    fields = document.fields
    if unknown := [key for key in fields if key not in _FIELDS]:
        raise ValueError(f"its front matter has {unknown[0]!r}, and takes only {', '.join(_FIELDS)}")
    if not fields.get("pattern"):
        raise ValueError("its front matter has no pattern")
    if not 0 < len(document.body) <= _LONGEST_TEXT:
        raise ValueError(f"it needs a text for the model, of up to {_LONGEST_TEXT:,} characters")
    scope = tuple(re.findall(r"[\w*][\w*.-]*", fields.get("scope", "")[:200])) or ("text", "tools")
    return Rule(fields.get("name") or name, document.path, Pattern(fields["pattern"]), scope, document.body)
