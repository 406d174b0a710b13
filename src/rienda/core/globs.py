"""Path patterns, as in .gitignore: a bare name matches at any depth, and a folder covers what it holds."""

from __future__ import annotations

import os
import re
from functools import cache

from rienda.core.events import Value

_WILD = frozenset("*?[")


def is_under(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies in it. Both are absolute and normalised."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def display(path: str, workspace: str) -> str:
    """`path` as a person would name it: relative if it lies in the workspace."""
    return (path[len(workspace) :].lstrip("/") or ".") if is_under(path, workspace) else path


def is_wild(segment: str) -> bool:
    return not _WILD.isdisjoint(segment)


def segment_regex(segment: str) -> str:
    """A regular expression for one name. Brackets match as a class, and also as themselves (`[id].tsx`)."""

    def translate(found: re.Match[str]) -> str:
        token = found[0]
        if token[0] in "*?":
            return "[^/]*" if token[0] == "*" else "[^/]"
        if len(token) == 1:
            return re.escape(token)
        negated = token[1] in "!^"
        ranges = re.findall(r"(.)-(.)|(.)", token[1 + negated : -1])
        members = "".join(
            f"{re.escape(a)}-{re.escape(b)}" if a and a <= b else re.escape(a + b + c) for a, b, c in ranges
        )
        return f"(?:[{'^/' * negated}{members}]|{re.escape(token)})"

    return re.sub(r"\*+|\[[!^]?+[^]]+]|.", translate, segment, flags=re.DOTALL)


@cache
def _compile(segments: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("".join("(?:[^/]+/)*" if part == "**" else segment_regex(part) + "/" for part in segments))


class Glob(Value):
    """The literal path `base`, then `segments` from the first one that has a wildcard."""

    base: str
    segments: tuple[str, ...] = ()

    @classmethod
    def parse(cls, pattern: str, root: str, home: str = "~") -> Glob:
        """A relative pattern is taken from `root`, and `~/` from `home`."""
        parts = pattern.rstrip("/").split("/")
        if pattern.startswith("/"):
            root = "/"
        elif parts[0] == "~":
            root, parts = home, parts[1:]
        elif len(parts) == 1 and parts[0] not in (".", ".."):
            parts.insert(0, "**")
        while parts and parts[-1] == "**":
            parts.pop()
        literal = next((at for at, part in enumerate(parts) if is_wild(part)), len(parts))
        return cls(os.path.normpath(os.path.join(root, *parts[:literal])), tuple(filter(None, parts[literal:])))

    def matches(self, path: str) -> bool:
        if not is_under(path, self.base):
            return False
        return not self.segments or bool(_compile(self.segments).match(path[len(self.base) :].lstrip("/") + "/"))
