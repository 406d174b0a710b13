"""What each `rienda library` command prints, and its exit code."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import msgspec

from rienda.apps.library.library import Library
from rienda.apps.library.words import Language, Words
from rienda.core.text import inert, to_json

if TYPE_CHECKING:
    from rienda.apps.library.outcomes import Unapproved

REFUSED = 3


def show(library: Library, words: Words | str, english: str = "", *, error: bool = False) -> None:
    text = words if isinstance(words, str) and not english else library.say(words, english)
    print(inert(text), file=sys.stderr if error else sys.stdout, flush=True)


def show_json(value: Any) -> None:
    print(to_json(value).decode(), flush=True)


def init(library: Library, language: Language | None) -> int:
    from rienda.apps.library import scaffold

    made = scaffold.init(library, language or library.language)
    library = Library(library.root)  # it has a language now
    if not made:
        show(
            library, "La biblioteca ya estaba completa; no he cambiado nada.", "The library was whole; nothing changed."
        )
        return 0
    names = ", ".join(made)
    show(
        library,
        f"Biblioteca lista en {library.root}. He creado: {names}.\n"
        "Deja tus transcripciones en inbox/ y usa `rienda library add`, o abre la página con `rienda library serve`.",
        f"The library is ready in {library.root}. I made: {names}.\n"
        "Put your transcripts in inbox/ and run `rienda library add`, or open the page with `rienda library serve`.",
    )
    return 0


def check(library: Library, as_json: bool) -> int:
    from rienda.apps.library import checking

    report = checking.check(library)
    if as_json:
        faults = [{"id": f.id, "condition": f.condition, "reason": library.say(f.reason)} for f in report.faults]
        show_json(
            {"ok": not faults, "entries": report.entries, "faults": faults, "notes": [*map(library.say, report.notes)]}
        )
        return REFUSED if faults else 0
    for fault in report.faults:
        show(library, f"✗ {fault.id}{': ' * bool(fault.id)}{library.say(fault.reason)}")
    for note in report.notes:
        show(library, Words("Aviso:", "Note:").then(note))
    if count := len(report.faults):
        show(library, f"Fallos: {count}.", f"Faults: {count}.")
        return REFUSED
    es = f"✓ Todo en orden. Transcripciones que cumplen las nueve condiciones: {report.entries}."
    show(library, es, f"✓ All is in order. Transcripts that meet the nine conditions: {report.entries}.")
    return 0


def list_entries(library: Library, as_json: bool) -> int:
    entries, pending = library.entries(), library.pending()
    if as_json:
        show_json({"entries": msgspec.to_builtins(entries), "pending": pending})
        return 0
    for entry in entries:
        show(library, f"{entry.date}  {entry.id}: {entry.title} ({', '.join(entry.topics)})")
    es = f"Guardadas: {len(entries)}. Pendientes en inbox/: {', '.join(pending) or 0}."
    show(library, es, f"Saved: {len(entries)}. Pending in inbox/: {', '.join(pending) or 0}.")
    return 0


def list_topics(library: Library, as_json: bool) -> int:
    topics, waiting = library.topics(), _waiting(library)
    if as_json:
        show_json({"topics": topics, "proposed": {one.file: one.proposed for one in waiting}})
        return 0
    for name, description in topics.items():
        show(library, f"- {name}{': ' * bool(description)}{description}")
    if not topics:
        es = "Aún no hay temas. Las primeras transcripciones que añadas propondrán algunos."
        show(library, es, "There are no topics yet. The first transcripts that you add will propose some.")
    for one in waiting:
        names = ", ".join(one.proposed)
        show(library, f"inbox/{one.file} propone: {names}", f"inbox/{one.file} proposes: {names}")
    return 0


def approve_topics(library: Library, names: list[str]) -> int:
    """A name may have `: description` after it."""
    from rienda.apps.library.curating import approve_topic

    for name, _, description in (name.partition(":") for name in names):
        topic = approve_topic(library, name, description)
        show(library, f"✓ «{topic}» está en taxonomia.md.", f"✓ “{topic}” is in taxonomia.md.")
    if library.pending():
        show(library, "Sigue con `rienda library add`.", "Go on with `rienda library add`.")
    return 0


def withdraw(library: Library, id: str) -> int:
    from rienda.apps.library import curating

    folder = curating.withdraw(library, id)
    show(library, f"✓ Retirada. Sus archivos están en {folder}.", f"✓ Withdrawn. Its files are in {folder}.")
    return 0


def sync(library: Library) -> int:
    from rienda.apps.library import curating

    if changed := ", ".join(curating.sync(library)):
        show(library, f"✓ Filas puestas al día: {changed}.", f"✓ Rows brought up to date: {changed}.")
    else:
        show(library, "No había ninguna fila que poner al día.", "There was no row to bring up to date.")
    return 0


def _waiting(library: Library) -> list[Unapproved]:
    from rienda.apps.library.adding import examine
    from rienda.apps.library.outcomes import Unapproved

    return [found for name in library.pending() if isinstance(found := examine(library, name), Unapproved)]
