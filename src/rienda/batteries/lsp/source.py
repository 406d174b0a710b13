"""A file's text, and the way between its characters and a server's positions."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate

from rienda import ToolError
from rienda.batteries.lsp.protocol import Position, TextEdit

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]*\Z")
# Bytes that are not UTF-8, and what some servers take for the end of a line. One character stands in for each.
_AWKWARD = re.compile("[\u2028\u2029\udc80-\udcff]")


def bare_name(symbol: str) -> str:
    """`total`, of `Cart.total`, `total(n)` or `def total`. An operator stays as it is."""
    return found[1] if (found := re.fullmatch(r"[^(]*?([\w$]+)\s*(\(.*)?", symbol)) else symbol


def _as_a_word(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w$]){re.escape(text)}(?![\w$])")


class Source:
    """`text` is what a server is shown. `encoding` is the one in whose code units that server counts columns."""

    def __init__(self, data: bytes, encoding: str) -> None:
        self.data = data
        self._exact = data.removeprefix(BOM_UTF8).decode(errors="surrogateescape")
        self.text = _AWKWARD.sub("\ufffd", self._exact)
        self._codec, self._unit = ("utf-8", 1) if encoding == "utf-8" else ("utf-16-le", 2)

    @property
    def is_plain(self) -> bool:
        """Whether a server that reads the file by itself is sure to count as we do."""
        return self.text == self._exact and not self.data.startswith(BOM_UTF8)

    def line(self, index: int) -> str:
        return self._lines[index].rstrip("\r\n") if index < len(self._lines) else ""

    def column(self, position: Position) -> int:
        """In characters, from 0. A position past the end of its line means that end."""
        before = self.line(position.line).encode(self._codec)[: position.character * self._unit]
        return len(before.decode(self._codec, errors="ignore"))

    def find(self, number: int, symbol: str, occurrence: int | None) -> list[Position]:
        """Each place where `symbol` stands as a whole word on that line, or the one chosen. Of `a.b`, it is `b`.

        Without a `number`, the error says where it stands.
        """
        line, name = self.line(number - 1) if number else "", bare_name(symbol)
        if not (symbol.endswith(name) and _as_a_word(symbol).search(line)):
            symbol = name
        pattern, skipped = _as_a_word(symbol), len(symbol) - len(name)
        columns = [found.start() + skipped for found in pattern.finditer(line)]
        if not columns:
            others = [index + 1 for index, other in enumerate(self._lines) if pattern.search(other)]
            nearest = sorted(sorted(others, key=lambda other: abs(other - number))[:5])
            hint = f"It is on line {', '.join(map(str, nearest))}." if nearest else "It is nowhere in the file."
            raise ToolError(f"{symbol} is not on line {number}. {hint}" if number else f"Give line too. {hint}")
        if occurrence and occurrence > len(columns):
            raise ToolError(f"Line {number} has only {len(columns)} of {symbol}.")
        chosen = columns[occurrence - 1 : occurrence] if occurrence else columns
        return [Position(number - 1, len(line[:column].encode(self._codec)) // self._unit) for column in chosen]

    def edited(self, edits: Iterable[TextEdit]) -> bytes:
        """Every byte that no edit covers stays as it is. Raises ValueError for edits that do not fit."""
        starts = [0, *accumulate(map(len, self._lines))]
        pieces, done = [], 0
        for edit in sorted(edits, key=lambda edit: (edit.range.start, edit.range.end)):
            start, end = (
                starts[min(at.line, len(self._lines))] + self.column(at) for at in (edit.range.start, edit.range.end)
            )
            if not done <= start <= end or edit.range.start.line >= len(self._lines):
                raise ValueError("its edits overlap, or lie outside the file")
            pieces += [self._exact[done:start], edit.new_text]
            done = end
        mark = BOM_UTF8 if self.data.startswith(BOM_UTF8) else b""
        return mark + "".join((*pieces, self._exact[done:])).encode(errors="surrogateescape")

    @cached_property
    def _lines(self) -> list[str]:
        return _LINE.findall(self.text)
