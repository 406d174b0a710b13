"""One pass over an issue's journal: steps that are done once, and what has to be heeded before each."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from rienda.apps.factory import rules, wording, workspaces
from rienda.apps.factory.base import Base
from rienda.apps.factory.crew import Crew, Role
from rienda.apps.factory.exposure import Diff, Exposure
from rienda.apps.factory.factory import Factory, Terminal
from rienda.apps.factory.record import Begun, Chosen, Done, Halt, Journal, Started, Stood
from rienda.apps.factory.results import Checks
from rienda.core.text import to_json
from rienda.state.store import digest

T = TypeVar("T")

_OUTSIDE = ("comment", "pull request", "review", "merge")  # the disk has the whole journal before one of these begins


class Tightened(Exception):
    """The level has become stricter, so the pass begins again: a step that is done may now need a person."""


class Run:
    """A step is known by its inputs, so a pass finds what earlier ones did, and never mistakes other work for it."""

    def __init__(
        self, factory: Factory, journal: Journal, base: Base, terminal: Terminal | None, *, with_agents: bool
    ) -> None:
        self.factory, self.forge, self.journal = factory, factory.forge, journal
        self.base, self.terminal = base, terminal
        (self.start,) = journal.attempt(Started)
        self.issue = self._issue_now = self.start.issue
        self._chosen = journal.last(Chosen) or Chosen(rules.Choice(), None)
        self._crew = Crew(factory, journal, factory.model or self._chosen.model) if with_agents else None
        self._done = {entry.id: entry.result for entry in journal.attempt(Done)}
        self._diffs: dict[tuple[str, str], Diff] = {}
        self._exposures: dict[tuple[str, str], Exposure] = {}
        self._level = self.autonomy.level

    @property
    def autonomy(self) -> rules.Autonomy:
        """The agents get the issue as it was at the start. An edit can tighten the level, and none can undo that."""
        asked = [msgspec.convert(d.result, rules.Autonomy) for d in self.journal.attempt(Done) if d.step == "asked"]
        asked += rules.asked_by(self.issue, self.base.settings)
        return rules.autonomy(self.base.settings, self._issue_now, self._chosen.choice, asked)

    @property
    def crew(self) -> Crew:
        if self._crew is None:
            raise Halt("waiting", f"there is work for an agent first: rienda factory run {self.issue.key}")
        return self._crew

    @property
    def published(self) -> str | None:
        """The head that the run has last pushed, or taken over. A push replaces no other."""
        heads = (done.result for done in reversed(self.journal.attempt(Done)) if done.step == "published")
        return next(heads, self.start.published)

    def note_published(self, head: str) -> str:
        return self.remember("published", head, head)

    def digest(self, *inputs: object) -> str:
        return digest(to_json((self.issue.key, self.start.time, *inputs)))[:16]

    def recall(self, name: str, inputs: object, kind: Any) -> Any:
        found = self._done.get(self.digest(name, inputs))
        return None if found is None else msgspec.convert(found, kind)

    def remember(self, name: str, inputs: object, result: T) -> T:
        self._done[step := self.digest(name, inputs)] = plain = msgspec.to_builtins(result)
        self.journal.append(Done(name, step, plain), sync=False)
        return result

    async def step(self, name: str, inputs: object, kind: Any, work: Callable[[], Awaitable[T]]) -> T:
        """`work` is repeated if a crash comes before its result is recorded, so an outside action looks first."""
        if (step := self.digest(name, inputs)) in self._done:
            return msgspec.convert(self._done[step], kind)  # type: ignore[no-any-return]
        await self.heed()
        self.journal.append(Begun(name, step), sync=name in _OUTSIDE)
        self.factory.report(self.issue.key, name)
        return self.remember(name, inputs, await work())

    async def ask(self, role: Role, commit: str, output: type[T], **material: object) -> T:
        material = {"issue": wording.issue(self.issue), **material}
        return await self.step(
            role, (commit, material), output, lambda: self.crew.ask(role, self.base, commit, output, **material)
        )

    async def check(self, commit: str) -> Checks:
        inputs = commit, self.base.checks, self.base.project.settings.workspace.setup
        return await self.step(
            "check", inputs, Checks, lambda: workspaces.run_checks(self.factory.checkouts, self.base, commit)
        )

    async def diff(self, head: str) -> Diff:
        key = await self.factory.clone.fork_point(self.base.commit, head), head
        if key not in self._diffs:
            self._diffs[key] = await workspaces.diff_of(self.factory.clone, self.base.commit, head)
        return self._diffs[key]

    async def exposure(self, head: str) -> Exposure:
        if (key := (self.base.commit, head)) not in self._exposures:
            self._exposures[key] = self.base.exposure(await self.diff(head))
        return self._exposures[key]

    async def heed(self) -> None:
        """Reads again what a person may have changed."""
        self._issue_now = issue = await self.factory.unpaused_issue(self.issue.key)
        for asked in rules.asked_by(issue, self.base.settings):
            if self.digest("asked", asked) not in self._done:
                self.remember("asked", asked, asked)
        before, self._level = self._level, self.autonomy.level
        if rules.is_stricter(self._level, before):
            raise Tightened

    async def say(self, text: str) -> None:
        """On the issue, once."""
        marker, account = f"<!-- rienda {self.digest(text)} -->", self.base.settings.attribution.comments

        async def post() -> None:
            own, comments = await self.forge.identity(account), await self.forge.comments(self.issue.key)
            if not any(own and c.by.name == own.name and c.text.startswith(marker) for c in comments):
                await self.forge.comment(self.issue.key, f"{marker}\n{text}", by=account)

        await self.step("comment", text, None, post)

    async def answer_to(self, digest: str) -> rules.Answer | None:
        comments = await self.forge.comments(self.issue.key)
        return rules.answer_to(digest, [c for c in comments if rules.speaks_for_a_person(c.by, self.base.settings)])

    def stand(self, halt: Halt) -> None:
        stood, last = Stood(halt.state, halt.reason, self.autonomy, halt.request), self.journal.entries()[-1]
        if replace(stood, time=last.time) != last:
            self.journal.append(stood)

    async def confirmed_at_terminal(self, halt: Halt, question: str) -> bool:
        if not (halt.request and self.terminal and self.terminal.is_attended() and await self.factory.person()):
            return False
        self.stand(halt)
        return await self.terminal.confirm(halt.request.text, question)

    async def starter_is_present(self) -> bool:
        attended = self.terminal is not None and self.terminal.is_attended()
        return attended and bool(self.start.by) and self.start.by == await self.factory.person()
