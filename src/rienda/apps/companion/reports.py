"""What is kept, as a person and as the operator see it."""

from typing import Any

from rienda.apps.companion.companion import Companion, Visitor
from rienda.apps.companion.config import Config
from rienda.apps.companion.rules import Profile, Rules
from rienda.apps.companion.store import Record, Store
from rienda.core.events import Value
from rienda.core.text import inert


class Remembered(Value):
    """In the person's language: each fact with its label, and the words of each action that was done for them."""

    facts: list[tuple[str, str]]
    given: list[str]


def remembered(companion: Companion, visitor: Visitor) -> Remembered:
    config, store, language = companion.config, companion.store, visitor.language
    labels = {name: config.persona.word(fact.label or name, language) for name, fact in config.rules.facts.items()}
    facts = store.profile(visitor.user).facts.items()
    records = [record for record in store.records(user=visitor.user) if record.action in config.rules.actions]
    return Remembered(
        [(labels.get(name, name), config.text("yes", language) if told is True else str(told)) for name, told in facts],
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
