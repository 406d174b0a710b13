"""How an add ends. The command line, the agent's tool and the page each show these, and answer by adding again."""

from functools import reduce
from typing import Literal

from rienda.apps.library.cards import Card, Draft
from rienda.apps.library.catalogue import Entry
from rienda.apps.library.facts import Facts, Gap
from rienda.apps.library.words import Words
from rienda.core.events import Value

Cause = Literal["unreadable", "duplicate", "draft", "damaged"]


class Added(Value, tag="added", tag_field="status"):
    file: str
    entry: Entry
    card: Card

    @property
    def reason(self) -> Words:
        what = f"{self.entry.card} ({', '.join(self.card.topics)})"
        return Words(f"«{self.card.title}» está guardada en {what}.", f"“{self.card.title}” is saved in {what}.")


class Refused(Value, tag="refused", tag_field="status"):
    file: str
    cause: Cause
    reason: Words


class Missing(Value, tag="missing", tag_field="status"):
    """A question for the person. `known` has the facts that are settled."""

    file: str
    known: Facts
    gaps: tuple[Gap, ...]

    @property
    def reason(self) -> Words:
        return reduce(Words.then, (gap.reason for gap in self.gaps))


class Unapproved(Value, tag="unapproved", tag_field="status"):
    """A question for the person: the draft has `proposed` topics, which the taxonomy lacks."""

    file: str
    proposed: tuple[str, ...]
    draft: Draft
    given: Facts

    @property
    def reason(self) -> Words:
        names = ", ".join(self.proposed)
        return Words(
            f"Hace falta tu decisión: la ficha propone temas que no están en taxonomia.md: {names}.",
            f"This needs your decision: the card proposes topics that are not in taxonomia.md: {names}.",
        )


Outcome = Added | Refused | Missing | Unapproved
