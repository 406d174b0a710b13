"""From a file in the inbox to a processed transcript. The library is locked to commit, not while a model drafts."""

from __future__ import annotations

import asyncio
import re
import unicodedata
from collections.abc import Sequence
from hashlib import sha256

from rienda.apps.library import changes, facts, proposals, register
from rienda.apps.library.cards import Draft, relative_path
from rienda.apps.library.catalogue import Catalogue
from rienda.apps.library.drafting import BadDraft, Progress, draft_card, verified
from rienda.apps.library.facts import NAMES, Facts
from rienda.apps.library.files import LARGEST, too_large
from rienda.apps.library.filing import fill_card, record, stage_card
from rienda.apps.library.library import CARDS, CATALOGUE, INBOX, WORK, Library, split_name
from rienda.apps.library.models import Agents, failure, own_agents
from rienda.apps.library.outcomes import Added, Missing, Outcome, Refused, Unapproved
from rienda.apps.library.reading import Transcript, Unreadable, read
from rienda.apps.library.sources import same_source_as
from rienda.apps.library.words import Damaged, Words, flat
from rienda.apps.texts import fold
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.core.text import numbered, scrub

_NOTHING = Facts()


class _Arrival(Value):
    """A pending file that has its facts, and is no duplicate."""

    name: str
    data: bytes
    digest: str
    transcript: Transcript
    facts: Facts
    given: Facts
    held: proposals.Held | None
    catalogue: Catalogue
    catalogue_bytes: bytes  # as they were just before it was read


def receive(library: Library, name: str, data: bytes) -> str:
    """Puts a file in the inbox, and returns its name there. It replaces none, and is not put there twice."""
    if len(data) > LARGEST:
        raise too_large(name)
    stem, extension = split_name(re.split(r"[/\\]", name)[-1])
    name = _identifier(stem.removeprefix("~$")) + extension
    with changes.changing(library):
        found = library.files.stat(path := f"{INBOX}/{name}")
        if not (found and found.st_size == len(data) and library.files.read(path) == data):
            name = library.free_name(name)
            library.files.replace(f"{INBOX}/{name}", data, through=f"{WORK}/part")
    return name


def examine(library: Library, name: str, given: Facts = _NOTHING) -> Refused | Missing | Unapproved | None:
    """What stands in a pending file's way. It asks no model, and writes nothing."""
    if not isinstance(arrival := _arrive(library, name, given), _Arrival):
        return arrival
    if (held := arrival.held) and proposals.is_current(library, held):
        _, proposed = proposals.sort_topics(library, held.draft.temas)
        return Unapproved(name, proposed, held.draft, arrival.given) if proposed else None
    return None


