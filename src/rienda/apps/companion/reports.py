"""What is kept, as a person and as the operator see it."""

from typing import Any

from rienda.apps.companion.companion import Companion, Visitor
from rienda.apps.companion.config import Config
from rienda.apps.companion.facts import Fact
from rienda.apps.companion.rules import Profile, Rules
from rienda.apps.companion.store import Record, Store
from rienda.core.events import Value
from rienda.core.text import inert

_RETIRED = Fact(type="text")  # one that is stored, and that the rules no longer have


class Remembered(Value):
    """In the person's language: each fact with its label, and the words of each action that was done for them."""

    facts: list[tuple[str, str]]
    given: list[str]


def remembered(companion: Companion, visitor: Visitor) -> Remembered:
    config, store, language = companion.config, companion.store, visitor.language
    rules = config.rules

    def row(name: str, value: str | bool) -> tuple[str, str]:
        fact, word = rules.facts.get(name, _RETIRED), config.persona.word
        shown = fact.label_of(value) if isinstance(value, str) else config.texts["yes"]
        return word(fact.label or name, language), word(shown, language)

    records = [record for record in store.records(user=visitor.user) if record.action in rules.actions]
    return Remembered(
        [row(name, value) for name, value in store.profile(visitor.user).facts.items()],
        [companion.announcement(record, language) for record in records],
    )


def profile(rules: Rules, found: Profile) -> dict[str, Any]:
    verdict = {"stage": rules.stage(found).name, "plan": rules.plan(found), "permitted": rules.permitted(found)}
    return {"facts": found.facts, **verdict, "done": found.done}


def status(config: Config, store: Store) -> str:
    people = {stage.name: 0 for stage in config.rules.stages}
    for name, count in store.stages().items():
        people[config.rules.stage(Profile(stage=name)).name] += count
    paused = store.paused()
    return "\n".join(
        [
            "Running." if paused is None else f"Paused: {inert(paused) or config.text('paused', None)}",
            f"Messages today: {store.messages_today():,} of {config.options.limits.per_day:,}",
            f"People: {', '.join(f'{name} {count:,}' for name, count in people.items())}",
        ]
    )


def line(record: Record) -> str:
    return inert(f"{record.number}\t{record.time}\t{record.action}\t{record.code}\t{record.user or '(erased)'}")
