"""The nine conditions on which a transcript counts as processed. Nothing here writes, or needs a model or a network."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Literal

from rienda.apps.library import cards, changes, register, taxonomy
from rienda.apps.library.cards import Card
from rienda.apps.library.catalogue import Entry
from rienda.apps.library.dates import readings
from rienda.apps.library.facts import read_type
from rienda.apps.library.library import CARDS, INBOX, REGISTER, Library, changed_original, split_name
from rienda.apps.library.reading import Unreadable, plainly_holds, read
from rienda.apps.library.sources import read_url, source_key
from rienda.apps.library.words import Damaged, Words, flat
from rienda.core.events import Value
from rienda.core.text import one_line

Condition = Literal["inbox", "files", "fields", "hash", "topics", "row", "paths", "quotes", "register"]
CONDITIONS: dict[Condition, Words] = {
    "inbox": Words("ya no está en inbox/", "it is no longer in inbox/"),
    "files": Words("el original y la ficha existen", "the original and the card exist"),
    "fields": Words(
        "la ficha tiene tipo, fuente, fecha, temas y ruta", "the card has type, source, date, topics, path"
    ),
    "hash": Words("el SHA-256 coincide con el del original", "the SHA-256 is that of the original"),
    "topics": Words("todos los temas están en taxonomia.md", "every topic is in taxonomia.md"),
    "row": Words("el catálogo tiene una sola fila para la URL", "the catalogue has one row for the URL"),
    "paths": Words("las rutas abren los archivos correctos", "the paths open the right files"),
    "quotes": Words("los fragmentos aparecen en el original", "the quotes are in the original"),
    "register": Words("el resultado está en registro.md", "the result is in registro.md"),
}
_SYNC = Words(
    "`rienda library sync` pasa al catálogo lo que dice la ficha.", "`rienda library sync` copies the card's."
)
_Found = Iterator[tuple[Condition, Words]]


class Fault(Value):
    """`id` is empty for a fault of the whole library."""

    id: str
    condition: Condition
    reason: Words


class Report(Value):
    """A note is worth knowing, and no failure."""

    entries: int
    faults: list[Fault]
    notes: list[Words]


def check(library: Library) -> Report:
    with library.files.locked(shared=True):
        try:
            return _check(library)
        except Damaged as error:
            return Report(0, [Fault("", "files", error.words)], [])


def _check(library: Library) -> Report:
    entries, cut_short = library.entries(), changes.interrupted(library)
    conditions = Conditions(library, entries, library.text(REGISTER), library.pending())
    faults, notes, skipped = list[Fault](), list[Words](), cut_short and cut_short.id
    if cut_short:
        es = f"Un cambio de «{skipped}» se interrumpió. Cualquier otra orden de la biblioteca lo termina o lo deshace."
        notes.append(Words(es, f"A change to “{skipped}” was cut short. Any other command finishes or undoes it."))
    for entry in (entry for entry in entries if entry.id != skipped):
        try:
            card = library.card(entry)
            found = list(conditions.faults(entry, card, library.unchecked_original(entry)))
        except Damaged as error:
            found = [Fault(entry.id, "files" if _is_in_place(entry) else "paths", error.words)]
        else:
            notes += _differences(entry, card) if not found else ()
        faults += found
    listed = {skipped, *(entry.id for entry in entries)}
    for name in library.files.names(CARDS, folders=True):
        if name not in listed and not name.startswith("."):
            reason = Words(
                f"{CARDS}/{name} no tiene fila en catalogo.csv.", f"{CARDS}/{name} has no row in catalogo.csv."
            )
            faults.append(Fault(name, "row", reason.then(_SYNC)))
    return Report(len(entries), faults, notes)


class Conditions:
    """Judges entries against these contents of the catalogue, the register and the inbox, on disk or still to be."""

    def __init__(self, library: Library, entries: Sequence[Entry], log: str, inbox: Sequence[str]) -> None:
        self._library, self._register = library, register.Register(log)
        self._topics = set(map(taxonomy.key, library.topics()))
        self._ids = Counter(entry.id for entry in entries)
        self._sources = Counter(source_key(entry.source) for entry in entries)
        self._inbox = {split_name(name)[0]: name for name in inbox}

    def faults(self, entry: Entry, card: Card, original: bytes) -> Iterator[Fault]:
        found = (*self._of_card(entry, card), *self._of_original(entry, card, original), *self._of_row(entry, card))
        return (Fault(entry.id, condition, reason) for condition, reason in found)

    def _of_card(self, entry: Entry, card: Card) -> _Found:
        fields = {
            "Título": card.title,
            "Tipo": card.type,
            "Fuente": read_url(card.source),
            "Fecha": len(readings(card.date)) == 1,
            "Temas": card.topics,
            "Original": card.original,
        }
        if lacking := ", ".join(name for name, value in fields.items() if not value):
            es = f"En {entry.card} falta o no se entiende: {lacking}."
            yield "fields", Words(es, f"In {entry.card}, this is missing or unclear: {lacking}.")
        topics = dict.fromkeys((*card.topics, *entry.topics))
        if unknown := ", ".join(topic for topic in topics if taxonomy.key(topic) not in self._topics):
            yield "topics", Words(f"Temas que no están en taxonomia.md: {unknown}.", f"Not in taxonomia.md: {unknown}.")

    def _of_original(self, entry: Entry, card: Card, original: bytes) -> _Found:
        name = self._inbox.get(entry.id)  # dropped in again and refused, it is a duplicate and no leftover
        if name and not self._register.has(register.REFUSED, f"{INBOX}/{name}") and self._is_copy(name, original):
            yield (
                "inbox",
                Words(f"Sigue en {INBOX}/{name}; bórrala de allí.", f"It is still at {INBOX}/{name}; delete that."),
            )
        if sha256(original).hexdigest() != card.sha256:
            yield "hash", changed_original(entry, card.sha256)
        if not card.quotes:
            yield "quotes", Words(f"{entry.card} no tiene ningún fragmento.", f"{entry.card} has no quote.")
        for quote in map(one_line, _absent(original, card.quotes)):
            es = f"Este fragmento no aparece en {entry.original}: «{quote}»"
            yield "quotes", Words(es, f"This quote is not in {entry.original}: “{quote}”")

    def _of_row(self, entry: Entry, card: Card) -> _Found:
        if (rows := max(self._sources[source_key(entry.source)], self._ids[entry.id])) > 1:
            es = f"Está duplicada: catalogo.csv tiene {rows} filas con su URL ({entry.source}) o su identificador."
            yield (
                "row",
                Words(es, f"It is a duplicate: catalogo.csv has {rows} rows with its URL ({entry.source}) or id."),
            )
        if card.source and source_key(card.source) != source_key(entry.source):
            es = f"La fuente de la ficha ({card.source}) no es la de su fila ({entry.source})."
            yield "row", Words(es, f"The card's source ({card.source}) is not its row's ({entry.source}).").then(_SYNC)
        if not _is_in_place(entry) or card.original not in ("", entry.original, os.path.basename(entry.original)):
            paths = ", ".join(dict.fromkeys((entry.card, entry.original, card.original)))
            es = f"Sus rutas deben llevar a la ficha y al original de {CARDS}/{entry.id}/, y son: {paths}."
            yield (
                "paths",
                Words(es, f"Its paths must be the card and original in {CARDS}/{entry.id}/, and are: {paths}."),
            )
        if not self._register.has_result(entry.id, entry.title):
            yield "register", Words("registro.md no anota su resultado.", "registro.md does not record its result.")

    def _is_copy(self, name: str, original: bytes) -> bool:
        found = self._library.files.stat(path := f"{INBOX}/{name}")
        return bool(found and found.st_size == len(original) and self._library.files.read(path) == original)


def _is_in_place(entry: Entry) -> bool:
    folder = f"{CARDS}/{entry.id}"
    return entry.card == f"{folder}/ficha.md" and os.path.splitext(entry.original)[0] == f"{folder}/original"


def _absent(original: bytes, quotes: Sequence[str]) -> list[str]:
    """The marks that a person puts around a quote are no part of it."""
    if not (doubtful := [quote for quote in quotes if not plainly_holds(original, cards.unquoted(quote))]):
        return []
    try:
        transcript = read(original)
    except Unreadable:
        return doubtful
    return [quote for quote in doubtful if not any(map(transcript.locate, {cards.unquoted(quote), quote}))]


def _differences(entry: Entry, card: Card) -> list[Words]:
    def facts(of: Entry | Card) -> tuple[object, ...]:
        return flat(of.title), read_type(of.type) or of.type, of.date, set(map(taxonomy.key, of.topics))

    if (entry.title, entry.type, entry.date, entry.topics) == (card.title, card.type, card.date, card.topics):
        return []
    es = f"{entry.card} y su fila de catalogo.csv no dicen lo mismo; vale la ficha."
    note = Words(es, f"{entry.card} and its row in catalogo.csv differ; the card holds.").then(_SYNC)
    return [note] if facts(entry) != facts(card) else []
