"""What the page can ask for. Whatever reads the disk or computes runs in a thread, so that the page stays alive."""

from __future__ import annotations

import contextlib
import os
import threading
from asyncio import to_thread
from typing import Annotated, Any

from msgspec import Meta

from rienda.apps.library import adding, curating
from rienda.apps.library.facts import TYPES, type_name
from rienda.apps.library.library import Library
from rienda.apps.library.models import Agents
from rienda.apps.library.page.connection import Connection
from rienda.apps.library.page.inbox import Answers, Inbox
from rienda.apps.library.reading import MAX_BYTES
from rienda.apps.library.search import Filters, Finder
from rienda.apps.library.search.asking import answer
from rienda.apps.library.search.terms import matching
from rienda.apps.library.words import Damaged, Words
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.harness.keys import key_providers


class Named(Value):
    id: str


class Place(Named):
    start: int = 0
    end: int = 0


class Filed(Value):
    file: str


class Key(Value):
    key: str = ""
    provider: str = ""


class Asked(Value):
    query: str
    count: Annotated[int, Meta(ge=1, le=500)] = 5
    filters: Filters = Filters()


class _Closed(Exception):
    """Ends the indexing thread at its next report."""


class Api:
    def __init__(self, library: Library, agents: Agents) -> None:
        self.library = library
        self.connection = Connection(library, agents)
        self.inbox = Inbox(library, self.connection)
        self.finder = Finder(library, patient=False, report=self._report)
        self._indexer = threading.Thread()
        self._indexed: set[str] = set()
        self._indexing: dict[str, object] | None = None
        self._closed = False

    async def aclose(self) -> None:
        self._closed = True
        await self.inbox.aclose()

    async def state(self) -> dict[str, Any]:
        library, say = self.library, self.library.say
        busy = self.inbox.busy  # read first: the page stops asking once it is told that all is done
        inbox = await self.inbox.listed()
        ids = await to_thread(lambda: {entry.id for entry in library.catalogue().entries()})
        topics = list(await to_thread(library.topics))
        if ids != self._indexed and not self._indexer.is_alive():  # other programs may add transcripts too
            self._indexed, self._indexer = ids, threading.Thread(target=self._index, daemon=True)
            self._indexer.start()
        return {
            "name": os.path.basename(library.root),
            "language": library.language,
            "count": len(ids),
            "topics": topics,
            "types": {type: say(type_name(type)) for type in TYPES},
            "largest": MAX_BYTES,
            "providers": key_providers(),
            "model": self.connection.model,
            "problem": self.connection.problem,
            "busy": busy or self._indexer.is_alive(),
            "indexing": self._indexing,
            "inbox": inbox,
        }

    async def upload(self, name: str, data: bytes) -> str:
        file = await to_thread(adding.receive, self.library, name, data)
        await self.inbox.add(Answers(file))
        return file

    async def search(self, asked: Asked) -> dict[str, Any]:
        results = await to_thread(self.finder.search, asked.query, asked.count, asked.filters)
        marked = matching(asked.query, " ".join(hit.quote for hit in results.hits))
        return {"hits": results.hits, "marked": marked, "notes": list(map(self.library.say, results.notes))}

    async def ask(self, asked: Asked) -> dict[str, Any]:
        asked.filters.understood(self.library)
        try:
            found = await answer(self.finder, asked.query, asked.filters, self.connection.agents)
        except Damaged:
            raise
        except RiendaError as error:
            raise Damaged(self.connection.failed(error)) from None
        return {"claims": found.claims, "notes": list(map(self.library.say, found.notes))}

    async def withdraw(self, named: Named) -> str:
        folder = await to_thread(curating.withdraw, self.library, named.id)
        self.inbox.forget(named.id)
        return self.library.say(f"Retirada. Sus archivos están en {folder}.", f"Withdrawn. Its files are in {folder}.")

    def _index(self) -> None:
        with contextlib.suppress(_Closed, Damaged):  # a search tells of any damage
            try:
                self.finder.prepare()
            finally:
                self._indexing = None

    def _report(self, doing: Words, share: float | None) -> None:
        if self._closed:
            raise _Closed
        meanwhile = self.library.say("Mientras tanto, ya puedes buscar.", "Meanwhile, you can search already.")
        self._indexing = {"text": f"{self.library.say(doing)} · {meanwhile}", "share": share}
