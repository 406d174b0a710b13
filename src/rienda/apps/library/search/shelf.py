"""What search and the page's list need to know of every card, without reading those that have not changed."""

from __future__ import annotations

import os
from hashlib import sha256
from zlib import crc32

import msgspec
import numpy as np

from rienda.apps.library.cards import Card
from rienda.apps.library.catalogue import Entry
from rienda.apps.library.library import Library
from rienda.apps.library.search.cache import Cache
from rienda.apps.library.search.terms import language_of, terms, words
from rienda.apps.library.words import Damaged, Words


class Summary(msgspec.Struct, array_like=True, frozen=True):
    stamp: tuple[int, ...]  # of the card's file, and of the cells that stand in for what it lacks
    sha256: str
    type: str
    date: str
    topics: tuple[str, ...]
    title: str
    idea: str
    terms: bytes  # uint32, of the card's title, topics and ideas


def shelf(library: Library, cache: Cache) -> list[tuple[Entry, Summary | Damaged]]:
    """Every entry, with what its card says or why that cannot be read."""
    name = f"{sha256(os.fsencode(library.root)).hexdigest()[:16]}.cards"
    before = cache.get(name, dict[str, Summary]) or {}
    now: dict[str, Summary] = {}
    found: list[tuple[Entry, Summary | Damaged]] = []
    for entry in library.entries():
        if entry.card in now:
            continue
        file = library.files.stat(entry.card)
        cells = crc32(ascii((entry.title, entry.type, entry.date)).encode())
        stamp = (file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns, cells) if file else ()
        try:
            known = before.get(entry.card)
            now[entry.card] = known if known and known.stamp == stamp else _summary(stamp, entry, library.card(entry))
        except Damaged as error:
            found.append((entry, error))
        else:
            found.append((entry, now[entry.card]))
    if now != before:
        cache.put(name, now)
        # Only a card that has left the disk counts: a row that a spreadsheet dropped will be back.
        withdrawn = {before[card].sha256 for card in before.keys() - now.keys() if not library.files.stat(card)}
        for digest in filter(None, withdrawn - {summary.sha256 for summary in now.values()}):
            cache.forget(digest)
    return found


def left_out(entry: Entry, error: Damaged) -> Words:
    return Words(f"«{entry.title}» queda fuera.", f"“{entry.title}” is left out.").then(error.words)


def _summary(stamp: tuple[int, ...], entry: Entry, card: Card) -> Summary:
    found = words(" ".join([card.title or entry.title, *card.topics, card.idea, *card.ideas]))
    hashed = np.array(terms(found, language_of(found)), np.uint32).tobytes()
    type, date = card.type or entry.type, card.date or entry.date
    return Summary(stamp, card.sha256, type, date, card.topics, card.title, card.idea, hashed)
