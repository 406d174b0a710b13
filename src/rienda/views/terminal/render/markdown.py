"""Markdown, drawn as it streams. Each line of source is drawn once, and the work on it is bounded.

A parser that builds a tree needs the whole of a block, and a block can be the whole of an answer. Here the state
between lines is a few values, so the rows depend only on the text, and never on how it was divided into deltas.
"""

import copy
import re

from rienda.views.terminal.render.highlight import highlight
from rienda.views.terminal.render.inline import inline, safe_cut
from rienda.views.terminal.render.page import BOLD, DIM, GAP, PLAIN, Page, Rows, Spacing, Spans, clean, mix
from rienda.views.terminal.render.tables import Table, starts_table

_LONGEST_PIECE = 500  # a longer line is drawn in pieces
_LONGEST_TABLE_ROW = 1_500
_TABLE_SAMPLE = 2_000  # characters from which a table's columns are measured

_FENCE = re.compile(r"( *(?:[-*+] +|\d{1,9}[.)] +)?)(`{3,}(?=[^`]*$)|~{3,}) *(\S*)")
_HEADING = re.compile(r" {0,3}#{1,6} +")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *")
_MARGIN = re.compile(r"(?P<quotes>(?: {0,3}> ?)*)(?P<indent> *)(?:(?:(?P<bullet>[-*+])|(?P<number>\d{1,9}[.)])) +)?")


class Markdown:
    """Its attributes hold only immutable values, so that a shallow copy can be drawn to its end as a preview."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._style = PLAIN
        self._pending = ""
        self._row: tuple[Spans, Spans] | None = None  # within a long line: the margin and text of its last row
        self._hanging: Spans = ()  # the margin of a line's later rows
        self._line_style = PLAIN
        self._fence = self._language = self._opener = ""
        self._fence_indent = 0
        self._held: tuple[str, ...] = ()  # lines that may be the start of a table
        self._table: Table | None = None

    def feed(self, text: str, style: str = PLAIN) -> Rows:
        self._pending += text.replace("\r", "")
        self._style = style
        while True:
            in_table = (self._held or self._table) and self._pending.startswith("|")
            longest = _LONGEST_TABLE_ROW if in_table else _LONGEST_PIECE
            if (end := self._pending.find("\n", 0, longest)) >= 0:
                line, self._pending = self._pending[:end], self._pending[end + 1 :]
                yield from self._line(clean(line))
            elif len(self._pending) >= longest:
                cut = safe_cut(self._pending[:_LONGEST_PIECE])
                piece, self._pending = self._pending[:cut], self._pending[cut:]
                yield from self._end_table()
                yield from self._text(clean(piece), whole=False)
            else:
                return

    def close(self) -> Rows:
        """Draws what is left, and makes ready for another text."""
        if self._pending or self._row:
            line, self._pending = self._pending, ""
            yield from self._line(clean(line))
        yield from self._end_table()
        self._fence = ""

    def preview(self) -> Rows:
        """The rows that are not final yet, as they would be if the text ended here."""
        return copy.copy(self).close()

    def _line(self, line: str) -> Rows:
        if self._row:
            yield from self._text(line)
        elif self._fence:
            bare = _dedent(line, self._fence_indent + 3).rstrip()
            if bare.startswith(self._fence) and not bare.strip(self._fence[0]):
                self._fence = ""
                yield self._page.line(("```", DIM))
            else:
                yield from self._text(line)
        elif "|" in line and not _FENCE.match(line):
            yield from self._table_line(line)
        else:
            yield from self._end_table()
            yield from self._block(line)

    def _block(self, line: str) -> Rows:
        if not line.strip():
            yield GAP
        elif fence := _FENCE.match(line):
            self._fence_indent, self._fence = len(fence[1]), fence[2]
            self._language, self._opener = fence[3].lower(), ""
            yield self._page.line((fence[1].lstrip() + "```" + fence[3], DIM))
        elif _RULE.fullmatch(line):
            yield self._page.line(("─" * min(self._page.width, 40), DIM))
        else:
            yield from self._text(line.rstrip())

    def _text(self, text: str, *, whole: bool = True) -> Rows:
        """Code or prose. Unless the text is `whole`, its last row stays open for the next piece."""
        margin, spans = self._row or ((), ())
        if self._fence:
            spans, self._hanging = [*spans, *self._code(text, whole)], ()
        else:
            if not self._row:
                if heading := _HEADING.match(text):
                    self._line_style, self._hanging, text = mix(self._style, BOLD), (), text[heading.end() :]
                    yield GAP
                else:
                    self._line_style, (margin, self._hanging, text) = self._style, _margins(text)
            spans = [*spans, *inline(text, self._line_style, self._page.colour)]
        margin, spans = yield from self._page.fill(spans, margin, self._hanging, words=not self._fence)
        self._row = None if whole else (margin, spans)
        if whole:
            yield self._page.paint([*margin, *spans])

    def _code(self, text: str, whole: bool) -> Spans:
        if not self._row:
            text = _dedent(text, self._fence_indent)
        if self._row or self._style or not whole or not self._page.colour:
            return [(text, self._style)]
        spans, self._opener = highlight(text, self._language, self._opener)
        return spans

    def _table_line(self, line: str) -> Rows:
        if self._table:
            yield from self._table.row(line)
            return
        if len(self._held) == 1 and not starts_table(self._held[0], line):
            yield from self._release()
        self._held += (line,)
        if sum(map(len, self._held)) > _TABLE_SAMPLE:
            yield from self._release()

    def _release(self) -> Rows:
        held, self._held = self._held, ()
        if len(held) == 1:
            yield from self._block(held[0])
        elif held:
            self._table = Table.measure(self._page, held)
            yield from self._table.head()
            for line in held[2:]:
                yield from self._table.row(line)

    def _end_table(self) -> Rows:
        yield from self._release()
        self._table = None


def _dedent(line: str, most: int) -> str:
    return line[:most].lstrip() + line[most:]


def _margins(line: str) -> tuple[Spans, Spans, str]:
    """The margin of a line's first row, that of its other rows, and its text."""
    found = _MARGIN.match(line)
    assert found, "every part of a margin is optional"
    outer = [("│ " * found["quotes"].count(">"), DIM), (found["indent"], PLAIN)]
    marker = "• " if found["bullet"] else f"{found['number']} " if found["number"] else ""
    return [*outer, (marker, DIM)], [*outer, (" " * len(marker), PLAIN)], line[found.end() :]


def markdown_lines(text: str, width: int, colour: bool) -> list[str]:
    markdown = Markdown(Page(width, colour))
    return list(Spacing().lines([*markdown.feed(text), *markdown.close()]))
