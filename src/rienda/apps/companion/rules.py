"""The rules file, and the pure functions that it defines: from facts to a stage, permissions and actions."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from rienda.apps.companion.facts import Fact, Facts, Name
from rienda.apps.persona import Wording
from rienda.core.errors import did_you_mean
from rienda.core.events import Value
from rienda.core.tables import Table
from rienda.core.text import to_json


class Profile(Value, kw_only=True):
    """All that the rules know of a person. `done` names actions, oldest first; `plan` is the one on record."""

    facts: Facts = field(default_factory=dict)
    stage: str | None = None
    done: tuple[str, ...] = ()
    plan: str | None = None


class Condition(Table, kw_only=True):
    """It holds if every part that it has does."""

    known: tuple[Name, ...] = ()
    equals: dict[Name, str] = field(default_factory=dict)
    stage: Name | None = None  # this one, or a later one
    plan: tuple[Name, ...] = ()  # any of these
    done: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        if not (self.known or self.equals or self.stage or self.plan or self.done):
            raise ValueError("an empty condition would hold for everyone; name what it depends on")


Conditions = Condition | tuple[Condition, ...]  # of several, one is enough


class Stage(Table, kw_only=True):
    name: Name
    aim: str
    when: Conditions = ()


class Permission(Table, kw_only=True):
    """`to` is in everyone's instructions. `then` reaches the model only while the permission is open."""

    to: str
    then: str = ""
    when: Conditions = ()
    unless: Conditions = ()


class Action(Table, kw_only=True):
    """Code performs it, once for each person. `say` is shown to them, with `{code}` replaced by that of the record."""

    permission: Name
    say: Wording
    plan: Name | None = None
    per_day: Annotated[int, Meta(ge=1)] = 100
    per_address: Annotated[int, Meta(ge=1)] = 3


class Case(Table, kw_only=True):
    """What a newcomer comes to after `turns`, each of which is one reply's declaration."""

    name: str
    turns: tuple[dict[str, object], ...]
    plan: Name | None = None
    stage: Name
    permitted: tuple[Name, ...]
    done: tuple[Name, ...] = ()


