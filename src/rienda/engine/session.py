"""The one way in which anything is recorded or announced."""

import contextlib
from collections.abc import Iterator
from typing import TypeVar

from rienda.core.entries import BILLED
from rienda.core.events import Entry, Event, Listener, Notice
from rienda.core.usage import Usage
from rienda.state.company import Company
from rienda.state.context import FOLDED, Context
from rienda.state.journal import Journal
from rienda.state.store import Store

E = TypeVar("E", bound=Entry)


class Session:
    """A journal, the context folded from it, and whoever is watching."""

    def __init__(self, journal: Journal, store: Store, listeners: list[Listener]) -> None:
        self.journal = journal
        self.store = store
        self.company = Company()
        self.context = Context(journal.branch(*FOLDED))
        self.listeners = listeners
        self._usage: Usage | None = None
        self._held: list[str] | None = None

    @property
    def usage(self) -> Usage:
        """Of every request, on every branch."""
        self._usage = self._usage or sum(
            (e.usage for e in self.journal.newest(*BILLED) if isinstance(e, BILLED)), Usage()
        )
        return self._usage

    def refold(self) -> None:
        """Call it after the journal's head has moved to another branch."""
        self.context = Context(self.journal.branch(*FOLDED))

    def record(self, entry: E) -> E:
        was_in_trouble = self.journal.trouble
        entry = self.journal.append(entry)
        self.context.apply(entry)
        if self._usage and isinstance(entry, BILLED):
            self._usage += entry.usage
        if self.journal.trouble and not was_in_trouble:
            self.notify(f"{self.journal.trouble}. It is kept in memory, and saved as soon as that works again.")
        self.emit(entry)
        return entry

    def answer_open_calls(self) -> None:
        """No provider takes a history in which a call has no result, as after a stop or a crash."""
        for result in self.context.unanswered():
            self.record(result)

    def emit(self, event: Event) -> None:
        """A view that fails is dropped. It never ends the run."""
        for listener in tuple(self.listeners):
            try:
                listener(event)
            except Exception as error:
                self.listeners.remove(listener)
                self.notify(f"A listener failed and was removed: {error!r}")

    def notify(self, text: str) -> None:
        if self._held is None:
            self.emit(Notice(text=text))
        else:
            self._held.append(text)

    def hold_notices(self) -> None:
        """While a session opens, no view is listening yet."""
        self._held = []

    @property
    def held_notices(self) -> list[str]:
        return list(self._held or ())

    @contextlib.contextmanager
    def overheard(self) -> Iterator[list[str]]:
        """The notices of a block, which no view then gets. The block must not wait."""
        held, self._held = self._held, []
        try:
            yield self._held
        finally:
            self._held = held

    def release_notices(self) -> None:
        held, self._held = self.held_notices, None
        for text in held:
            self.notify(text)
