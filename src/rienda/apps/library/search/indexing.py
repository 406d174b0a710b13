"""Keeps the index level with the library. Only a transcript that it has never seen costs anything."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from rienda.apps.library.catalogue import Entry
from rienda.apps.library.library import Library
from rienda.apps.library.reading import Transcript, read
from rienda.apps.library.search.cache import Cache
from rienda.apps.library.search.download import Unavailable
from rienda.apps.library.search.encoders import Embedder, Reranker
from rienda.apps.library.search.index import Embedded, Worded, embedded, worded
from rienda.apps.library.search.ranking import Document
from rienda.apps.library.search.shelf import Summary, left_out
from rienda.apps.library.words import Damaged, Words

Report = Callable[[Words, float | None], object]  # what is being done, and what share of it is done, if that is known
Shelf = Sequence[tuple[Entry, Summary]]
Part = TypeVar("Part", Worded, Embedded)

_DOWNLOAD = Words(
    "La búsqueda por significado necesita dos modelos de Hugging Face (970 MB en total). Se descargan solo esta vez.",
    "Search by meaning needs two models from Hugging Face (970 MB in all). They are downloaded this once.",
)
_DOWNLOADING = Words("Descargando los modelos de la búsqueda, 970 MB", "Downloading the search models, 970 MB")
_WORDS_ONLY = Words(
    "Solo se han buscado las palabras, no la idea dicha de otro modo o en otro idioma:",
    "Only the words were searched for, not the idea put another way or in another language:",
)
_ONE_READING = Words("El orden es algo menos fino que de costumbre:", "The order is a little less exact than usual:")


class Indexer:
    """`lacks` says which models could not be had. One thread may `prepare` while another asks for `documents`."""

    def __init__(self, library: Library, cache: Cache, report: Report) -> None:
        self._library, self._cache, self._report = library, cache, report
        self.embedder: Embedder | None = None
        self.reranker: Reranker | None = None
        self.lacks: list[Words] = []
        self._tried = False
        self._loaded: dict[str, Worded | Embedded] = {}

    def prepare(self, shelf: Shelf, notes: list[Words]) -> None:
        """Each transcript is saved as it is finished, so an interruption loses the work of one at most."""
        if shelf and not self._tried:
            self._tried = True
            self._open_models()
        if (embedder := self.embedder) is None:
            return
        waiting = [pair for pair in shelf if not self._vectors(pair[1].sha256)]
        for done, (entry, summary) in enumerate(waiting):
            if self._vectors(summary.sha256):  # another process got there first
                continue
            doing = Words(
                f"Preparando la búsqueda por significado: {done + 1} de {len(waiting)}",
                f"Preparing search by meaning: {done + 1} of {len(waiting)}",
            )
            if transcript := self._read(entry, summary, notes):
                made = embedded(transcript, embedder, partial(self._progress, doing, done, len(waiting)))
                self._keep(f"{summary.sha256}.{embedder.key}.vectors", made)

    def documents(self, shelf: Shelf, notes: list[Words]) -> list[tuple[Entry, Document]]:
        found = []
        for entry, summary in shelf:
            words = self._part(name := f"{summary.sha256}.words", Worded)
            if words is None and (transcript := self._read(entry, summary, notes)):
                self._keep(name, words := worded(transcript))
            if words:
                found.append((entry, Document(summary.sha256, summary.terms, words, self._vectors(summary.sha256))))
        return found

    def _open_models(self) -> None:
        def downloading(before: int, share: float | None) -> None:
            if share is None:
                self._report(_DOWNLOAD, None)
            else:
                self._report(_DOWNLOADING, (before + share) / 2)

        try:
            self.embedder = Embedder.open(self._cache, partial(downloading, 0))
            self.reranker = Reranker.open(self._cache, partial(downloading, 1))
        except Unavailable as error:
            self.lacks = [(_ONE_READING if self.embedder else _WORDS_ONLY).then(error.args[0])]

    def _progress(self, doing: Words, done: int, total: int, share: float) -> None:
        self._report(doing, (done + share) / total)

    def _vectors(self, digest: str) -> Embedded | None:
        return self._part(f"{digest}.{self.embedder.key}.vectors", Embedded) if self.embedder else None

    def _part(self, name: str, kind: type[Part]) -> Part | None:
        if isinstance(part := self._loaded.get(name) or self._cache.get(name, kind), kind):
            self._loaded[name] = part
            return part
        return None

    def _keep(self, name: str, part: Worded | Embedded) -> None:
        self._loaded[name] = part
        self._cache.put(name, part)

    def _read(self, entry: Entry, summary: Summary, notes: list[Words]) -> Transcript | None:
        try:
            return read(self._library.original(entry, summary.sha256))
        except Damaged as error:
            notes.append(left_out(entry, error))
            return None