async def add(
    library: Library,
    name: str,
    *,
    given: Facts = _NOTHING,
    topics: Sequence[str] = (),
    draft: Draft | None = None,
    agents: Agents | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Adds `inbox/name`, or leaves it there with the reason in the register.

    `given` and `topics` must be the person's own words. With no `draft` a model makes one; its failure is raised.
    """
    await asyncio.to_thread(changes.recover, library)
    arrival = await asyncio.to_thread(_arrive, library, name, given)
    if not isinstance(arrival, _Arrival):
        return await asyncio.to_thread(record, library, f"{INBOX}/{name}", arrival)
    if draft is None and arrival.held and (topics or proposals.is_current(library, arrival.held)):
        draft = arrival.held.draft
    try:
        agents, progress = agents or own_agents(library), progress or (lambda *_: None)
        draft = draft or await draft_card(library, arrival.facts.title, arrival.transcript, agents, progress)
        outcome = await asyncio.to_thread(_file, library, arrival, verified(draft, arrival.transcript, topics))
    except Damaged as error:
        outcome = Refused(name, "draft" if isinstance(error, BadDraft) else "damaged", error.words)
    except RiendaError as error:
        await asyncio.to_thread(record, library, f"{INBOX}/{name}", Refused(name, "draft", failure(error)))
        raise
    return await asyncio.to_thread(record, library, f"{INBOX}/{name}", outcome)


def _arrive(library: Library, name: str, given: Facts) -> _Arrival | Refused | Missing:
    try:
        if "/" in name:
            raise Damaged(Words(f"{name} no está directamente en {INBOX}/.", f"{name} is not directly in {INBOX}/."))
        if scrub(name) != name:
            raise Damaged(Words("Su nombre tiene caracteres ilegibles; cámbiaselo.", "Its name is garbled; rename it."))
        transcript = read(data := library.files.read(f"{INBOX}/{name}"))
    except (Damaged, Unreadable) as error:
        return Refused(name, "unreadable", Words("No se puede leer:", "It cannot be read:").then(error.words))
    held = proposals.held(library, digest := sha256(data).hexdigest())
    given = given.over(held.given) if held else given
    known, gaps = facts.settle(transcript, given)
    try:
        catalogue_bytes, catalogue = library.files.read(CATALOGUE), library.catalogue()
        duplicate = _duplicate(library, catalogue, name, data, known.url)
    except Damaged as error:
        return Refused(name, "damaged", error.words)
    if duplicate or gaps:
        return duplicate or Missing(name, known, gaps)
    return _Arrival(name, data, digest, transcript, known, given, held, catalogue, catalogue_bytes)


def _duplicate(library: Library, catalogue: Catalogue, name: str, data: bytes, url: str) -> Refused | None:
    """Only an original of the same size is opened, so this stays cheap in a large library."""

    def has_that_size(path: str) -> bool:
        return (found := library.files.stat(relative_path(path))) is not None and found.st_size == len(data)

    alike = (
        entry for entry in catalogue.having("original", has_that_size) if library.unchecked_original(entry) == data
    )
    if twin := next(iter(catalogue.having("fuente", same_source_as(url))), None):
        same = Words(f"la misma URL ({twin.source})", f"the same URL ({twin.source})")
    elif twin := next(alike, None):
        same = Words("el mismo contenido", "the same content")
    else:
        return None
    es = f"Está duplicada: «{twin.title}» ya está en {twin.card}, con {same.es}."
    return Refused(name, "duplicate", Words(es, f"It is a duplicate: “{twin.title}”, in {twin.card}, has {same.en}."))


def _file(library: Library, arrival: _Arrival, draft: Draft) -> Outcome:
    """Another add may have finished while the model drafted, so all is looked at again under the lock."""
    name, files, pending, taken = arrival.name, library.files, f"{INBOX}/{arrival.name}", f"{changes.STAGE}/received"
    with changes.changing(library):
        catalogue = arrival.catalogue
        if files.read(CATALOGUE) != arrival.catalogue_bytes:
            catalogue = library.catalogue()
            if duplicate := _duplicate(library, catalogue, name, arrival.data, arrival.facts.url):
                return duplicate
        topics, proposed = proposals.sort_topics(library, draft.temas)
        if proposed:
            proposals.hold(library, arrival.digest, draft, arrival.given)
            return Unapproved(name, proposed, draft, arrival.given)
        id = _free_id(library, catalogue, split_name(name)[0])
        original = f"original{_extension(name, arrival.transcript)}"
        card = fill_card(library, arrival.facts, topics, draft, f"{CARDS}/{id}/{original}", arrival.digest)
        line = register.line(library, register.PROCESSED, id, _account(arrival, draft))
        files.write(copy := f"{changes.STAGE}/card/{original}", arrival.data, mode=files.stat(pending))
        entry = stage_card(library, id, card, files.read(copy), catalogue, line)

        def require_same_file() -> None:
            if files.read(taken) != arrival.data:
                es = "El archivo cambió mientras se procesaba. Añádelo de nuevo."
                raise Damaged(Words(es, "The file changed while it was being processed. Add it again."))

        # The inbox gives up its file only once the copy is in place, so the transcript is never out of sight.
        moves = [(f"{changes.STAGE}/card", f"{CARDS}/{id}"), (pending, taken)]
        changes.commit(library, changes.Change(id, moves, line), catalogue, require_same_file)
        proposals.release(library, arrival.digest)
    return Added(name, entry, card)


def _identifier(stem: str) -> str:
    """A file's name, less what a path, a row or a line of Markdown could not hold."""
    plain = re.sub(r'[\\/:*?"<>|`·]', "-", flat(unicodedata.normalize("NFC", stem)))
    return plain.encode()[:200].decode(errors="ignore").strip(". ") or "transcripcion"


def _free_id(library: Library, catalogue: Catalogue, stem: str) -> str:
    """Many programs call every export `transcript`. Some drives take no account of case or accents."""
    taken, base = set(map(fold, library.files.names(CARDS, folders=True))), _identifier(stem)
    return next(id for id in numbered(base) if fold(id) not in taken and id not in catalogue)


def _extension(name: str, transcript: Transcript) -> str:
    """Captions and documents keep theirs, so that the programs that made them still open them."""
    return ".md" if transcript.format == "text" else split_name(name)[1].lower() or f".{transcript.format}"


def _account(arrival: _Arrival, draft: Draft) -> Words:
    origin = f"{INBOX}/{arrival.name}, SHA-256 {arrival.digest}"
    account = Words(f"De {origin}. Se cumplen las nueve condiciones.", f"From {origin}. All nine conditions hold.")
    if theirs := [(NAMES[field], getattr(arrival.facts, field)) for field in NAMES if getattr(arrival.given, field)]:
        es, en = ("; ".join(f"{name.of(language)}: {value}" for name, value in theirs) for language in ("es", "en"))
        account = account.then(Words(f"Datos aportados por la persona: {es}.", f"Given by the person: {en}."))
    return account.then(Words(f"Dudas: {draft.dudas}", f"Doubts: {draft.dudas}")) if draft.dudas.strip() else account
