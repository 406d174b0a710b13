"""`catalogo.csv`, also as a spreadsheet has saved it. Columns, rows and titles that people added are kept."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterable

from rienda.apps.library.cards import relative_path, split_topics
from rienda.apps.library.words import Damaged, Words
from rienda.apps.sheets import LacksColumns, read_sheet
from rienda.apps.texts import fold
from rienda.core.events import Value

COLUMNS = ("id", "titulo", "tipo", "fecha", "fuente", "temas", "ficha", "original", "estado")
_SET_ASIDE = ("pendiente", "retirad", "rechazad", "bloquead", "duplicad", "pending", "withdrawn", "refused")
# A spreadsheet may split a row at the other separator, quoted or not, so a cell can also begin after one.
_FORMULA = re.compile(r"(?:^|(?<=[;,]))(?=['\"]*[=+\-@])")
_GUARD = re.compile(r"(?:^|(?<=[;,]))'(?=['\"]*[=+\-@])")


class Entry(Value, kw_only=True):
    """A row that stands for a processed transcript. `card` and `original` are paths from the library's folder."""

    id: str
    title: str
    type: str
    date: str
    source: str
    topics: tuple[str, ...]
    card: str
    original: str


class Catalogue:
    def __init__(self, text: str, newline: str = "\n") -> None:
        """Raises Damaged."""
        self._newline = newline
        text = text if text.strip() else ",".join(COLUMNS)
        try:
            sheet = read_sheet(text, COLUMNS)
        except LacksColumns as lacking:
            es = f"A la cabecera de catalogo.csv le faltan estas columnas: {lacking}."
            raise Damaged(Words(es, f"The header of catalogo.csv lacks these columns: {lacking}.")) from None
        except csv.Error as error:
            es = f"catalogo.csv no se puede leer: tiene unas comillas sin cerrar o mal puestas ({error})."
            raise Damaged(Words(es, f"catalogo.csv cannot be read: a quote is open or misplaced ({error}).")) from None
        self._top, self._rows = sheet.rows[: sheet.header + 1], sheet.rows[sheet.header + 1 :]
        self._delimiter, self._places, self._width = sheet.delimiter, sheet.places, len(self._top[-1])

    def entries(self) -> list[Entry]:
        return [entry for row in self._rows if (entry := self._entry(row))]

    def having(self, column: str, test: Callable[[str], object]) -> list[Entry]:
        """The entries whose cell in that column passes `test`. The other rows cost next to nothing."""
        place = self._places[COLUMNS.index(column)]
        rows = (row for row in self._rows if place < len(row) and test(_unguarded(row[place])))
        return [entry for row in rows if (entry := self._entry(row))]

    def put(self, entry: Entry) -> Entry:
        """Adds the row, or rewrites our nine cells of the one with that id. Returns it as it reads back."""
        return self._fill(next(iter(self._rows_of(entry.id)), None), entry)

    def put_all(self, entries: Iterable[Entry]) -> None:
        """With one pass over the rows, where `put` makes one for each. The ids must differ."""
        rows = {entry.id: row for row in reversed(self._rows) if (entry := self._entry(row))}
        for entry in entries:
            self._fill(rows.get(entry.id), entry)

    def _fill(self, row: list[str] | None, entry: Entry) -> Entry:
        if row is None:
            self._rows.append(row := [])
        row += [""] * (self._width - len(row))
        cells = (entry.id, entry.title, entry.type, entry.date, entry.source, "|".join(entry.topics))
        for place, cell in zip(self._places, (*cells, entry.card, entry.original, "procesada"), strict=True):
            row[place] = _FORMULA.sub("'", cell)
        return self._entry(row) or entry

    def drop(self, id: str) -> list[list[str]]:
        """Returns the header and the rows that it took out."""
        gone = self._rows_of(id)
        self._rows = [row for row in self._rows if row not in gone]
        return [self._top[-1], *gone]

    def encode(self, rows: list[list[str]] | None = None) -> bytes:
        """With a byte-order mark, without which Excel misreads accents."""
        for row in self._rows:  # a spreadsheet may have dropped a title's guard on saving
            if len(row) > (place := self._places[1]) and row[place].startswith(("=", "+", "-", "@")):
                row[place] = f"'{row[place]}"
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self._delimiter, lineterminator=self._newline)
        writer.writerows(rows or [*self._top, *self._rows])
        return text.getvalue().encode("utf-8-sig")

    def __contains__(self, id: str) -> bool:
        return bool(self._rows_of(id))

    def _rows_of(self, id: str) -> list[list[str]]:
        start = re.split("[;,]", id)[0]  # a guard may stand after either
        rows = (row for row in self._rows if start in "".join(row))
        return [row for row in rows if (entry := self._entry(row)) and entry.id == id]

    def _entry(self, row: list[str]) -> Entry | None:
        cells = [_unguarded(row[place]) if place < len(row) else "" for place in self._places]
        id, title, type, date, source, topics, card, original, status = cells
        card, original, status = relative_path(card), relative_path(original), fold(status)
        has_files = "/" in card or "/" in original
        if status.startswith(_SET_ASIDE) or not (has_files or status.startswith(("procesad", "processed"))):
            return None
        if len(parts := card.split("/")) == 3 and parts[0] == "fichas":
            id = parts[1]  # a spreadsheet turns an id such as 007 or 2025-03-04 into a number or a date
        return Entry(
            id=id,
            title=" ".join(title.split()),
            type=type,
            date=date,
            source=source,
            topics=split_topics(topics),
            card=card,
            original=original,
        )


def _unguarded(cell: str) -> str:
    return _GUARD.sub("", cell.strip()) if "'" in cell else cell.strip()
