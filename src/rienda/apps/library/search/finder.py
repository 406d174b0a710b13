"""A search from end to end: bring the index up to date, rank, and cut the quotes from the originals."""

from __future__ import annotations

import math
import threading
from pathlib import Path

from rienda.apps.library.catalogue import Entry
from rienda.apps.library.library import Library
from rienda.apps.library.search.cache import Cache
from rienda.apps.library.search.filters import Filters
from rienda.apps.library.search.hits import Hit, Source
from rienda.apps.library.search.indexing import Indexer, Report, Shelf
from rienda.apps.library.search.ranking import Corpus, Document
from rienda.apps.library.search.shelf import Summary, left_out, shelf
from rienda.apps.library.search.terms import query_terms
from rienda.apps.library.words import Damaged, Words, flat
from rienda.core.errors import UsageError
from rienda.core.events import Value
from rienda.harness.folders import Folders

LONGEST_QUERY = 2000

# The reranker is slow, so it reads only the first few passages, and only those that ran the best one close.
_REREAD, _CLOSE = 3, 0.2
_VERDICT = 0.1  # the weight of its log-odds, against a cosine of 1
_NO_ANSWER = -4  # below this it only says no, and its order is noise: an idea is often no question
_EVERYTHING = Filters()
_UNREADY = Words(
    "En algunas transcripciones solo se han buscado las palabras: aún se está preparando su búsqueda por significado.",
    "In some transcripts only the words were searched for: their search by meaning is still being prepared.",
)


class Results(Value):
    """`notes` are for the person. `damaged` says that an entry was left out because it cannot be trusted."""

    hits: list[Hit]
    notes: list[Words]
    damaged: bool


class Finder:
    """Keeps the models and the index in memory, and looks at the library anew for every search. Threads may share it.

    A `patient` one fetches the models and reads new transcripts for their meaning before it answers. Any other makes
    do with what `prepare` has done so far.
    """

    def __init__(
        self, library: Library, *, words_only: bool = False, patient: bool = True, report: Report = lambda *_: None
    ) -> None:
        self.library, self._cache = library, Cache(Path(Folders.of_user().cache, "library"))
        self._indexer = Indexer(library, self._cache, report)
        self._words_only, self._patient, self._lock = words_only, patient, threading.Lock()
        self._last: tuple[list[Document], Corpus] | None = None

    def prepare(self) -> list[Words]:
        """Does now all the slow work that searches need. Returns what stood in its way."""
        notes: list[Words] = []
        self._indexer.documents(everything := self._readable(notes), notes)
        self._indexer.prepare(everything, notes)
        return [*dict.fromkeys(notes), *self._indexer.lacks]

    def search(self, query: str, count: int = 5, filters: Filters = _EVERYTHING) -> Results:
        if len(query) > LONGEST_QUERY:
            es = f"Una búsqueda no puede pasar de {LONGEST_QUERY} caracteres."
            raise UsageError(self.library.say(es, f"A query cannot be over {LONGEST_QUERY} characters."))
        query, filters, damage = flat(query), filters.understood(self.library), list[Words]()
        with self._lock:
            admitted = [pair for pair in self._readable(damage) if filters.admit(pair[1])]
            if self._patient and not self._words_only:
                self._indexer.prepare(admitted, damage)
            indexed = self._indexer.documents(admitted, damage)
            hits = self._hits(query, count, indexed, damage) if any(map(str.isalnum, query)) else []
        unready = not self._words_only and not all(document.embedded for _, document in indexed)
        lacks = self._indexer.lacks or [_UNREADY] * unready
        return Results(hits, [*dict.fromkeys(damage), *lacks], bool(damage))

    def cards(self) -> list[tuple[Entry, Summary | Damaged]]:
        return shelf(self.library, self._cache)

    def _readable(self, notes: list[Words]) -> Shelf:
        cards = self.cards()
        notes += [left_out(entry, card) for entry, card in cards if isinstance(card, Damaged)]
        return [(entry, card) for entry, card in cards if isinstance(card, Summary)]

    def _hits(self, query: str, count: int, indexed: list[tuple[Entry, Document]], damage: list[Words]) -> list[Hit]:
        embedder, terms = self._indexer.embedder, query_terms(query)
        vector = embedder.embed([query])[0] if embedder else None
        sources: dict[Entry, Source] = {}
        while indexed:
            found = self._corpus([document for _, document in indexed]).best(terms, vector, max(count, _REREAD))
            try:
                for entry, document in (indexed[each.document] for each in found):
                    sources[entry] = sources.get(entry) or Source(self.library, entry, document.sha256)
            except Damaged as error:
                damage.append(left_out(entry, error))
                indexed = [pair for pair in indexed if pair[0] != entry]
                continue
            places = ((indexed[each.document], each.passage) for each in found)
            hits = [sources[entry].hit(document.worded.span(passage)) for (entry, document), passage in places]
            return self._reread(query, hits, [each.score for each in found])[:count]
        return []

    def _corpus(self, documents: list[Document]) -> Corpus:
        if self._last is None or self._last[0] != documents:
            self._last = documents, Corpus(documents)
        return self._last[1]

    def _reread(self, query: str, hits: list[Hit], scores: list[float]) -> list[Hit]:
        close = [at for at, score in enumerate(scores[:_REREAD]) if score > scores[0] - _CLOSE]
        if len(close) < 2 or (reranker := self._indexer.reranker) is None:
            return hits
        verdicts = reranker.judge(query, [hits[at].quote for at in close]).clip(min=_NO_ANSWER)
        judged = {at: scores[at] + _VERDICT * verdict for at, verdict in zip(close, verdicts, strict=True)}
        return [hits[at] for at in sorted(range(len(hits)), key=lambda at: -judged.get(at, -math.inf))]
