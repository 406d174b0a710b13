"""`/goal`: every run of the session works until the goal's checks pass, within one budget."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Literal

from msgspec.structs import asdict, replace

from rienda import Check, Until, UsageError
from rienda.batteries.goal import wording
from rienda.batteries.recorded import Record, Recorded, correction

if TYPE_CHECKING:
    from rienda import Event, ExtensionAPI

_OPENING = "The session's goal "
_PASSING = (
    "the checks pass already, so they cannot tell when this goal is reached. Add a --check that fails until then. It "
    'can name a test that the model has yet to write, as in --check "pytest tests/test_csv.py", and the project\'s '
    "checks still apply. If passing those is enough, send the objective as an ordinary prompt"
)
_ACTIONS = "show, pause, resume, budget and drop"
_OVER = "no longer applies. Do what the user asks next."


class Goal(Record, frozen=True):
    stage: Literal["active", "paused", "complete", "dropped"]
    objective: str
    until: Until

    @property
    def is_open(self) -> bool:
        return self.stage in ("active", "paused")

    @property
    def brief(self) -> str:
        return (
            f"is this:\n{self.objective}\n\nIt is reached only when these checks pass. They run each time that you "
            f"stop, and what you say does not count. Do not weaken them.\n{wording.commands(self.until)}"
        )


class Keeper:
    def __init__(self, api: ExtensionAPI) -> None:
        self._api, self._goals = api, Recorded(api, "goal", Goal)
        self._goals.follow(self._changed)

    async def command(self, argument: str) -> str | None:
        match argument := argument.strip():
            case "" | "show":
                self._show()
            case "pause" | "drop":
                self._goals.set(replace(self._open(), stage="paused" if argument == "pause" else "dropped"))
                self._show()
            case "resume":
                self._require_ready()
                self._goals.set(replace(self._open(), stage="active"), with_prompt=True)
                return "Go on with the goal."
            case _ if re.match(r"budget(\s+(--|\d)|$)", argument):
                self._rebudget(wording.parse(argument.removeprefix("budget")))
            case word if word.isalpha() and word.isascii():  # such as "status" or "stop", which must start no work
                raise UsageError(f"/goal has no action {word!r}, only {_ACTIONS}. To set a goal: {wording.EXAMPLE}")
            case _:
                return await self._set(wording.parse(re.sub(r"^set(\s+|$)(?!up\b)", "", argument)))
        return None

    def until(self) -> Until | None:
        return goal.until if (goal := self._active) else None

    def remind(self) -> str | None:
        return correction(self._api, _OPENING, goal.brief if (goal := self._active) else None, _OVER)

    def begun(self, _prompt: str) -> None:
        if self._active:
            self._show()

    def observe(self, event: Event) -> None:
        """This is the only way to "complete": a round of checks that the engine has run and recorded."""
        if event.type == "checked" and (goal := self._active) and goal.until.is_met_by(getattr(event, "results", ())):
            self._goals.set(replace(goal, stage="complete"))
            self._api.notify(f"The goal is complete. {wording.account(goal.until, self._api.spent(goal.until))}")

    @property
    def _active(self) -> Goal | None:
        return goal if (goal := self._goals.get()) and goal.stage == "active" else None

    def _open(self) -> Goal:
        if (goal := self._goals.get()) is None or not goal.is_open:
            raise UsageError(f"there is no open goal. To set one: {wording.EXAMPLE}")
        return goal

    def _changed(self, goal: Goal | None) -> None:
        shown = goal and goal.is_open and f"goal{' (paused)' * (goal.stage == 'paused')}: {goal.objective[:40]}"
        self._api.set_status(shown or "")

    def _show(self) -> None:
        if (goal := self._goals.get()) is None:
            self._api.notify(f"There is no goal. To set one: {wording.EXAMPLE}")
            return
        account = wording.account(goal.until, self._api.spent(goal.until))
        advice = " /goal budget changes the budget, and /goal drop ends it." * goal.is_open
        self._api.notify(f"Goal ({goal.stage}): {goal.objective}\n{wording.commands(goal.until)}\n{account}{advice}")

    async def _set(self, typed: wording.Typed) -> str:
        self._require_ready()
        if (earlier := self._goals.get()) and earlier.is_open:
            raise UsageError("a goal is open already. /goal resume goes on with it, and /goal drop ends it")
        if not typed.objective:
            raise UsageError(f"a goal begins with its objective. For example: {wording.EXAMPLE}")
        checks = [Check(run, run, cwd=self._folder) for run in dict.fromkeys(typed.checks)] or list(self._api.checks)
        if not checks:
            raise UsageError(
                f"a goal needs a check, since nothing else can complete it. For example: {wording.EXAMPLE}"
            )
        until = Until(checks, name=os.urandom(6).hex(), **typed.budget)
        if await self._api.passes(checks):  # the model's first word would complete it
            raise UsageError(_PASSING)
        self._goals.set(Goal(stage="active", objective=typed.objective, until=until), with_prompt=True)
        return typed.objective

    def _rebudget(self, typed: wording.Typed) -> None:
        if typed.objective or typed.checks or not typed.budget:
            raise UsageError("/goal budget takes totals, such as --usd 5, --time 1h, --tokens 2m, or --usd none")
        self._require_idle()
        goal = self._open()
        self._goals.set(replace(goal, until=Until(**asdict(goal.until) | typed.budget)))
        self._show()

    def _require_ready(self) -> None:
        self._require_idle()
        if self._api.mode == "read-only":
            raise UsageError("the session is read-only, so no work can be done towards a goal")

    def _require_idle(self) -> None:
        if self._api.running:
            raise UsageError("a run's budget is fixed when it starts; stop the run first, or wait for it")

    @property
    def _folder(self) -> str:
        """The working folder, from the workspace."""
        here = self._api.project
        return os.path.relpath(here.cwd, here.workspace) if here and here.workspace else "."


def setup(api: ExtensionAPI) -> None:
    keeper = Keeper(api)
    api.add_command("goal", keeper.command)
    api.on("until", keeper.until)
    api.on("remind", keeper.remind)
    api.on("run_start", keeper.begun)
    api.on("event", keeper.observe)
