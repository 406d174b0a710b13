"""The cards and the originals, as the page shows them. They are as the disk has them at that moment."""

from __future__ import annotations

from itertools import groupby
from typing import Any

from rienda.apps.library.cards import unquoted
from rienda.apps.library.catalogue import Entry
from rienda.apps.library.library import Library
from rienda.apps.library.reading import Span, clock
from rienda.apps.library.search import Finder
from rienda.apps.library.search.hits import Source, moment
from rienda.apps.library.search.passages import passages
from rienda.apps.library.search.shelf import Summary
from rienda.apps.library.sources import read_url
from rienda.apps.library.words import Damaged


def cards(finder: Finder) -> list[dict[str, Any]]:
    """The latest first."""
    listed = (_listed(finder.library, entry, card) for entry, card in finder.cards())
    return sorted(listed, key=lambda card: card["date"], reverse=True)


def _listed(library: Library, entry: Entry, card: Summary | Damaged) -> dict[str, Any]:
    facts = {name: getattr(card, name, "") or getattr(entry, name) for name in ("title", "type", "date")}
    if isinstance(card, Damaged):
        return {"id": entry.id, **facts, "damage": library.say(card.words), "topics": entry.topics}
    return {"id": entry.id, **facts, "idea": card.idea, "topics": card.topics}


def card(library: Library, id: str) -> dict[str, Any]:
    """A quote is shown only if an intact original has it."""
    card, quotes, faults = library.card(entry := library.entry(id)), [], []
    try:
        source = Source(library, entry)
    except Damaged as error:
        faults.append(library.say(error.words))
    else:
        for quote in card.quotes:
            if span := source.transcript.locate(quote) or source.transcript.locate(unquoted(quote)):
                quotes.append(source.hit(span))
            else:
                es = f"Este fragmento no aparece en el original: «{quote}»"
                faults.append(library.say(es, f"This quote is not in the original: “{quote}”"))
    return {"card": card, "href": read_url(card.source), "quotes": quotes, "faults": faults}


def original(library: Library, id: str, start: int, end: int) -> dict[str, Any]:
    """Each paragraph comes in three parts: before, within and after the stretch to highlight."""
    source = Source(library, library.entry(id))
    transcript, text = source.transcript, source.transcript.text
    timed = any(mark.seconds is not None for mark in transcript.marks)
    paragraphs, shown = [], ("", "")
    for passage in passages(transcript) if timed else [Span(0, len(text))]:  # captions have no paragraphs of their own
        pieces = transcript.pieces(*passage)
        for _, group in groupby(pieces, key=lambda piece: piece[0].speaker if timed else piece[0].line):
            marks, spans = zip(*group, strict=True)
            first, stretches = marks[0], ((0, start), (start, end), (max(start, end), len(text)))
            parts = ["".join(text[max(a, low) : min(b, high)] for a, b in spans) for low, high in stretches]
            if not "".join(parts).strip():
                continue
            voice = first.speaker, "" if first.seconds is None else clock(first.seconds)
            speaker, time = ("", "") if voice == shown else voice
            link, shown = moment(source.card.source, first.seconds), voice
            paragraphs.append({"speaker": speaker, "time": time, "link": link, "parts": parts})
    return {"title": source.card.title or source.entry.title, "path": source.entry.original, "paragraphs": paragraphs}
