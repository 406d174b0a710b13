"""Tables in CSV, also as a spreadsheet has saved them: any separator, titles above the header, rows in one cell."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import product

from rienda.apps.texts import fold
from rienda.core.events import Value

_SEPARATORS = ",;\t"
# The plain forms come first, since a plain header also reads as a wrapped one.
_FORMS = [*product(_SEPARATORS, [""]), *product(_SEPARATORS, _SEPARATORS)]


class Sheet(Value):
    """`rows` are all of the file's, and `header` is the place of one. `places` are those of the wanted columns."""

    delimiter: str
    rows: list[list[str]]
    header: int
    places: list[int]


class LacksColumns(ValueError):
    """Its text names them."""


def read_sheet(text: str, columns: Sequence[str]) -> Sheet:
    """The header is the first row that has all the `columns`, in any case and with or without accents.

    Raises LacksColumns or csv.Error.
    """
    wanted, nearest = [fold(column) for column in columns], set[str]()
    for delimiter, wrapper in _FORMS:
        for at, row in enumerate(_rows(text[:5000], delimiter, wrapper, len(wanted), strict=False)):
            names = [fold(cell).strip('"') for cell in row]
            if (present := set(wanted) & set(names)) == set(wanted):
                if not wrapper and delimiter != ";" and ";" in row[-1]:
                    break  # a column was added beside rows that sit whole in their first cell
                rows = list(_rows(text, delimiter, wrapper, len(wanted), strict=True))
                return Sheet(delimiter, rows, at, [names.index(name) for name in wanted])
            nearest = max(nearest, present, key=len)
    raise LacksColumns(", ".join(column for column in columns if fold(column) not in nearest))


def _rows(text: str, delimiter: str, wrapper: str, width: int, *, strict: bool) -> Iterator[list[str]]:
    """With a `wrapper`, the file was opened and saved with that separator, which left each row in its first cell.

    Such a header needs no quotes and may read as usual, so any row with one cell is tried in that way too.
    """
    lines = io.StringIO(text, newline="")
    for row in csv.reader(lines, delimiter=wrapper or delimiter, strict=strict and not wrapper):
        yield _unwrapped(row, delimiter, wrapper, width) if wrapper or not any(row[1:]) else row


def _unwrapped(cells: list[str], delimiter: str, wrapper: str, width: int) -> list[str]:
    for count in range(1, len(cells) + 1):  # a text with the wrapper in it was split over several cells
        row = next(csv.reader(io.StringIO(wrapper.join(cells[:count]), newline=""), delimiter=delimiter), [])
        if len(row) >= width:
            return [*row, *cells[count:]] if any(cells[count:]) else row
    return cells
