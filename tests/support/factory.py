"""A toy repository for the factory, and a scripted model that plays every phase."""

import inspect
import json
import re
from collections import Counter

from rienda.apps.factory import commands
from rienda.apps.factory.factory import open_factory
from rienda.apps.factory.stand_in import phase_of
from rienda.testing import Reply, ScriptedModel, call
from support.project import commit

CHECKS = '[[checks]]\nname = "open"\nrun = "sh check.sh"\n'
ISSUE = "issues/open.md"
YES = {"approves": True, "summary": "It holds."}
_LOW = {"level": "low", "reason": "It is small."}
FRAME = {
    "problem": "The shop is shut.",
    "acceptance": ["The sign says open."],
    "risks": dict.fromkeys(("value", "usability", "feasibility", "viability"), _LOW),
}
DESIGN = {"approach": "Turn the sign.", "files": ["sign.txt"], "tests": []}
DELIVERY = {"title": "Open the shop", "summary": "The sign says open."}
TURN_THE_SIGN = call("bash", command="echo open > sign.txt")
_USUAL = {
    "frame": [FRAME],
    "design": [DESIGN],
    "build": [TURN_THE_SIGN, "Done."],
    "test": [YES],
    "security": [YES],
    "deliver": [DELIVERY],
    "review": [YES],
}


def shop(folder, settings='level = "reviewed"\n', issue="# Open the shop\n", **files):
    """Commits a shop whose check passes once sign.txt says `open`."""
    own = {"sign.txt": "shut\n", "check.sh": "grep -q open sign.txt\n", "harness.toml": CHECKS}
    commit(folder, {**own, "factory.toml": settings, ISSUE: issue, **files})
    return folder


def no(finding):
    return {"approves": False, "summary": "It does not hold.", "findings": [finding]}


class Team(ScriptedModel):
    """Each keyword is the script of a phase's agents, whose last step repeats. A dict is a typed answer.

    A tuple of scripts is for the first agent, the second and so on. `agents` has the phase of each, in order.
    """

    def __init__(self, price=None, usage=None, **scripts):
        super().__init__(price=price)
        self._scripts, self._usage = _USUAL | scripts, usage
        self.agents, self._turns, self._nth = [], Counter(), {}

    async def respond(self, request, draft):
        self.steps.append(self._play)
        await super().respond(request, draft)

    def seen_by(self, phase):
        return [seen for seen in self.requests if phase_of(seen) == phase]

    async def _play(self, seen):
        phase, agent = phase_of(seen), re.search(r"<issue-(\w+)>", seen.messages[0].text)[1]
        if agent not in self._nth:
            self._nth[agent] = self.agents.count(phase)
            self.agents.append(phase)
        script = self._scripts[phase]
        script = script[min(self._nth[agent], len(script) - 1)] if isinstance(script, tuple) else script
        step = script[min(self._turns[agent], len(script) - 1)]
        self._turns[agent] += 1
        step = step(seen) if callable(step) else step
        step = await step if inspect.isawaitable(step) else step
        step = json.dumps(step) if isinstance(step, dict) else step
        return Reply(step, usage=self._usage) if isinstance(step, str) else step


class Present:
    """A person at the terminal, who gives `answers` in turn."""

    def __init__(self, *answers):
        self._answers, self.asked = list(answers), []

    def is_attended(self):
        return True

    async def confirm(self, text, question):
        self.asked.append((question, text))
        return self._answers.pop(0)


async def run(folder, model, issue=ISSUE, github=None, **choices):
    """One `factory run`, by a factory that knows only what is on disk."""
    async with open_factory(folder, model=model, github=github) as factory:
        reference = str(folder / issue) if issue.endswith(".md") else issue
        return await commands.advance(factory, await factory.forge.issue(reference), **choices)


async def approve(folder, model, issue="open", github=None, **answer):
    async with open_factory(folder, model=model, github=github) as factory:
        found = await factory.forge.issue(issue)
        await commands.approve(factory, found, **answer)
        return await commands.advance(factory, found)
