"""`rienda library search`, `ask` and `index`. Results go to standard output; notes and progress, to standard error."""

from __future__ import annotations

import sys
import textwrap
import time
from typing import TYPE_CHECKING

from rienda.apps.library.facts import read_type, type_name
from rienda.apps.library.library import Library
from rienda.apps.library.search import Filters, Finder, Hit, Results
from rienda.apps.library.words import Words
from rienda.core.errors import UsageError
from rienda.core.text import to_json

if TYPE_CHECKING:
    from rienda.apps.library.models import Agents

_DAMAGED, _QUIET_SECONDS = 3, 5
_NOTHING = Words("No hay nada sobre eso en la biblioteca.", "The library has nothing on that.")
_NO_EVIDENCE = Words(
    "No hay evidencia suficiente en la biblioteca para responder a eso.",
    "There is not enough evidence in the library to answer that.",
)
_PATIENCE = Words(
    "Ctrl+C lo detiene, y la próxima búsqueda lo retoma. Con --words-only se busca sin esperar.",
    "Ctrl+C stops it, and the next search takes it up. --words-only searches without waiting.",
)


class _Console:
    """Says each thing once. On a terminal, progress rewrites its line; elsewhere it gets one every few seconds."""

    def __init__(self, library: Library) -> None:
        self._library, self._said, self._open, self._spoke = library, set[Words](), False, time.monotonic()

    def report(self, doing: Words, share: float | None) -> None:
        if share is None:
            self.note(doing, _PATIENCE)
        elif (rewrites := sys.stderr.isatty()) or time.monotonic() - self._spoke > _QUIET_SECONDS:
            if not self._open:
                self.note(_PATIENCE)
            line = f"{self._library.say(doing)} ({share:.0%})"
            print(f"\r\x1b[K{line}" if rewrites else f"{line}\n", end="", file=sys.stderr, flush=True)
            self._open, self._spoke = rewrites, time.monotonic()

    def note(self, *notes: Words) -> None:
        if self._open:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._open = False
        for note in notes:
            if note not in self._said:
                self._said.add(note)
                print(self._library.say(note), file=sys.stderr)


def search(
    library: Library, query: str, *, count: int = 5, as_json: bool = False, words_only: bool = False, **filters: str
) -> int:
    """With `-`, each line of the input is a query. Fails only if damage left a query without any result."""
    if not query.strip():
        raise UsageError(library.say("Escribe qué quieres buscar.", "Write what to search for."))
    if count < 1:
        raise UsageError(library.say("-n debe ser 1 o más.", "-n must be 1 or more."))
    console, code = _Console(library), 0
    finder = Finder(library, words_only=words_only, report=console.report)
    lines = (line.decode("utf-8-sig", errors="replace") for line in sys.stdin.buffer) if query == "-" else [query]
    for line in lines:
        results = finder.search(line, count, Filters(**filters))
        console.note(*results.notes)
        print(to_json(results.hits).decode() if as_json else _listed(library, results.hits), flush=True)
        code = _DAMAGED if results.damaged and not results.hits else code
    return code


def ask(
    library: Library,
    question: str,
    *,
    model: str | None = None,
    as_json: bool = False,
    agents: Agents | None = None,
    **filters: str,
) -> int:
    import asyncio

    from rienda.apps.library.models import model_name, own_agents
    from rienda.apps.library.search.asking import answer

    if not question.strip():
        raise UsageError(library.say("Escribe tu pregunta.", "Write your question."))
    console = _Console(library)
    finder = Finder(library, report=console.report)
    agents = agents or own_agents(library, model)
    asyncio.run(model_name(agents))  # without one, nothing should be downloaded first
    finder.prepare()  # here, where Ctrl+C stops it, rather than in a thread
    found = asyncio.run(answer(finder, question, Filters(**filters), agents))
    console.note(*found.notes)
    if as_json:
        print(to_json({"enough": bool(found.claims), "claims": found.claims}).decode())
    else:
        claims = (f"{claim.statement}\n{_cited(library, claim.evidence)}" for claim in found.claims)
        print("\n\n".join(claims) or library.say(_NO_EVIDENCE))
    return 0


def index(library: Library) -> int:
    console = _Console(library)
    console.note(*(notes := Finder(library, report=console.report).prepare()))
    if not notes:
        print(library.say("La búsqueda está al día.", "Search is up to date."))
    return _DAMAGED if notes else 0


def render(library: Library, results: Results) -> str:
    return "\n\n".join([*map(library.say, results.notes), _listed(library, results.hits)])


def _listed(library: Library, hits: list[Hit]) -> str:
    ideas = {hit.id: hit for hit in reversed(hits)}  # a transcript's idea goes with its first result
    listed = (
        f"{number}. {_cited(library, hit, hit.idea if ideas[hit.id] is hit else '').lstrip()}"
        for number, hit in enumerate(hits, 1)
    )
    return "\n\n".join(listed) or library.say(_NOTHING)


def _cited(library: Library, hit: Hit, idea: str = "") -> str:
    lines = [f"{hit.title} ({library.say(type_name(read_type(hit.type) or hit.type))}, {hit.date})"]
    lines += textwrap.wrap(f"Idea: {idea}", 96) if idea else []
    for turn in hit.turns:
        label = " ".join(filter(None, [turn.time and f"[{turn.time}]", turn.speaker and f"{turn.speaker}:"]))
        said = textwrap.wrap(f"{label} {turn.text}".strip(), 94, break_long_words=False, break_on_hyphens=False)
        lines += [f"> {line}" for line in said]
    place = f":{hit.line}" if not hit.original.endswith((".docx", ".json")) else ""
    return textwrap.indent("\n".join([*lines, hit.link or hit.url, f"{hit.card}  {hit.original}{place}"]), "   ")
