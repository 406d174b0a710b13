"""What only the person decides: a new topic, a new card, a withdrawal. No earlier card or original is ever deleted."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence

from msgspec.structs import replace

from rienda.apps.library import cards, changes, proposals, register, taxonomy
from rienda.apps.library.cards import Card, Draft
from rienda.apps.library.catalogue import Entry
from rienda.apps.library.drafting import BadDraft, Progress, draft_card, verified
from rienda.apps.library.facts import Facts
from rienda.apps.library.filing import STAGED_CARD, fill_card, record, row_of, stage_card
from rienda.apps.library.library import CARDS, CATALOGUE, INBOX, TAXONOMY, WITHDRAWN, WORK, Library
from rienda.apps.library.models import Agents, own_agents
from rienda.apps.library.outcomes import Added, Refused, Unapproved
from rienda.apps.library.reading import Unreadable, read
from rienda.apps.library.words import Damaged, Words

_BY_THE_PERSON = Words("Por decisión de la persona.", "By the person's decision.")


def approve_topic(library: Library, name: str, description: str = "") -> str:
    """Returns the topic as the taxonomy writes it. One that is there already is left as it is."""
    if not taxonomy.as_topic(name):
        raise Damaged(Words(f"«{name}» no sirve como tema.", f"“{name}” will not do as a topic."))
    with changes.changing(library):
        known, new = proposals.sort_topics(library, [name])
        if new:
            register.make_appendable(library)
            text = taxonomy.with_topic(library.text(TAXONOMY), new[0], description)
            library.files.replace(
                TAXONOMY, text.replace("\n", library.newline(TAXONOMY)).encode(), through=f"{WORK}/part"
            )
            register.append(library, register.line(library, register.APPROVED, new[0], _BY_THE_PERSON))
    return (known or new)[0]


async def redo(
    library: Library,
    id: str,
    *,
    topics: Sequence[str] = (),
    draft: Draft | None = None,
    agents: Agents | None = None,
    progress: Progress | None = None,
) -> Added | Refused | Unapproved:
    """Drafts a card anew. Its title, type, date and source stay as the present card has them, corrections included."""
    await asyncio.to_thread(changes.recover, library)
    entry = library.entry(id)
    try:
        before = library.card(entry)
        transcript = read(library.original(entry, before.sha256))
        held = proposals.held(library, before.sha256)
        if draft is None and held and (topics or proposals.is_current(library, held)):
            draft = held.draft
        agents, progress = agents or own_agents(library), progress or (lambda *_: None)
        draft = draft or await draft_card(library, before.title or entry.title, transcript, agents, progress)
        outcome = await asyncio.to_thread(_replace_card, library, entry, verified(draft, transcript, topics))
    except (Damaged, Unreadable) as error:
        outcome = Refused(entry.id, "draft" if isinstance(error, BadDraft) else "damaged", error.words)
    return await asyncio.to_thread(record, library, entry.id, outcome)


def _replace_card(library: Library, entry: Entry, draft: Draft) -> Added | Refused | Unapproved:
    with changes.changing(library):
        old, (topics, proposed) = library.card(entry), proposals.sort_topics(library, draft.temas)
        if proposed:
            proposals.hold(library, old.sha256, draft, Facts())
            return Unapproved(entry.id, proposed, draft, Facts())
        card = fill_card(library, _facts(old).over(_facts(entry)), topics, draft, entry.original, old.sha256)
        kept, catalogue = f"{_shelf(library, entry.id)}/ficha.md", library.catalogue()
        account = Words(f"La ficha anterior está en {kept}.", f"The earlier card is at {kept}.")
        line = register.line(library, register.REDONE, entry.id, account)
        row = stage_card(library, entry.id, card, library.unchecked_original(entry), catalogue, line)
        changes.commit(
            library, changes.Change(entry.id, [(entry.card, kept), (STAGED_CARD, row.card)], line), catalogue
        )
        proposals.release(library, old.sha256)
    return Added(entry.id, row, card)


def withdraw(library: Library, id: str) -> str:
    """Takes an entry out of the catalogue. Returns the folder that now has its original, its card and its row."""
    with changes.changing(library):
        id, catalogue = library.entry(id).id, library.catalogue()
        shelf, folder = _shelf(library, id), f"{CARDS}/{id}"
        library.files.write(row := f"{changes.STAGE}/row", catalogue.encode(catalogue.drop(id)))
        moves = [(folder, shelf)] if id in library.files.names(CARDS, folders=True) else []
        line = register.line(library, register.WITHDRAWN, id, Words(f"Está en {shelf}.", f"It is in {shelf}."))
        changes.commit(library, changes.Change(id, [*moves, (row, f"{shelf}/{CATALOGUE}")], line), catalogue)
    return shelf


def set_aside(library: Library, name: str) -> str:
    """Takes a pending file, such as a duplicate, out of the inbox. Returns where it now is."""
    with changes.changing(library):
        if name not in library.pending():
            raise Damaged(Words(f"{name} no está en {INBOX}/.", f"{name} is not in {INBOX}/."))
        register.make_appendable(library)
        library.files.move(f"{INBOX}/{name}", path := f"{WITHDRAWN}/{library.free_name(name, WITHDRAWN)}")
        where = Words(f"Está en {path}.", f"It is at {path}.")
        register.append(library, register.line(library, register.WITHDRAWN, f"{INBOX}/{name}", where))
    return path


def sync(library: Library) -> list[str]:
    """Makes the catalogue say what the cards say, also for a card whose row was lost. Returns the ids that changed."""
    with changes.changing(library):
        rows, changed = {entry.id: entry for entry in library.entries()}, {}
        for id in library.files.names(CARDS, folders=True):
            if not library.files.stat(path := f"{CARDS}/{id}/ficha.md"):
                continue
            card = cards.parse(library.text(path))
            row = replace(row_of(id, card), original=f"{CARDS}/{id}/{card.original.rpartition('/')[2]}")
            if row != rows.get(id) and all((row.title, row.type, row.date, row.source, row.topics, card.original)):
                changed[id] = row
        if changed:
            (catalogue := library.catalogue()).put_all(changed.values())
            line = register.line(library, register.SYNCED, CATALOGUE, Words(", ".join(changed), ", ".join(changed)))
            changes.commit(library, changes.Change("", [], line), catalogue)
    return list(changed)


def _facts(source: Card | Entry) -> Facts:
    return Facts(source.title, source.type, source.date, source.source)


def _shelf(library: Library, id: str) -> str:
    name = f"{id.replace('/', '-')}-{time.strftime('%Y-%m-%d')}"
    return f"{WITHDRAWN}/{library.free_name(name, WITHDRAWN)}"
