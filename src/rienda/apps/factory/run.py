"""One pass over an issue's journal: steps that are done once, and what has to be heeded before each."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from rienda.apps.factory import rules, wording, workspaces
from rienda.apps.factory.base import Base
from rienda.apps.factory.crew import Crew, Role
from rienda.apps.factory.exposure import Diff
from rienda.apps.factory.factory import Factory, Terminal
from rienda.apps.factory.record import Begun, Chosen, Done, Halt, Journal, Started, Stood
from rienda.apps.factory.results import Checks
from rienda.core.text import to_json
from rienda.state.store import digest

T = TypeVar("T")

_OUTSIDE = ("comment", "pull request", "review", "merge")  # the disk has the whole journal before one of these begins


class Run:
    """A step is known by its inputs, so a pass finds what earlier ones did, and never mistakes other work for it."""

    def __init__(
        self, factory: Factory, journal: Journal, base: Base, terminal: Terminal | None, *, with_agents: bool
    ) -> None:
        self.factory, self.forge, self.journal, self.base, self.terminal = (
            factory,
            factory.forge,
            journal,
            base,
            terminal,
        )
        (self.start,) = journal.attempt(Started)
        self.issue = self._issue_now = self.start.issue
        self._chosen = journal.last(Chosen) or Chosen(rules.Choice(), None)
        self._crew = Crew(factory, journal, factory.model or self._chosen.model) if with_agents else None
        self._done = {entry.id: entry.result for entry in journal.attempt(Done)}
        self._diffs: dict[str, Diff] = {}

    @property
    def autonomy(self) -> rules.Autonomy:
        """The agents get the issue as it was at the start. A later edit can still tighten the level."""
        issue = replace(self._issue_now, body=f"{self.issue.body}\n{self._issue_now.body}")
        return rules.autonomy(self.base.settings, issue, self._chosen.choice)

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
            "check", inputs, Checks, lambda: workspaces.run_checks(self.factory.clone, self.base, commit)
        )

    async def diff(self, head: str) -> Diff:
        if head not in self._diffs:
            self._diffs[head] = await workspaces.diff_of(self.factory.clone, self.base.commit, head)
        return self._diffs[head]

    async def heed(self) -> None:
        """Reads again what a person may have changed."""
        pauses = self.factory.record.pauses()
        if pause := pauses.get("") or pauses.get(self.issue.key):
            raise Halt("paused", f"by {pause.by}{pause.reason and ': '}{pause.reason}")
        self._issue_now = issue = await self.forge.issue(self.issue.key)
        if not issue.open:
            raise Halt("paused", "the issue is closed")
        if any(label.name == rules.PAUSE_LABEL for label in issue.labels):
            raise Halt("paused", f"the issue has the label {rules.PAUSE_LABEL}")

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
