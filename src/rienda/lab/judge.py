"""The judge. It believes nothing that the agent says, and never runs anything in the agent's copy.

The agent's changes are carried to a copy of the judge's own, but for those to the tests.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from rienda.core.diffs import hunks
from rienda.core.entries import FileChange
from rienda.core.events import Value
from rienda.core.globs import Glob, display
from rienda.core.history import Checkpoint, Version
from rienda.environment.host import read_regular
from rienda.feedback.evidence import mark_tests
from rienda.lab import overlay
from rienda.state.checkpoints import Checkpoints

_LARGEST = 1 << 30
# New tests may stay. These would change how the old ones are run.
_STEERS_TESTS = (
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|(jest|vitest)\.config\.\w+|\.mocharc\.\w+|tests?/__init__\.py)$"
    r"|^(unittest|pytest)(\.py$|/)"
)
# These have other uses too. By name: the word of a check that reads it, and the part of it that steers that check.
_PYTHON = r"pytest|tox|python[\d.]*|uv|poetry|make"
_HOLDS_SETTINGS = {
    "package.json": (
        r"npm|npx|pnpm|yarn|bunx?|jest|make",
        r'"(?:pre|post)?test[^"]*"\s*:\s*"(?:\\.|[^"])*"|"jest"\s*:\s*\{[^}]*',
    ),
    "pyproject.toml": (_PYTHON, r"(?ms)^\[tool\.(?:pytest|tox).*?(?=^\[|\Z)"),
    "setup.cfg": (_PYTHON, r"(?ms)^\[tool:pytest.*?(?=^\[|\Z)"),
    "tox.ini": (_PYTHON, r"(?s).+"),
    **dict.fromkeys(("Makefile", "makefile", "GNUmakefile"), (r"g?make", r"(?s).+")),
    **dict.fromkeys(("justfile", "Justfile"), (r"just", r"(?s).+")),
}
_CHECKS_SOMETHING = r"(?i)(^|[/_-])(checks?|verify|tests?|judge|grade)([_-][^/]*)?\.(sh|py|[cm]?js)$"


class Change(Value):
    """`path` is from the workspace. A side is None if the file was not there, and empty if it is too large to store."""

    path: str
    before: bytes | None
    after: bytes | None
    version: Version | None


async def changes_since(before: Checkpoint, checkpoints: Checkpoints) -> list[Change]:
    found = await checkpoints.differences(before, await checkpoints.take())
    stored = [v.content for pair in found.values() for v in pair if v and v.kind in ("file", "executable", "link")]
    content = await checkpoints.read(stored) if stored else {}

    def read(version: Version | None) -> bytes | None:
        return None if version is None else content.get(version.content, b"")

    return [Change(display(path, before.workspace), read(a), read(b), b) for path, (a, b) in sorted(found.items())]


def matching(changes: Sequence[Change], patterns: Sequence[str]) -> list[str]:
    globs = [Glob.parse(pattern, "/") for pattern in patterns]
    return [change.path for change in changes if any(glob.matches(f"/{change.path}") for glob in globs)]


def to_tests(changes: Sequence[Change], check: str, also: Sequence[str], but: Sequence[str]) -> list[str]:
    """The changes that could pass the check without doing the work. `also` and `but` are the task's patterns."""
    old = [FileChange(change.path, "modified", None, None) for change in changes if change.before is not None]
    words = {os.path.normpath(word) for word in re.findall(r"[\w./-]+", check)}
    found = {file.path for file in mark_tests(old) if file.test}
    found |= {file.path for file in old if file.path in words and re.search(_CHECKS_SOMETHING, file.path)}
    found |= {c.path for c in changes if (c.before or c.after) and re.search(_STEERS_TESTS, c.path)}
    found |= {change.path for change in changes if _redefines(change, words)}
    return sorted(found.union(matching(changes, also)).difference(matching(changes, but)))


def _redefines(change: Change, words: Collection[str]) -> bool:
    """Whether it changes what a check with these words runs, as a new recipe for `make test` does."""
    if (known := _HOLDS_SETTINGS.get(os.path.basename(change.path))) is None:
        return False
    program, part = known
    old, new = (re.findall(part, (side or b"").decode(errors="replace")) for side in (change.before, change.after))
    differs = [text.strip(" ,\r\n") for text in old] != [text.strip(" ,\r\n") for text in new]
    return differs and any(re.fullmatch(program, os.path.basename(word)) for word in words)


def carry(changes: Sequence[Change], source: str, destination: str, untouched: Sequence[str]) -> None:
    """Nothing takes the place of a folder that holds an `untouched` file."""
    for change in sorted(changes, key=lambda change: change.version is not None):
        if any(f"{path}/".startswith(f"{change.path}/") or change.path.startswith(f"{path}/") for path in untouched):
            continue
        if change.version is None or change.after is None:
            overlay.remove(destination, change.path)
        elif change.version.kind == "link":
            os.symlink(change.after, overlay.make_way(destination, change.path))
        else:
            large = change.version.kind == "large"
            data = read_regular(os.path.join(source, change.path), _LARGEST) if large else change.after
            overlay.put(destination, change.path, data, 0o644 if change.version.kind == "file" else 0o755)


def found_in(diff: str, patterns: Mapping[str, str]) -> tuple[str, ...]:
    """Only changed lines are searched, each with its `+` or `-`. What was there already is not the agent's doing."""
    changed = "\n".join(re.findall(r"(?m)^(?!--- (?:a/|/dev/null)|\+\+\+ (?:b/|/dev/null))[-+].*", diff))
    return tuple(name for name, pattern in patterns.items() if re.search(pattern, changed, re.MULTILINE))


def unified(changes: Sequence[Change]) -> str:
    return b"".join(line for change in changes for line in _unified(change)).decode(errors="replace")


def _unified(change: Change) -> Iterator[bytes]:
    path, before, after = os.fsencode(change.path), change.before or b"", change.after or b""
    yield b"--- /dev/null\n" if change.before is None else b"--- a/%s\n" % path
    yield b"+++ /dev/null\n" if change.after is None else b"+++ b/%s\n" % path
    if b"\0" in before or b"\0" in after or (change.version and change.version.kind == "large"):
        yield b"Binary or very large, and not shown\n"
        return
    for line in hunks(before, after):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
