"""Path patterns, as in .gitignore: a bare name matches at any depth, and a folder covers what it holds."""

from __future__ import annotations

import os
import re
from functools import cache

from rienda.core.errors import UsageError
from rienda.core.events import Value

_WILD = frozenset("*?[")
_LONGEST = 4096
# What people write from habit, and would match nothing.
_MISTAKES = {
    r"^\s*$": "it is empty",
    r"^!": "a pattern cannot be negated",
    r"^['\"]": "leave out the quotes",
    r"\{[^{},]*,": "write one pattern for each choice in the braces",
    r"\\": "separate folders with /",
    r"^\$(\{|HOME|PWD)|^~\w+/": "start it with ~/ or /, or make it relative to the workspace",
    r"\x00": "it holds a NUL character",
}


def is_under(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies in it. Both are absolute and normalised."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def display(path: str, workspace: str) -> str:
    """`path` as a person would name it: relative if it lies in the workspace."""
    return (path[len(workspace) :].lstrip("/") or ".") if is_under(path, workspace) else path


def is_wild(segment: str) -> bool:
    return not _WILD.isdisjoint(segment)


def require_usable(pattern: str) -> None:
    """For the patterns of settings, where one that never matches would protect nothing, in silence."""
    if len(pattern) > _LONGEST:
        raise UsageError(f"a path pattern is longer than {_LONGEST:,} characters")
    for mistake, advice in _MISTAKES.items():
        if re.search(mistake, pattern):
            raise UsageError(f"the pattern {pattern!r} would match nothing: {advice}")


def moved(pattern: str, folder: str) -> str:
    """What `pattern` covers when it is taken from `folder`."""
    if pattern.partition("/")[0] in ("", "~"):
        return pattern
    return f"{folder}/**/{pattern}" if _is_bare(pattern) else f"{folder}/{pattern}"


def _is_bare(pattern: str) -> bool:
    name = pattern.rstrip("/")
    return "/" not in name and name not in (".", "..")


def segment_regex(segment: str) -> str:
    """A regular expression for one name. Brackets match as a class, and also as themselves (`[id].tsx`)."""
    pieces = [""]  # what lies between the stars
    for token in re.findall(r"\*+|\[[!^]?+[^]]++]|.", segment, flags=re.DOTALL):
        if token[0] == "*":
            pieces.append("")
        else:
            pieces[-1] += "[^/]" if token == "?" else re.escape(token) if len(token) == 1 else _class_regex(token)
    # The first place where a piece fits is as good as any, so the search never goes back over one.
    middle = "".join(f"(?>[^/]*?{piece})" for piece in pieces[1:-1])
    return pieces[0] + (f"{middle}[^/]*{pieces[-1]}" if len(pieces) > 1 else "")


def _class_regex(token: str) -> str:
    negated = token[1] in "!^"
    ranges = re.findall(r"(.)-(.)|(.)", token[1 + negated : -1], flags=re.DOTALL)
    members = "".join(f"{re.escape(a)}-{re.escape(b)}" if a and a <= b else re.escape(a + b + c) for a, b, c in ranges)
    return f"(?:(?!/)[{'^' * negated}{members}]|{re.escape(token)})"


@cache
def _compile(segments: tuple[str, ...]) -> re.Pattern[str]:
    pieces = [""]  # what lies between the double stars
    for segment in segments:
        if segment == "**":
            pieces.append("")
        else:
            pieces[-1] += segment_regex(segment) + "/"
    return re.compile(pieces[0] + "".join(f"(?>(?:[^/]++/)*?{piece})" for piece in pieces[1:]))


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
        elif _is_bare(pattern):
            parts.insert(0, "**")
        while parts and parts[-1] == "**":
            parts.pop()
        literal = next((at for at, part in enumerate(parts) if is_wild(part)), len(parts))
        segments = tuple(part for part in parts[literal:] if part not in ("", "."))
        return cls(os.path.normpath(os.path.join(root, *parts[:literal])), segments)

    def matches(self, path: str) -> bool:
        if not is_under(path, self.base):
            return False
        return not self.segments or bool(_compile(self.segments).match(path[len(self.base) :].lstrip("/") + "/"))
