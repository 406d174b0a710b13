"""Markdown tables: aligned columns under one rule. Where the columns cannot fit, each row becomes a short list."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rienda.views.terminal.render.inline import inline
from rienda.views.terminal.render.page import BOLD, DIM, GAP, INDENT, PLAIN, Page, Rows, Span, Spans, cells, split

# Models write `str | None` in a cell without escaping the bar.
_FIELD = re.compile(r"((?:\\.|`[^`\s|][^`]*(?<!\s)`|[^|])*+)(?:\||$)")
_BREAK = re.compile(r"(`[^`]*`)| *<br ?/?> *")
_DASHES = re.compile(r":?-+:?")
_GUTTER = 2
_NARROWEST = 8


def _fields(line: str) -> list[str]:
    fields = _FIELD.findall(line.strip().removeprefix("|"))[:-1]  # the last match is the empty one at the end
    return [_BREAK.sub(lambda found: found[1] or " ", field).strip().replace("\\|", "|") for field in fields]


def starts_table(head: str, rule: str) -> bool:
    fields = _fields(rule)
    return 0 < len(fields) == len(_fields(head)) and all(map(_DASHES.fullmatch, fields))


@dataclass(frozen=True)
class Table:
    """The first rows settle the columns, so that the rest of a long table can be drawn as it comes."""

    page: Page
    heads: Sequence[Spans]
    rules: Sequence[str]
    wanted: Sequence[int]

    @classmethod
    def measure(cls, page: Page, lines: Sequence[str]) -> "Table":
        head, rule, *body = map(_fields, lines)
        heads = [inline(field, BOLD, page.colour) for field in head]
        wanted = [max(cells(spans), 1) for spans in heads]
        for fields in body:
            for column, field in enumerate(fields[: len(wanted)]):
                wanted[column] = max(wanted[column], cells(inline(field, PLAIN, page.colour)))
        return cls(page, heads, rule, wanted)

    def head(self) -> Rows:
        if widths := self._widths():
            yield from self._columns(self.heads, widths)
            yield self.page.line(((" " * _GUTTER).join("─" * width for width in widths), DIM))

    def row(self, line: str) -> Rows:
        fields, last = _fields(line), len(self.heads) - 1
        fields[last:] = [" | ".join(fields[last:])]  # a bar inside code is seldom escaped, and no text is to be lost
        values = [inline(field, PLAIN, self.page.colour) for field in fields]
        if widths := self._widths():
            yield from self._columns(values, widths)
            return
        for head, value in zip(self.heads, values, strict=False):
            yield from self.page.wrap([*head, (": ", DIM), *value], rest=INDENT)
        yield GAP

    def _widths(self) -> list[int]:
        """Narrow columns get what they want, and wide ones share the rest. Empty if that leaves them too little."""
        widths, room = list(self.wanted), self.page.width - _GUTTER * (len(self.wanted) - 1)
        for done, column in enumerate(sorted(range(len(widths)), key=widths.__getitem__)):
            widths[column] = min(widths[column], room // (len(widths) - done))
            if widths[column] < min(self.wanted[column], _NARROWEST):
                return []
            room -= widths[column]
        return widths

    def _columns(self, values: Sequence[Spans], widths: Sequence[int]) -> Rows:
        # The last column, if it is aligned left, may use whatever room the page has.
        if not self.rules[-1].endswith(":"):
            widths = [*widths[:-1], self.page.width - sum(widths[:-1]) - _GUTTER * (len(widths) - 1)]
        while any(values):
            spans: list[Span] = []
            rests, blanks = [], 0
            for value, width, rule in zip_longest(values, widths, self.rules):
                row, rest = split(value or (), width)
                spare = width - cells(row)
                before = 0 if not rule.endswith(":") else spare // 2 if rule.startswith(":") else spare
                if spare < width:
                    spans += [(" " * (blanks + before), PLAIN), *row]
                    blanks = spare - before + _GUTTER
                else:
                    blanks += width + _GUTTER
                rests.append(rest)
            yield self.page.line(*spans)
            values = rests
