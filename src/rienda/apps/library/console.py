"""`rienda library add` and `redo` at a terminal: a progress bar, questions on the spot, and what to do next."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec

from rienda.apps.library import adding, curating
from rienda.apps.library.asking import Attempt, with_answers
from rienda.apps.library.cards import Draft
from rienda.apps.library.checking import CONDITIONS
from rienda.apps.library.commands import REFUSED, show, show_json
from rienda.apps.library.facts import NAMES, Facts
from rienda.apps.library.files import LARGEST, Files, too_large
from rienda.apps.library.library import INBOX, Library
from rienda.apps.library.models import own_agents
from rienda.apps.library.outcomes import Added, Missing, Outcome, Unapproved
from rienda.apps.library.reading import decode
from rienda.apps.library.words import Damaged, Words, flat
from rienda.apps.texts import fold
from rienda.core.errors import UsageError
from rienda.core.text import from_json, one_line

_BAR = 20


class Console:
    """`card` is the path of a draft. If `attended`, there is a person to ask."""

    def __init__(
        self,
        library: Library,
        *,
        card: str | None,
        topics: Sequence[str],
        model: str | None,
        as_json: bool,
        attended: bool,
    ) -> None:
        self._library, self._as_json, self._attended = library, as_json, attended and not as_json
        self._draft, self._has_bar = _read_draft(card) if card else None, os.isatty(2)
        self._card = card
        self._choices: dict[str, Any] = {"draft": self._draft, "topics": topics, "agents": own_agents(library, model)}

    async def add(self, paths: Sequence[str], given: Facts) -> int:
        """With no `paths`, the whole inbox."""
        library = self._library
        count = len(paths or library.pending())
        if count > 1 and (given.title or given.url or self._draft):
            es = "--title, --url y --card valen para una sola transcripción: di cuál."
            raise UsageError(library.say(es, "--title, --url and --card are for one transcript: name it."))
        names = list(dict.fromkeys(map(self._in_inbox, paths))) or library.pending()
        attempts = {name: partial(adding.add, library, name, **self._choices) for name in names}
        if not paths and (folders := ", ".join(library.files.names(INBOX, folders=True))):
            es = f"No miro dentro de las carpetas de inbox/ ({folders}); saca de ellas las transcripciones."
            show(
                library, es, f"I do not look into the folders in inbox/ ({folders}); move transcripts out.", error=True
            )
        if not names and not self._as_json:
            show(library, "No hay nada pendiente en inbox/.", "Nothing is pending in inbox/.")
        return await self._work(attempts, given)

    async def redo(self, id: str) -> int:
        return await self._work({id: partial(curating.redo, self._library, id, **self._choices)}, None)

    async def _work(self, attempts: Mapping[str, Attempt], flags: Facts | None) -> int:
        outcomes: list[Outcome] = []
        try:
            for done, (name, attempt) in enumerate(attempts.items()):
                progress = partial(self._draw, name, done, len(attempts))
                progress(0, 1)
                given = self._only_lacking(name, flags) if flags and len(attempts) > 1 else flags
                outcomes.append(
                    await with_answers(self._library, partial(attempt, progress=progress), self._ask, given)
                )
                self._tell(outcomes[-1], given)
        finally:
            self._erase()
            if self._as_json:
                show_json([self._described(outcome) for outcome in outcomes])
        saved, count = sum(isinstance(outcome, Added) for outcome in outcomes), len(outcomes)
        if saved and not self._as_json:
            checked = "; ".join(map(self._library.say, CONDITIONS.values()))
            show(self._library, f"Comprobado: {checked}.", f"Checked: {checked}.")
        if count > 1 and not self._as_json:
            show(self._library, f"Guardadas: {saved} de {count}.", f"Saved: {saved} of {count}.")
        return 0 if saved == count else REFUSED

    def _only_lacking(self, name: str, flags: Facts) -> Facts:
        """A flag for several files overrules none that has its own fact."""
        found = adding.examine(self._library, name) if flags != Facts() else None
        gaps = found.gaps if isinstance(found, Missing) else ()
        return Facts(**{gap.field: getattr(flags, gap.field) for gap in gaps})

    def _in_inbox(self, path: str) -> str:
        """A file from elsewhere is copied there."""
        library, (folder, name) = self._library, os.path.split(path)
        if os.path.realpath(folder) == f"{library.root}/{INBOX}" and os.path.lexists(path):
            return name
        if folder in ("", INBOX) and not os.path.lexists(path) and library.files.stat(f"{INBOX}/{name}"):
            return name
        return adding.receive(library, name, _read(path))

    def _tell(self, outcome: Outcome, given: Facts | None) -> None:
        self._erase()
        if self._as_json:
            return
        library, saved = self._library, isinstance(outcome, Added)
        show(library, f"{'✓' if saved else '✗'} {outcome.file}: {library.say(outcome.reason)}", error=not saved)
        command = ("redo", outcome.file) if given is None else ("add", f"{INBOX}/{outcome.file}")
        again = shlex.join(("rienda", "library", *command))
        if isinstance(outcome, Missing):
            lacking = [gap.field for gap in outcome.gaps]
            kept = {field: getattr(given, field) for field in NAMES if field not in lacking} | {"card": self._card}
            again += "".join(f" --{flag} {shlex.quote(value)}" for flag, value in kept.items() if value)
            again += "".join(f" --{field} …" for field in lacking)
            show(library, f"  Complétalo con: {again}", f"  Supply it with: {again}", error=True)
        elif isinstance(outcome, Unapproved):
            approve = f"rienda library topics approve {shlex.join(outcome.proposed)} && {again}"
            es = f"  Si te valen: {approve}\n  Si prefieres uno de los tuyos: {again} --topic …"
            show(library, es, f"  If they suit: {approve}\n  For one of your own: {again} --topic …", error=True)

    def _described(self, outcome: Outcome) -> dict[str, object]:
        return {**msgspec.to_builtins(outcome), "reason": self._library.say(outcome.reason)} | (
            {"gaps": [{"field": gap.field, "options": gap.options} for gap in outcome.gaps]}
            if isinstance(outcome, Missing)
            else {}
        )

    async def _ask(self, question: str, options: Sequence[str]) -> str | None:
        """It blocks the loop, which has nothing else to do meanwhile."""
        if not self._attended:
            return None
        self._erase()
        listed = "".join(f"\n  {number}. {option}" for number, option in enumerate(options, 1))
        show(self._library, question + listed, error=True)
        choices = {key: option for n, option in enumerate(options, 1) for key in (str(n), fold(option))}
        while True:
            prompt = self._library.say("(Intro la deja pendiente) > ", "(Enter leaves it pending) > ")
            print(prompt, end="", file=sys.stderr, flush=True)
            with _interruptible():
                answer = flat(sys.stdin.readline())
            if not (answer and options):
                return answer or None
            matching = {option for key, option in choices.items() if key.startswith(fold(answer))}
            if chosen := choices.get(fold(answer)) or (matching.pop() if len(matching) == 1 else None):
                return chosen

    def _draw(self, name: str, done: int, files: int, part: int, parts: int) -> None:
        if self._has_bar:
            filled = int(_BAR * (done + part / parts) / files)
            bar = f"{'█' * filled}{'░' * (_BAR - filled)} {done + 1}/{files} {one_line(flat(name), 40)}"
            print(f"\r\x1b[K{bar}", end="", file=sys.stderr, flush=True)

    def _erase(self) -> None:
        if self._has_bar:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """asyncio turns Ctrl+C into a cancellation, which a blocked read would not notice."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _read(path: str) -> bytes:
    """A file that the person named, wherever it is."""
    return Files("/").read(os.path.realpath(path))


def _read_draft(path: str) -> Draft:
    if len(data := sys.stdin.buffer.read(LARGEST + 1) if path == "-" else _read(path)) > LARGEST:
        raise too_large("stdin")
    try:
        return msgspec.convert(from_json(decode(data)), Draft)
    except ValueError as error:
        shape = '{"temas": [], "idea": "", "ideas": [], "fragmentos": [], "dudas": ""}'
        es = f"{path} no es un borrador de ficha ({error}). Su forma es: {shape}"
        raise Damaged(Words(es, f"{path} is not a card's draft ({error}). Its form is: {shape}")) from None