class Rules(Table, kw_only=True):
    """Everyone starts in the first stage and on the first plan. Rules that fail a case of theirs cannot be built."""

    version: Literal[1]
    plans: Annotated[tuple[Name, ...], Meta(min_length=1)]
    facts: Annotated[dict[Name, Fact], Meta(max_length=24)]
    stages: Annotated[tuple[Stage, ...], Meta(min_length=1)]
    permissions: dict[Name, Permission] = field(default_factory=dict)
    actions: dict[Name, Action] = field(default_factory=dict)
    cases: Annotated[tuple[Case, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if faults := list(self._faults_of_form()) or list(self._failed_cases()):
            raise ValueError("\n".join(faults))

    def stage(self, profile: Profile) -> Stage:
        return self.stages[self._position(profile.stage)]

    def plan(self, profile: Profile) -> str:
        granted = (self.actions[name].plan for name in reversed(profile.done) if name in self.actions)
        return next(plan for plan in (profile.plan, *granted, self.plans[0]) if plan and plan in self.plans)

    def permitted(self, profile: Profile) -> list[str]:
        return [
            name
            for name, rule in self.permissions.items()
            if self._holds(rule.when, profile) and not self._holds(rule.unless, profile)
        ]

    def due(self, profile: Profile) -> list[str]:
        """The actions that are permitted, and not yet done."""
        permitted = self.permitted(profile)
        return [
            name for name, each in self.actions.items() if each.permission in permitted and name not in profile.done
        ]

    def valid(self, declared: Mapping[str, object]) -> Facts:
        values = ((name, fact.accepted(declared[name])) for name, fact in self.facts.items() if name in declared)
        return {name: value for name, value in values if value is not None}

    def accepted(self, profile: Profile, declarations: Iterable[Mapping[str, object]]) -> Facts:
        """What counts of one reply's declarations. One bad value does not spoil the rest."""
        allowed = (None, *self.permitted(profile))
        facts = (pair for declared in declarations for pair in self.valid(declared).items())
        return {name: value for name, value in facts if self.facts[name].needs in allowed}

    def advanced(self, profile: Profile, accepted: Facts) -> Profile:
        """After one reply. However much it declared, the stage moves by one at most, and never back."""
        profile, at = replace(profile, facts=profile.facts | accepted), self._position(profile.stage)
        moves = at + 1 < len(self.stages) and self._holds(self.stages[at + 1].when, profile)
        return replace(profile, stage=self.stages[at + moves].name)

    def play(self, turns: Iterable[Mapping[str, object]], plan: str | None = None) -> Profile:
        profile = Profile(plan=plan)
        for declared in turns:
            profile = self.advanced(profile, self.accepted(profile, [declared]))
            for name in self.actions:
                if name in self.due(profile):  # which the one before may have changed
                    profile = replace(profile, done=(*profile.done, name))
        return profile

    def _position(self, stage: str | None) -> int:
        """A stage that the file no longer has counts as the first."""
        return next((at for at, each in enumerate(self.stages) if each.name == stage), 0)

    def _holds(self, conditions: Conditions, profile: Profile) -> bool:
        return any(
            all(name in profile.facts for name in condition.known)
            and all(profile.facts.get(name) == value for name, value in condition.equals.items())
            and all(name in profile.done for name in condition.done)
            and (not condition.stage or self._position(profile.stage) >= self._position(condition.stage))
            and (not condition.plan or self.plan(profile) in condition.plan)
            for condition in _each(conditions)
        )

    def _faults_of_form(self) -> Iterator[str]:
        if len(self._stage_names) < len(self.stages):
            yield "each stage needs a name of its own"
        for at, stage in enumerate(self.stages):
            if bool(at) != bool(stage.when):
                yield f"stage {stage.name}: the first stage has no `when`, and every other has one"
            yield from self._faults_of_conditions(f"stage {stage.name}", stage.when)
        for name, permission in self.permissions.items():
            yield from self._faults_of_conditions(f"permissions.{name}", permission.when, permission.unless)
        for name, fact in self.facts.items():
            yield from _unknown(f"facts.{name}", "permission", [fact.needs], self.permissions)
        for name, action in self.actions.items():
            yield from _unknown(f"actions.{name}", "permission", [action.permission], self.permissions)
            yield from _unknown(f"actions.{name}", "plan", [action.plan], self.plans)
        for case in self.cases:
            yield from _unknown(f"case {case.name!r}", "plan", [case.plan], self.plans)

    def _faults_of_conditions(self, where: str, *conditions: Conditions) -> Iterator[str]:
        for condition in (each for several in conditions for each in _each(several)):
            yield from _unknown(where, "fact", (*condition.known, *condition.equals), self.facts)
            yield from _unknown(where, "stage", [condition.stage], self._stage_names)
            yield from _unknown(where, "plan", condition.plan, self.plans)
            yield from _unknown(where, "action", condition.done, self.actions)
            for name, value in condition.equals.items():
                if (fact := self.facts.get(name)) and fact.choices:
                    yield from _unknown(where, f"choice of {name}", [value], fact.choices)
                elif fact:
                    yield f"{where}: `equals` is for choices; write known = [{name!r}]"

    def _failed_cases(self) -> Iterator[str]:
        for case in self.cases:
            profile = self.play(case.turns, case.plan)
            outcomes = {
                "stage": (case.stage, self.stage(profile).name),
                "permitted": (sorted(case.permitted), sorted(self.permitted(profile))),
                "done": (sorted(case.done), sorted(profile.done)),
            }
            for key, (expected, found) in outcomes.items():
                if expected != found:
                    wanted, got = to_json(expected).decode(), to_json(found).decode()
                    yield f"case {case.name!r} expects {key} = {wanted}, but the rules give {got}"

    @property
    def _stage_names(self) -> Collection[str]:
        return dict.fromkeys(stage.name for stage in self.stages)


def _each(conditions: Conditions) -> tuple[Condition, ...]:
    return conditions if isinstance(conditions, tuple) else (conditions,)


def _unknown(where: str, kind: str, names: Iterable[str | None], known: Collection[str]) -> Iterator[str]:
    return (
        f"{where}: {name!r} is no {kind}; {did_you_mean(name, known)}" for name in names if name and name not in known
    )
