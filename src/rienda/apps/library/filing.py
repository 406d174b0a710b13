"""What adding and redoing share: a card is filled in, staged and held to the nine conditions before it is published."""

from functools import reduce
from typing import TypeVar

from rienda.apps.library import cards, changes, register
from rienda.apps.library.cards import Card, Draft
from rienda.apps.library.catalogue import Catalogue, Entry
from rienda.apps.library.checking import Conditions
from rienda.apps.library.facts import Facts
from rienda.apps.library.library import CARDS, Library
from rienda.apps.library.outcomes import Added, Outcome, Refused
from rienda.apps.library.sources import same_source_as
from rienda.apps.library.words import Damaged, Words, flat

STAGED_CARD = f"{changes.STAGE}/card/ficha.md"
AnOutcome = TypeVar("AnOutcome", bound=Outcome)


def fill_card(
    library: Library, facts: Facts, topics: tuple[str, ...], draft: Draft, original: str, digest: str
) -> Card:
    return Card(
        title=facts.title,
        type=facts.type,
        source=facts.url,
        date=facts.date,
        topics=topics,
        original=original,
        sha256=digest,
        idea=flat(draft.idea),
        ideas=tuple(draft.ideas),
        quotes=tuple(draft.fragmentos),
        doubts=flat(draft.dudas) or library.say("Ninguna anotada.", "None noted."),
    )


def row_of(id: str, card: Card) -> Entry:
    facts = {name: getattr(card, name) for name in ("title", "type", "date", "source", "topics", "original")}
    return Entry(id=id, card=f"{CARDS}/{id}/ficha.md", **facts)


def stage_card(library: Library, id: str, card: Card, original: bytes, catalogue: Catalogue, line: str) -> Entry:
    """Writes the card to the stage and puts its row in `catalogue`. Both are judged as they read back, with the
    register's `line`, and the inbox as the commit leaves it. Raises Damaged."""
    library.files.write(STAGED_CARD, cards.render(card).encode())
    library.files.sync(f"{changes.STAGE}/card")
    entry = catalogue.put(row_of(id, card))
    conditions = Conditions(library, catalogue.having("fuente", same_source_as(card.source)), line, inbox=())
    if faults := list(conditions.faults(entry, cards.parse(library.text(STAGED_CARD)), original)):
        raise Damaged(reduce(Words.then, (fault.reason for fault in faults)))
    return entry


def record(library: Library, subject: str, outcome: AnOutcome) -> AnOutcome:
    """Notes a refusal or a question in the register. What was added is there already."""
    if not isinstance(outcome, Added):
        event = register.REFUSED if isinstance(outcome, Refused) else register.WAITING
        with changes.changing(library):
            register.append(library, register.line(library, event, subject, outcome.reason))
    return outcome
