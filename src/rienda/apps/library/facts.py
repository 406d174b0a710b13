"""A transcript's title, type, date and address: from its file or from the person, and never from a model."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from rienda.apps.library.cards import FIELD
from rienda.apps.library.dates import is_only_a_date, readings
from rienda.apps.library.reading import Transcript
from rienda.apps.library.reading.prose import MEET_TITLE
from rienda.apps.library.sources import read_url, source_key
from rienda.apps.library.words import Words, flat
from rienda.apps.texts import fold
from rienda.core import front_matter
from rienda.core.events import Value

Field = Literal["title", "type", "date", "url"]
NAMES: dict[Field, Words] = {
    "title": Words("el título", "the title"),
    "type": Words("el tipo", "the type"),
    "date": Words("la fecha", "the date"),
    "url": Words("la URL de la fuente", "the source's URL"),
}
_TYPE_WORDS = {
    "entrevista": "entrevista interview",
    "vídeo": "video",
    "pódcast": "podcast",
    "reunión": "reunion meeting",
}
TYPES = tuple(_TYPE_WORDS)
_ENGLISH_TYPES = ("interview", "video", "podcast", "meeting")
# The labels of a field, in groups. The first that a file has decides. A clipper's `created` is not the source's date.
_LABELS: dict[Field, tuple[str, ...]] = {
    "title": ("titulo|title", "titulo del? .*|(?:video|episode|meeting) title", "#"),
    "type": ("tipo|type", "tipo de .*|formato|kind|format"),
    "date": (
        "fecha|date",
        "fecha de (?:la )?publicacion|publicad[oa](?: el)?|published(?: at| on)?|(?:publish|publication|upload) date",
        "fecha de(?:l| la)? (?:grabacion|emision|reunion|entrevista|episodio|video)",
        "grabad[oa](?: el)?|recorded(?: on)?",
        "=",
    ),
    "url": (
        "fuente|source|url de la fuente|source url|url",
        "enlace|link|(?:url|enlace) (?:del?|al) .*|(?:video|webpage|episode) url",
        "@",
    ),
}
_ANY_LABEL = re.compile("|".join(group for groups in _LABELS.values() for group in groups))
_NO_TITLE = re.compile(r"\W*(?:transcript|transcripci[oó]n|attendees|asistentes)\W*", re.IGNORECASE)
_LONGEST_TITLE = 300


class Facts(Value):
    """An empty text is a fact that is not known."""

    title: str = ""
    type: str = ""
    date: str = ""
    url: str = ""

    def over(self, other: "Facts") -> "Facts":
        return Facts(*(getattr(self, field) or getattr(other, field) for field in NAMES))


class Gap(Value):
    """A fact that only the person can give. `options` are the possible answers, if they are few."""

    field: Field
    reason: Words
    options: tuple[str, ...] = ()


def read_type(text: str) -> str | None:
    words = set(re.findall(r"[a-z]+", fold(text)))
    found = [name for name, spellings in _TYPE_WORDS.items() if words & set(spellings.split())]
    return found[0] if len(found) == 1 else None


def type_name(type: str) -> Words:
    return Words(type, dict(zip(TYPES, _ENGLISH_TYPES, strict=True)).get(type, type))


def settle(transcript: Transcript, given: Facts) -> tuple[Facts, tuple[Gap, ...]]:
    """What is known and what is not, from the lines that head a file and what the person said, which wins."""
    stated, known, gaps = list(_stated(transcript.header, transcript.format == "docx")), {}, []
    for field, groups in _LABELS.items():
        said = [flat(getattr(given, field))]
        found = ([value for label, value in stated if re.fullmatch(group, label)] for group in groups)
        candidates = [said] if said[0] else list(filter(None, found))
        values = next(filter(None, (_meanings(field, texts) for texts in candidates)), [])
        if len(values) == 1:
            known[field] = values[0]
        else:
            gaps.append(_gap(field, " / ".join(candidates[0]) if candidates else "", values))
    return Facts(**known), tuple(gaps)


def _stated(header: Sequence[str], unlabelled: bool) -> Iterator[tuple[str, str]]:
    """Each label with its value. Teams, which labels nothing, puts the title first."""
    try:
        fields, rest = front_matter.split("\n".join(header) + "\n")
    except ValueError:
        fields, rest = {}, "\n".join(header)
    lines = [line for line in rest.split("\n") if line.strip()]
    pairs = [*fields.items(), *(pair for line in lines for pair in _of_meet(line) or [_labelled(line)])]
    if unlabelled and lines and pairs[len(fields)][0] == "":
        pairs.append(("#", lines[0]))
    for label, value in pairs:
        if (value := flat(value)) and value not in ("null", "~") and not (label == "#" and _NO_TITLE.fullmatch(value)):
            yield re.sub("[-_]", " ", fold(label)), value


def _of_meet(line: str) -> list[tuple[str, str]]:
    """Google Meet has the date in its title line."""
    found = MEET_TITLE.fullmatch(line) if _labelled(line)[0] in ("", "#") else None
    return [("#", found["title"].replace("\\", "")), ("=", found["date"] or "")] if found else []


def _labelled(line: str) -> tuple[str, str]:
    """The label is `#` for a heading, `@` for an address alone and `=` for a date alone."""
    plain = re.sub(r"^\s*\|?([^|\t:=]+?)\s*[|\t=]\s*(.*?)[\s|]*$", r"\1: \2", line.lstrip("#"))  # a table's row
    if (field := FIELD.match(plain)) and _ANY_LABEL.fullmatch(re.sub("[-_]", " ", fold(field[1]))):
        return field[1], re.sub(r"^\*\*(.*)\*\*$|^\"([^\"]*)\"$", r"\1\2", field[2].strip())
    if re.match(r"#\s", line):
        return "#", line[2:]
    if re.fullmatch(r"\s*<?https?://\S+\s*", line):
        return "@", line
    if is_only_a_date(line):
        return "=", line
    return "", line


def _meanings(field: Field, texts: list[str]) -> list[str]:
    if field == "date":
        each = [days for text in texts if (days := readings(text))]
        agreed = [day for day in each[0] if all(day in days for days in each)] if each else []
        return agreed or list(dict.fromkeys(day for days in each for day in days))
    if field == "url":
        return list({source_key(url): url for url in map(read_url, reversed(texts)) if url}.values())[::-1]
    if field == "type":
        return list(dict.fromkeys(filter(None, map(read_type, texts))))
    return [text for text in texts if len(text) <= _LONGEST_TITLE][:1]


def _gap(field: Field, text: str, values: list[str]) -> Gap:
    name, text = NAMES[field], text[:100]
    options = tuple(values) or (TYPES if field == "type" else ())
    if values:
        es = f"Hay más de una lectura para {name.es} «{text}»: {' o '.join(values)}."
        return Gap(
            field, Words(es, f"There is more than one reading of {name.en} “{text}”: {' or '.join(values)}."), options
        )
    if not text:
        return Gap(
            field, Words(f"Falta {name.es}.", f"{name.en.capitalize().replace('url', 'URL')} is missing."), options
        )
    needed = {
        "title": Words(f"hasta {_LONGEST_TITLE} caracteres", f"up to {_LONGEST_TITLE} characters"),
        "type": Words(", ".join(TYPES), ", ".join(_ENGLISH_TYPES)),
        "date": Words("día, mes y año, como 2025-03-04", "a day, a month and a year, such as 2025-03-04"),
        "url": Words("una dirección que empiece por https://", "an address that starts with https://"),
    }[field]
    es = f"Falta {name.es}: «{text}» no sirve ({needed.es})."
    return Gap(field, Words(es, f"“{text}” will not do for {name.en} ({needed.en})."), options)
