"""Styled text, and the page that it must fit. Widths are in cells, and no cut falls inside a grapheme."""

import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from wcwidth import iter_graphemes, wcswidth

from rienda.core.text import inert, scrub

# SGR parameters. The terminal's own palette suits its own background, light or dark.
PLAIN, BOLD, DIM, ITALIC = "", "1", "2", "3"
RED, GREEN, YELLOW, BLUE, MAGENTA, CYAN = "31", "32", "33", "34", "35", "36"

Span = tuple[str, str]  # clean text and its style
Spans = Sequence[Span]
Rows = Iterator[str | None]  # painted lines, and gaps
GAP = None  # a blank line, but only between two others, and never twice
INDENT: Spans = (("  ", PLAIN),)

_DISORDERING = re.compile("[\x85\u2028-\u202e\u2066-\u2069]")  # these break a line, or reverse it
_PICTURES = {code: 0x2400 + code for code in range(32) if code != 9} | dict.fromkeys(range(0x7F, 0xA0), 0x2421)
_RAGGED = 12  # characters that a row may always give up to keep a word whole


def clean(text: str) -> str:
    """`text` as part of one line, with nothing in it that a terminal would obey."""
    text = inert(text).replace("\n", " ").expandtabs(4)
    return text if text.isascii() else _DISORDERING.sub("\ufffd", scrub(text))


def reveal(text: str) -> str:
    """Like `clean`, for what a person must judge: a control character is shown as its picture, and hides nothing."""
    return clean(text if text.isprintable() else text.translate(_PICTURES))


def mix(*styles: str) -> str:
    return ";".join(filter(None, styles))


@lru_cache(maxsize=8192)
def _grapheme_cells(grapheme: str) -> int:
    return max(wcswidth(grapheme), 0)


def cells(spans: Spans) -> int:
    text = "".join(text for text, _ in spans)
    return len(text) if text.isascii() else sum(map(_grapheme_cells, iter_graphemes(text)))


def _fitting(text: str, room: int) -> int:
    """How many characters from the start of `text` fit in `room` cells."""
    if text[: room + 1].isascii():
        return min(len(text), room)
    end = 0
    for grapheme in iter_graphemes(text[: (room + 1) * 16]):  # marks can be piled up without end
        if (room := room - _grapheme_cells(grapheme)) < 0:
            break
        end += len(grapheme)
    return end


def _slice(spans: Spans, start: int, end: int) -> list[Span]:
    kept, at = [], 0
    for text, style in spans:
        if at >= end:
            break
        if part := text[max(start - at, 0) : end - at]:
            kept.append((part, style))
        at += len(text)
    return kept


def split(spans: Spans, room: int, *, words: bool = True) -> tuple[Spans, Spans]:
    """The first row, and the rest. A word longer than a row, or a script without spaces, breaks at the edge."""
    text = "".join(text for text, _ in spans)
    if (end := _fitting(text, room)) == len(text):
        return spans, ()
    if not end:
        return [("…", DIM)], _slice(spans, 1, len(text))
    if words and (space := text.rfind(" ", 0, end + 1)) > 0:
        word = text[space + 1 : space + room + 2].partition(" ")[0]
        if end - space < _RAGGED or (word.isascii() and len(word) <= room):
            return _slice(spans, 0, space), _slice(spans, space + 1, len(text))
    return _slice(spans, 0, end), _slice(spans, end, len(text))


def shorten(spans: Spans, room: int) -> Spans:
    text = "".join(text for text, _ in spans)
    if _fitting(text, room) == len(text):
        return spans
    return [*_slice(spans, 0, _fitting(text, room - 1)), ("…", DIM)] if room > 0 else ()


@dataclass
class Page:
    """Rows are drawn lazily, each for the `width` of its moment, so a block that is under way follows a resize."""

    width: int
    colour: bool

    def paint(self, spans: Spans) -> str:
        if not self.colour:
            spans = [(text, mix(*(code for code in style.split(";") if len(code) == 1))) for text, style in spans]
        return "".join(f"\x1b[{style}m{text}\x1b[0m" if style and text else text for text, style in spans)

    def line(self, *spans: Span) -> str:
        """One row, cut short if need be."""
        return self.paint(shorten(spans, self.width))

    def wrap(self, spans: Spans, first: Spans = (), rest: Spans = (), *, words: bool = True) -> Iterator[str]:
        """All of `spans`, after the margin `first` on the first row and `rest` on the others."""
        margin, spans = yield from self.fill(spans, first, rest, words=words)
        yield self.paint([*margin, *spans])

    def fill(
        self, spans: Spans, first: Spans, rest: Spans, *, words: bool
    ) -> Generator[str, None, tuple[Spans, Spans]]:
        """Yields the full rows. Returns the margin and the text of the last, to which more may yet be added."""
        while True:
            margin = shorten(first, self.width // 2)
            row, left = split(spans, max(self.width - cells(margin), 1), words=words)
            if not left:
                return margin, row
            yield self.paint([*margin, *row])
            first, spans = rest, left


class Spacing:
    """Settles the gaps in rows that arrive a few at a time."""

    def __init__(self) -> None:
        self._begun = self._owed = False

    def lines(self, rows: Iterable[str | None]) -> Iterator[str]:
        for row in rows:
            if row is None:
                self._owed = self._begun
            else:
                yield from ("", row) if self._owed else (row,)
                self._begun, self._owed = True, False
