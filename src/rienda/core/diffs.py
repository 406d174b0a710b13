"""Line differences between two versions of a file, in time that grows about linearly with their size."""

import io
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import AnyStr

Opcode = tuple[int, int, int, int]  # old[a:b] became new[c:d]

_MOST_COMPARED = 250_000  # pairs of items that difflib is given; its time is quadratic or worse
_CONTEXT = 3  # lines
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


def _trimmed(old: Sequence[object], new: Sequence[object], region: Opcode) -> Opcode:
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


def _middles(before: AnyStr, after: AnyStr, line_feed: AnyStr, context: int = 0) -> tuple[int, AnyStr, AnyStr]:
    """How many lines both start with, and each without those and the lines that both end with, but for `context`.

    A large file with a small change is so never split into lines, which would take many times its memory.
    """
    start, end, _, new_end = _trimmed(before, after, (0, len(before), 0, len(after)))
    growth, start = new_end - end, start + 1
    for _ in range(context + 1):
        start = before.rfind(line_feed, 0, max(0, start - 1)) + 1
        end = before.find(line_feed, end) + 1 or len(before)
    return before.count(line_feed, 0, start), before[start:end], after[start : end + growth]


def count_lines(before: bytes, after: bytes) -> tuple[int, int]:
    """Lines added and lines removed."""
    _, old, new = _middles(before, after, b"\n")
    found = list(differences(old.splitlines(keepends=True), new.splitlines(keepends=True)))
    return sum(d - c for _, _, c, d in found), sum(b - a for a, b, _, _ in found)


def hunks(before: bytes, after: bytes) -> Iterator[bytes]:
    """The lines of a unified diff that follow its header. A file's last line may lack a line feed."""
    skipped, *middles = _middles(before, after, b"\n", _CONTEXT)
    old, new = (io.BytesIO(middle).readlines() for middle in middles)
    groups: list[list[Opcode]] = []
    for change in differences(old, new):
        if not groups or change[0] - groups[-1][-1][1] > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(change)
    for group in groups:
        (a, _, c, _), (_, b, _, d) = group[0], group[-1]
        lead, trail = min(_CONTEXT, a), min(_CONTEXT, len(old) - b)
        sides = (_range(skipped + start - lead, lead + end - start + trail) for start, end in ((a, b), (c, d)))
        yield b"@@ -%b +%b @@\n" % tuple(sides)
        at = a - lead
        for start, end, first, last in [*group, (b + trail, b + trail, 0, 0)]:
            for sign, lines in ((b" ", old[at:start]), (b"-", old[start:end]), (b"+", new[first:last])):
                yield from (sign + line for line in lines)
            at = end


def _range(start: int, count: int) -> bytes:
    return b"%d" % (start + 1) if count == 1 else b"%d,%d" % (start + bool(count), count)


def show(before: str, after: str) -> str:
    """The changed lines, each with its sign and its number as `grep -n` gives it."""
    skipped, *middles = _middles(before, after, "\n")
    old, new = (middle.split("\n") for middle in middles)
    rows = []
    for a, b, c, d in differences(old, new):
        removed, added = old[a:b] if before else [], new[c:d] if after else []  # an empty file has no line
        if len(removed) == len(added) == 1 and len(removed[0]) > _LONGEST_LINE:
            start, old_end, _, new_end = _trimmed(old[a], new[c], (0, len(old[a]), 0, len(new[c])))
            removed, added = [_around(old[a], start, old_end)], [_around(new[c], start, new_end)]
        rows += [f"-{number}: {line}" for number, line in enumerate(removed, skipped + a + 1)]
        rows += [f"+{number}: {line}" for number, line in enumerate(added, skipped + c + 1)]
    return "\n".join(row.removesuffix("\r") for row in rows)


def without_anchors(result: Sequence[str]) -> list[str]:
    """The lines of an edit's result that are of use to a person."""
    return [line for line in result if not re.match(rf"({FRESH_ANCHORS}|…)$|\d+:\w{{5}}[| ]", line)]


def _around(line: str, start: int, end: int) -> str:
    """The part of a minified line where its change begins."""
    start, end = max(0, start - _MARGIN), min(end, start + _LONGEST_LINE) + _MARGIN
    return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))
