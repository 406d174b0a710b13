"""`/plan`: the session is read-only until the person has approved a plan. The plan is the model's reply."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from rienda import UsageError
from rienda.batteries.recorded import Record, Recorded, correction, in_sight

if TYPE_CHECKING:
    from rienda import ExtensionAPI

_OPENING = "Plan mode is "
_ON = (
    "on: only the user can end it. Do not carry out the task yet. Read what you need, and ask about what only the user "
    'can decide. Then reply with a plan in Markdown under the heading "# Plan": the goal, the steps with the files '
    "that each changes, and how to check the result. It must be enough for someone who has not seen this conversation."
)
_OVER = "off."
_HEADING = re.compile(r"^#{1,3} +\W{0,3}(?:\w+ )?plan\b", re.IGNORECASE | re.MULTILINE)
_HERE, _FRESH, _EDIT, _STAY = "Carry it out", "Carry it out in a fresh context", "Edit it", "Keep planning"


class Plan(Record, frozen=True):
    stage: Literal["planning", "approved", "dropped"]
    text: str = ""
    fresh: bool = False  # it was approved for a fresh context


class Planner:
    def __init__(self, api: ExtensionAPI) -> None:
        self._api, self._plans = api, Recorded(api, "plan", Plan)
        self._clearing = False  # whether the approval that is on its way is for a fresh context
        self._plans.follow(self._changed)

    async def command(self, argument: str) -> str | None:
        match argument.strip():
            case "" if self._draft and self._api.attended and not self._api.running:
                return await self._review()
            case "" | "on":
                self._begin()
            case "off":
                self._leave()
            case "show":
                plan = self._plans.get()
                self._api.notify(plan.text if plan and plan.text else "There is no plan.")
            case "edit":
                await self._edit()
                return await self._review()
            case "approve" | "fresh" as how:
                self._require_idle()
                return self._approve(fresh=how == "fresh")
            case task:
                self._begin()
                return task
        return None

    async def finished(self, _reply: object) -> None:
        """A reply without the heading is a question or a remark, and takes the place of no plan that has one."""
        if (plan := self._planning) is None or not (text := self._last_reply()):
            return
        heading = _HEADING.search(text)
        if heading or not _HEADING.search(plan.text):
            self._plans.set(replace(plan, text=text[heading.start() :] if heading else text))
        if not self._api.attended:
            self._api.notify("This is only a plan. To carry it out, resume the session with /plan approve.")
        elif heading and (prompt := await self._review()):
            self._api.prompt(prompt)

    def mode_reminder(self) -> str | None:
        return correction(self._api, _OPENING, _ON if self._planning else None, _OVER)

    def draft_reminder(self) -> str | None:
        """After the person's edit, or a compaction."""
        draft = self._draft
        return f"The plan now stands as follows.\n\n{draft}" if draft and not in_sight(self._api, draft) else None

    @property
    def _planning(self) -> Plan | None:
        return plan if (plan := self._plans.get()) and plan.stage == "planning" else None

    @property
    def _draft(self) -> str:
        return plan.text if (plan := self._planning) else ""

    def _changed(self, plan: Plan | None) -> None:
        planning = plan is not None and plan.stage == "planning"
        self._api.hold_read_only(planning)
        self._api.set_status("planning" if planning else "")
        clearing, self._clearing = self._clearing, False
        if clearing and plan and plan.fresh:
            self._api.clear_context()

    def _begin(self) -> None:
        if not self._planning:
            self._plans.set(Plan(stage="planning"))
        self._api.notify("Plan mode: nothing can be written until you approve a plan. /plan off leaves it.")

    def _leave(self) -> None:
        if plan := self._planning:
            self._plans.set(replace(plan, stage="dropped"))
        self._api.notify("Plan mode is off.")

    async def _review(self) -> str | None:
        """The prompt that carries out the plan, if the person approves it."""
        while (choice := await self._api.ask("What now?", [_STAY, _HERE, _FRESH, _EDIT])) == _EDIT:
            await self._edit()
        if choice in (_HERE, _FRESH):
            return self._approve(fresh=choice == _FRESH)
        self._api.notify("Still planning. Say what to change, or decide with /plan.")
        return None

    async def _edit(self) -> None:
        plan = self._require_draft()
        if not self._api.attended:
            raise UsageError("nobody is here to edit the plan; say what to change in a prompt")
        edited = (await self._api.edit("Edit the plan", plan.text) or "").strip()
        if edited and edited != plan.text:
            self._plans.set(replace(plan, text=edited))
            self._api.notify("The plan is now as you edited it.")

    def _approve(self, *, fresh: bool) -> str:
        """The prompt holds the whole plan, since it is the person's words that a compaction keeps."""
        plan, self._clearing = self._require_draft(), fresh
        self._plans.set(replace(plan, stage="approved", fresh=fresh), with_prompt=True)
        return f"I approve this plan. Carry it out.\n\n{plan.text}"

    def _require_draft(self) -> Plan:
        if (plan := self._planning) is None or not plan.text:
            raise UsageError("no plan is waiting. /plan TASK asks for one")
        return plan

    def _require_idle(self) -> None:
        if self._api.running:
            raise UsageError("the model is still at work, and the plan may change; approve it when that is done")

    def _last_reply(self) -> str:
        """The output limit may have split it, with a request to go on between the pieces."""
        messages = list(self._api.context)
        pieces = [messages.pop().text]
        for message in reversed(messages):
            if getattr(message, "stop", "") == "truncated":
                pieces.append(message.text)
            elif getattr(message, "source", "") != "harness":
                break
        return "".join(reversed(pieces)).strip()


def setup(api: ExtensionAPI) -> None:
    planner = Planner(api)
    api.add_command("plan", planner.command)
    api.on("remind", planner.mode_reminder)
    api.on("remind", planner.draft_reminder)
    api.on("finish", planner.finished)
