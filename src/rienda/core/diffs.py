"""Line differences between two versions of a file, in time that grows about linearly with their size."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import AnyStr

Opcode = tuple[int, int, int, int]  # old[a:b] became new[c:d]

_MOST_COMPARED = 250_000  # pairs of items that difflib is given; its time is quadratic or worse
_LONGEST_LINE, _MARGIN = 2_000, 80
FRESH_ANCHORS = "Anchors now:"  # in the result of a hash-anchored edit, it heads the rows that follow the diff


def differences(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> Iterator[Opcode]:
    """In order. A large region is first split at the lines that occur once on each side, as in patience diff."""
    region: Opcode = _trimmed(old, new, (0, len(old), 0, len(new)))
    a, b, c, d = region
    if (b - a) * (d - c) <= _MOST_COMPARED:
        yield from _compare(old, new, region)
        return
    for old_at, new_at in [*_anchors(old, new, region), (b, d)]:
        if a < old_at or c < new_at:
            yield from _compare(old, new, _trimmed(old, new, (a, old_at, c, new_at)))
        a, c = old_at + 1, new_at + 1


def _trimmed(old: Sequence[AnyStr], new: Sequence[AnyStr], region: Opcode) -> Opcode:
    """The region without the start and the end that both sides share."""
    a, b, c, d = region
    for step in (1024, 1):
        while min(b - a, d - c) >= step and old[a : a + step] == new[c : c + step]:
            a, c = a + step, c + step
    for step in (1024, 1):
        while min(b - a, d - c) >= step and old[b - step : b] == new[d - step : d]:
            b, d = b - step, d - step
    return a, b, c, d


def _anchors(old: Sequence[AnyStr], new: Sequence[AnyStr], region: Opcode) -> list[tuple[int, int]]:
    """The most lines that occur once on each side and in the same order, as their two positions."""
    a, b, c, d = region
    in_old, in_new = Counter(old[a:b]), Counter(new[c:d])
    unique = {line: at for at, line in enumerate(old[a:b], a) if in_old[line] == 1 == in_new.get(line)}
    pairs = [(unique[line], at) for at, line in enumerate(new[c:d], c) if line in unique]
    ends: list[int] = []  # the lowest old position that ends a rising sequence of each length
    ranks = []
    for old_at, _ in pairs:
        ranks.append(rank := bisect_left(ends, old_at))
        ends[rank : rank + 1] = [old_at]
    chosen: list[tuple[int, int]] = []
    for pair, rank in zip(reversed(pairs), reversed(ranks), strict=True):
        if rank == len(ends) - 1 - len(chosen):
            chosen.append(pair)
    return chosen[::-1]


def _compare(old: Sequence[AnyStr], new: Sequence[AnyStr], region: Opcode) -> Iterator[Opcode]:
    """A region that is too large is compared line by line if both sides are as long, or else counts as replaced."""
    a, b, c, d = region
    if 1 < (b - a) * (d - c) <= _MOST_COMPARED:
        opcodes = SequenceMatcher(None, old[a:b], new[c:d]).get_opcodes()
        yield from ((a + i, a + j, c + k, c + m) for tag, i, j, k, m in opcodes if tag != "equal")
    elif b - a == d - c:
        yield from ((a + i, a + i + 1, c + i, c + i + 1) for i in range(b - a) if old[a + i] != new[c + i])
    else:
        yield region


def count_lines(before: bytes, after: bytes) -> tuple[int, int]:
    """Lines added and lines removed."""
    found = list(differences(before.splitlines(keepends=True), after.splitlines(keepends=True)))
    return sum(d - c for _, _, c, d in found), sum(b - a for a, b, _, _ in found)


def show(before: str, after: str) -> str:
    """The changed lines, each with its sign and its number as `grep -n` gives it."""
    old, new = before.split("\n"), after.split("\n")
    rows = []
    for a, b, c, d in differences(old, new):
        removed, added = old[a:b], new[c:d]
        if len(removed) == len(added) == 1 and len(removed[0]) > _LONGEST_LINE:
            start, old_end, _, new_end = _trimmed(old[a], new[c], (0, len(old[a]), 0, len(new[c])))
            removed, added = [_around(old[a], start, old_end)], [_around(new[c], start, new_end)]
        rows += [f"-{number}: {line}" for number, line in enumerate(removed, a + 1)]
        rows += [f"+{number}: {line}" for number, line in enumerate(added, c + 1)]
    return "\n".join(row.removesuffix("\r") for row in rows)


def without_anchors(result: Sequence[str]) -> list[str]:
    """The lines of an edit's result that are of use to a person."""
    return [line for line in result if not re.match(rf"({FRESH_ANCHORS}|…)$|\d+:\w{{5}}[| ]", line)]


def _around(line: str, start: int, end: int) -> str:
    """The part of a minified line where its change begins."""
    start, end = max(0, start - _MARGIN), min(end, start + _LONGEST_LINE) + _MARGIN
    return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))
