"""`ficha.md`: written in one form, and read in those that people and other agents give it."""

import re
from functools import lru_cache

from rienda.apps.library.dates import readings
from rienda.apps.library.sources import read_url
from rienda.apps.library.taxonomy import bare
from rienda.apps.library.words import flat
from rienda.apps.texts import fold
from rienda.core.events import Value

FIELD = re.compile(r"[\s>]*(?:[-*+•]\s+)?[*_\"']*([^\W\d_][\w -]{1,30}?)[*_\"']*\s*:(?!//)(?:\*\*|__)?\s*(.*)")
_HEADING = re.compile(r"\s{0,3}(#{1,6})\s+(.*)")
_BULLET = re.compile(r"\s*(?:[-*+•]|\d+[.)])\s+")
_SECTIONS = {"idea principal": "idea", "ideas": "ideas", "fragmento": "quotes", "limites": "doubts", "dudas": "doubts"}


class Draft(Value):
    """The part of a card that takes judgement. It has no place for a title, a type, a date or an address."""

    temas: list[str]
    idea: str
    ideas: list[str]
    fragmentos: list[str]
    dudas: str = ""


class Card(Value, kw_only=True):
    """A field that the file lacks is empty. `date` is YYYY-MM-DD if it reads one way, and else as it is written."""

    title: str
    type: str
    source: str
    date: str
    topics: tuple[str, ...]
    original: str
    status: str = "procesada"
    sha256: str
    idea: str
    ideas: tuple[str, ...]
    quotes: tuple[str, ...]
    doubts: str


def render(card: Card) -> str:
    ideas = "\n".join(f"- {flat(idea)}" for idea in card.ideas)
    quotes = "\n\n".join(f"> {flat(quote)}" for quote in card.quotes)
    return f"""\
# {flat(card.title)}

- Tipo: {card.type}
- Fuente: {card.source}
- Fecha: {card.date}
- Temas: {", ".join(card.topics)}
- Original: {card.original}
- Estado: {card.status}
- SHA-256: {card.sha256}

## Idea principal

{_paragraph(card.idea)}

## Ideas recuperables

{ideas}

## Fragmentos verificables

{quotes}

## Límites o dudas

{_paragraph(card.doubts)}
"""


def parse(text: str) -> Card:
    title, fields, sections = "", dict[str, str](), dict[str, list[str]]()
    section: list[str] | None = None
    for line in text.splitlines():
        if heading := _HEADING.match(line):
            name = _section(heading[2])
            if not title and section is None and (heading[1] == "#" or not name):
                title = flat(heading[2])
            elif name or (section is not None and len(heading[1]) < 3):
                section = sections.setdefault(name or "", [])
        elif section is not None:
            section.append(line)
        elif field := FIELD.match(line):
            fields.setdefault(re.sub(r"[\W_]", "", fold(field[1])), field[2].strip())
    source, date = fields.get("fuente") or fields.get("url", ""), bare(fields.get("fecha", ""))
    digest = re.search(r"[0-9a-f]{64}", (fields.get("sha256") or fields.get("hash", "")).lower())
    return Card(
        title=title or bare(fields.get("titulo", "")),
        type=bare(fields.get("tipo", "")),
        source=read_url(source) or bare(source),
        date=days[0] if len(days := readings(date)) == 1 else date,
        topics=split_topics(fields.get("temas") or fields.get("tema", "")),
        original=relative_path(re.sub(r"^\[(.*)\]\(.*\)$", r"\1", fields.get("original", ""))),
        status=bare(fields.get("estado", "")),
        sha256=digest[0] if digest else "",
        idea=_prose(sections.get("idea", [])),
        ideas=tuple(_items(sections.get("ideas", []))),
        quotes=tuple(_quotes(sections.get("quotes", []))),
        doubts=_prose(sections.get("doubts", [])),
    )


def unquoted(quote: str) -> str:
    """`quote` without the marks that people and models put around one."""
    return re.sub(r"^[*_\s]*[\"“«](.*)[\"”»][*_.\s]*$", r"\1", quote).removeprefix("…").removesuffix("…").strip()


def split_topics(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(bare, re.split(r"[,|;]", text))))


def relative_path(text: str) -> str:
    return text.strip().strip("`").replace("\\", "/").removeprefix("./")


@lru_cache(maxsize=64)
def _section(heading: str) -> str | None:
    folded = fold(bare(heading))
    return next((name for start, name in _SECTIONS.items() if folded.startswith(start)), None)


def _paragraph(text: str) -> str:
    return re.sub(r"^(?=[#>`~<])", r"\\", flat(text))


def _prose(lines: list[str]) -> str:
    return re.sub(r"^\\(?=[#>`~<])", "", flat(" ".join(lines)))


def _items(lines: list[str]) -> list[str]:
    items = [""]
    for line in lines:
        if bullet := _BULLET.match(line):
            items.append(line[bullet.end() :])
        else:
            items[-1] += f" {line}"
    return list(filter(None, map(flat, items)))


def _quotes(lines: list[str]) -> list[str]:
    """Each paragraph of a quotation. In a card that has none, each bullet. An attribution (`— Ana`) is left out."""
    quotes = [""]
    for line in lines:
        quoted = re.match(r"\s*(?:[-*+]\s+)?>\s?(.*)", line)
        if quoted and quoted[1].strip() and not (quotes[-1] and re.match("[\u2013\u2014] ", quoted[1])):
            quotes[-1] += f" {quoted[1]}"
        elif not quoted and quotes[-1] and line.strip() and not re.match(r"\s*[-*+(\u2013\u2014]", line):
            quotes[-1] += f" {line}"  # Markdown shows it as part of the quotation
        else:
            quotes.append("")
    return list(filter(None, map(flat, quotes))) or _items(lines)
