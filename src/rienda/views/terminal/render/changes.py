"""Diffs: the numbered rows of `core.diffs.show`, and unified ones."""

import re
from collections.abc import Iterator, Sequence

from rienda.views.terminal.render.page import BOLD, CYAN, DIM, GREEN, PLAIN, RED, Page, Span, Spans, clean, mix, reveal

NUMBERED = re.compile(r"([-+])(\d{1,9}):(?: |$)")
_SIGNS = {"+": GREEN, "-": RED}
_WORD = re.compile(r"\w+|\W")
_LONGEST_COMPARED = 400


def diff_lines(text: str, width: int, colour: bool) -> list[str]:
    """Every character is shown, on as many rows as it takes: a person may be approving this change."""
    page, lines = Page(width, colour), text.removesuffix("\n").split("\n") if text else []
    return list(numbered(page, lines) if NUMBERED.match(text) else unified(page, lines))


def numbered(page: Page, lines: Sequence[str], margin: Spans = (), *, wrap: bool = True) -> Iterator[str]:
    """Lines that are not rows of a diff are notes, and dim."""
    digits = max((line.find(":") - 1 for line in (*lines[:50], *lines[-50:]) if NUMBERED.match(line)), default=1)
    for at, line in enumerate(lines):
        if not (row := NUMBERED.match(line)):
            yield from page.wrap([(clean(line), DIM)], margin, margin)
            continue
        style = _SIGNS[row[1]]
        spans = _stress_change(reveal(line[row.end() :]), _counterpart(lines, at), style)
        gutter = [*margin, (f"{row[2]:>{digits}} ", DIM), (f"{row[1]} ", style)]
        if wrap:
            yield from page.wrap(spans, gutter, [*margin, (" " * (digits + 3), PLAIN)], words=False)
        else:
            yield page.line(*gutter, *spans)


def _counterpart(lines: Sequence[str], at: int) -> str:
    """The other side of a row, if one line was replaced by one line."""
    first = at - lines[at].startswith("+")
    before, old, new, after = (lines[n][:1] if 0 <= n < len(lines) else "" for n in range(first - 1, first + 3))
    if (old, new) != ("-", "+") or before == "-" or after == "+":
        return ""
    return reveal(lines[first + (first == at)].partition(": ")[2][:_LONGEST_COMPARED])


def _stress_change(text: str, other: str, style: str) -> list[Span]:
    """The words between the start and the end that both lines share are bold."""
    if not other or len(text) >= _LONGEST_COMPARED:
        return [(text, style)]
    words, others = _WORD.findall(text), _WORD.findall(other)
    start = _shared(words, others)
    end = len(words) - _shared(words[start:][::-1], others[start:][::-1])
    head, changed, tail = "".join(words[:start]), "".join(words[start:end]), "".join(words[end:])
    return [(head, style), (changed, mix(BOLD, style) if (head + tail).strip() else style), (tail, style)]


def _shared(one: list[str], other: list[str]) -> int:
    most = min(len(one), len(other))
    return next((at for at in range(most) if one[at] != other[at]), most)


def unified(page: Page, lines: Sequence[str]) -> Iterator[str]:
    in_hunk = False
    for line in lines:
        in_hunk = line.startswith("@@") or (in_hunk and line[:1] in "+- \\")
        if line.startswith("@@"):
            style = CYAN
        elif not in_hunk and line.startswith(("diff ", "index ", "--- ", "+++ ")):
            style = BOLD if line.startswith(("diff ", "+++ ")) else DIM
        else:
            style = _SIGNS.get(line[:1], PLAIN)
        yield from page.wrap(
            [(reveal(line[:1]) + reveal(line[1:].removesuffix("\r")), style)], rest=[(" ", PLAIN)], words=False
        )
