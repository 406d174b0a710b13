"""What `git status --porcelain=v2 --branch --no-renames` says, and how it is put to a person."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rienda import ToolError

_KINDS = {"A": "new", "?": "new", "M": "modified", "D": "deleted", "T": "new type", "U": "conflict"}
_TRACKED = re.compile(r"1 (.)(.) \S{4} \d+ (\d+) \d+ \w+ (\w+) (.+)")
_CONFLICT = re.compile(r"u (?:\S+ ){9}(.+)")


@dataclass(frozen=True)
class Change:
    """`path` is from the top of the repository. `content` is the mode and the object of what is staged."""

    path: str
    letter: str
    content: str = ""

    @property
    def kind(self) -> str:
        return _KINDS.get(self.letter, "changed")

    @property
    def name(self) -> str:
        """On one line, with all that a terminal would not show spelt out."""
        return self.path if self.path.isprintable() and self.path == self.path.strip() else repr(self.path)


@dataclass(frozen=True)
class Status:
    branch: str
    head: str | None  # None before the first commit
    staged: tuple[Change, ...]
    unstaged: tuple[Change, ...]

    @classmethod
    def parse(cls, printed: str) -> "Status":
        """Git's warnings come in the same stream, and are passed over."""
        if re.search(r"(?m)^\[(Lines \d|[\d,]+ bytes were not kept)", printed):
            raise ToolError("there are too many changed files to list. Ignore some in .gitignore, or use git itself")
        staged, unstaged = list[Change](), list[Change]()
        for line in printed.split("\n"):
            if found := _TRACKED.fullmatch(line):
                path = unquoted(found[5])
                staged += [Change(path, found[1], f"{found[3]} {found[4]}")] * (found[1] != ".")
                unstaged += [Change(path, found[2])] * (found[2] != ".")
            elif found := _CONFLICT.fullmatch(line):
                unstaged.append(Change(unquoted(found[1]), "U"))
            elif line.startswith("? "):
                unstaged.append(Change(unquoted(line[2:]), "?"))
        facts = dict(re.findall(r"(?m)^# branch\.(\w+) (.*)", printed))
        return cls(facts["head"], None if facts["oid"] == "(initial)" else facts["oid"], tuple(staged), tuple(unstaged))

    def would_commit_as(self, other: "Status") -> bool:
        return (self.branch, self.head, self.staged) == (other.branch, other.head, other.staged)

    def __str__(self) -> str:
        sections = [*listing("Staged", self.staged), *listing("Not staged", self.unstaged)]
        return "\n".join([f"On {self.branch}", *(sections or ["Nothing has changed."])])


def listing(title: str, changes: Sequence[Change]) -> Iterator[str]:
    if changes:
        yield f"{title}:"
        yield from (f"  {change.kind:<8}  {change.name}" for change in changes)


def unquoted(name: str) -> str:
    """Git writes an unusual name as a string of C."""
    return os.fsdecode(codecs.escape_decode(name[1:-1].encode())[0]) if name.startswith('"') else name
