"""Dates as people write them in Spanish and English. Nothing is completed or guessed."""

import contextlib
import re
from datetime import date

from rienda.apps.texts import fold

_MONTH_NAMES = (
    "enero january, febrero february, marzo march, abril april, mayo may, junio june, julio july, agosto august, "
    "septiembre setiembre september, octubre october, noviembre november, diciembre december"
)
_MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES.split(","), 1)
    for name in names.split()
    for length in (3, 4, None)
}
_MONTH = f"(?P<month>{'|'.join(sorted(_MONTHS, key=len, reverse=True))})"
_DAY = r"(?P<day>\d{1,2})(?:\.?(?:o|°|ro|st|nd|rd|th))?"
_GAP = r"(?:[\s.,/-]|\b(?:del?|of|the)\b)+"
_FORMS = (
    r"(?P<year>\d{4}) ?[-/.] ?(?P<month>\d{1,2}) ?[-/.] ?(?P<day>\d{1,2})",
    r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    rf"{_DAY}{_GAP}{_MONTH}{_GAP}(?P<year>\d{{4}}|(?<=[-/])\d\d)",
    rf"\b{_MONTH}{_GAP}{_DAY}{_GAP}(?P<year>\d{{4}})",
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
    r"(?<!\d[-/.])(?P<day>\d{1,2}) ?[-/.] ?(?P<month>\d{1,2}) ?[-/.] ?(?P<year>\d{4}|\d\d)",
    r"(?<!\d[-/.])(?P<month>\d{1,2}) ?[-/.] ?(?P<day>\d{1,2}) ?[-/.] ?(?P<year>\d{4}|\d\d)",
)
_FILLER = re.compile("[a-z]{1,3}|[a-z]+day|lunes|martes|miercoles|jueves|viernes|sabado|domingo")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")


def readings(text: str) -> list[str]:
    """Each day that `text` may mean, as YYYY-MM-DD: none for `marzo de 2025`, two for `03/04/2025`, day first."""
    found: dict[str, None] = {}
    folded = fold(text[:200]).replace("\u2013", "-").replace("\u2010", "-")
    for form in _FORMS[:1] if _ISO.fullmatch(folded) else _FORMS:
        for match in re.finditer(rf"(?<![\d:]){form}(?![\d:])", folded, re.ASCII):
            year, month = int(match["year"]), _MONTHS.get(match["month"]) or int(match["month"])
            if len(match["year"]) == 2:
                year += 2000 if year <= date.today().year % 100 + 1 else 1900
            with contextlib.suppress(ValueError):
                if 1800 <= year < 2200:
                    found[date(year, month, int(match["day"])).isoformat()] = None
    return list(found)


def is_only_a_date(text: str) -> bool:
    """Whether it has no words but those of a date and a time."""
    return all(word in _MONTHS or _FILLER.fullmatch(word) for word in re.findall("[a-z]+", fold(text))) and bool(
        readings(text)
    )


def spelled(day: str, language: str) -> str:
    """`3 de abril de 2025` or `3 April 2025`, which reads only one way."""
    when = date.fromisoformat(day)
    names = _MONTH_NAMES.split(",")[when.month - 1].split()
    if language == "en":
        return f"{when.day} {names[-1].title()} {when.year}"
    return f"{when.day} de {names[0]} de {when.year}"
