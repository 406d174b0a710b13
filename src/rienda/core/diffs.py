"""Line differences between two versions of a file, in time that follows the size of the change."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import AnyStr

Opcode = tuple[int, int, int, int]  # old[a:b] became new[c:d]

_MOST_COMPARED = 4_000_000  # pairs of lines; a larger region counts as replaced whole


def differences(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> Iterator[Opcode]:
    shortest = min(len(old), len(new))
    head = next((at for at in range(shortest) if old[at] != new[at]), shortest)
    tail = next((at for at in range(shortest - head) if old[-1 - at] != new[-1 - at]), shortest - head)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(old) == len(new) > 2_000:
        yield from ((at, at + 1, at, at + 1) for at, (a, b) in enumerate(zip(old, new, strict=True), head) if a != b)
    elif len(old) * len(new) > _MOST_COMPARED:
        yield head, head + len(old), head, head + len(new)
    else:
        for tag, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
            if tag != "equal":
                yield head + a, head + b, head + c, head + d


def count_lines(before: bytes, after: bytes) -> tuple[int, int]:
    """Lines added and lines removed."""
    found = list(differences(before.splitlines(keepends=True), after.splitlines(keepends=True)))
    return sum(d - c for _, _, c, d in found), sum(b - a for a, b, _, _ in found)


def show(before: str, after: str) -> str:
    """The changed lines, each with its sign and its number as `grep -n` gives it."""
    old, new = before.split("\n"), after.split("\n")
    rows = []
    for a, b, c, d in differences(old, new):
        rows += [f"-{number}: {line}" for number, line in enumerate(old[a:b], a + 1)]
        rows += [f"+{number}: {line}" for number, line in enumerate(new[c:d], c + 1)]
    return "\n".join(row.removesuffix("\r") for row in rows)
