"""Works through the list, with one fresh session for each feature. All that one leaves to the next is in the files."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

from rienda import Agent, Check, Event, Result, SessionChoice, Until, UsageError
from rienda.core.entries import Status
from rienda.core.events import Value
from rienda.core.quoting import code, code_block
from rienda.harness.project import Project
from rienda.harness.tryout import Tried, last_lines
from rienda.repo.features import notes
from rienda.repo.features.board import STATUS, Board
from rienda.repo.features.judges import judges
from rienda.repo.features.listing import LIST, Feature
from rienda.repo.features.verifying import attempt, verify
from rienda.repo.files import read_text, template, write_text

_RECORD = (LIST, STATUS, notes.PROGRESS, notes.HANDOFF)
_STOPPING = ("error", "limit", "aborted")  # the next session would fare no better
_MOST_NAMED = 20


def _listed(patterns: Sequence[str]) -> str:
    named, rest = patterns[:_MOST_NAMED], len(patterns[_MOST_NAMED:])
    more = f" and {rest} more of the existing tests (add new ones in files of their own)" if rest else ""
    return ", ".join(code(pattern.removeprefix("./")) for pattern in named) + more


class Session(Value):
    feature: str
    result: Result


class Work:
    """`arguments` are keywords of `Agent.from_project`. `usd` and `seconds` are for all the sessions together."""

    def __init__(
        self,
        project: Project,
        arguments: dict[str, Any],
        *,
        usd: float | None = None,
        seconds: float | None = None,
        listener: Callable[[Event], None] = lambda _: None,
        announce: Callable[[str], object] = lambda _: None,
    ) -> None:
        if project.settings.policy.mode == "read-only":
            raise UsageError("no feature can be built in read-only mode")
        self._project, self._arguments, self._listener, self._announce = project, arguments, listener, announce
        self._usd, self._deadline = usd, seconds and time.monotonic() + seconds
        self._checks = {check.title: check.run for check in project.settings.checks}
        self.sessions: list[Session] = []
        self.stopped: Status | None = None  # how it ended, if that was early

    async def run(self, only: Sequence[str] = ()) -> None:
        """No recorded pass is believed: each is earned again first. A feature gets one turn at most."""
        board = Board(self._project)
        wanted = {board.named(name).id for name in only}
        await verify(board, board.having("passing", "failing"), self._say)
        taken: set[str] = set()
        while not self.stopped:
            board = Board(self._project)  # a person may have added to the list meanwhile
            ready = (f for f in board.ready() if f.id not in taken and (f.id in wanted or not wanted))
            if (feature := next(ready, None)) is None:
                return
            taken.add(feature.id)
            if board.standing(feature).status == "not_started" and await verify(board, [feature]):
                self._announce(f"{feature.id} passes already")
            else:
                await self._session(board, feature, await self._excused(board, feature))

    async def _excused(self, board: Board, feature: Feature) -> tuple[str, ...]:
        """A check that fails already, as on the tests of later features, cannot be asked of this one.

        That is settled before its first session, so a later one is not excused from what an earlier one broke.
        """
        if (excused := board.standing(feature).excused) is None:
            excused = tuple([name for name, run in self._checks.items() if not (await attempt(board, run)).passed])
        for name in excused:
            self._announce(f"The check {name} failed before the work on {feature.id} began, so it is not required")
        return excused

    def _say(self, feature: Feature, tried: Tried) -> None:
        self._announce(f"{feature.id} passes" if tried.passed else f"{feature.id} no longer passes: {tried.reason}")

    def _goal(self, board: Board, feature: Feature, excused: Sequence[str]) -> Until | None:
        """None if the budget is spent."""
        usd = self._usd and self._usd - sum(session.result.usage.cost or 0 for session in self.sessions)
        seconds = self._deadline and self._deadline - time.monotonic()
        if any(left is not None and left <= 0 for left in (usd, seconds)):
            return None
        checks = [Check(f"feature {each.id}", each.verify) for each in (feature, *board.having("passing"))]
        if board.standing(feature).status != "not_started":  # an earlier session's changes have yet to pass these
            checks += [Check(name, run) for name, run in self._checks.items() if name not in excused]
        return Until(checks, usd=usd, seconds=seconds, name=f"feature {feature.id}")

    async def _session(self, board: Board, feature: Feature, excused: tuple[str, ...]) -> None:
        if (until := self._goal(board, feature, excused)) is None:
            self.stopped = "limit"
            self._announce(f"The budget is spent, so {feature.id} was not started")
            return
        protected = [*(f"./{name}" for name in _RECORD), *judges(board.root, board.features, feature)]
        prompt = template("feature.md").format(
            id=feature.id,
            behaviour=feature.behaviour.strip(),
            verify=code_block(feature.verify.strip()),
            protected=_listed(protected),
            handoff=notes.state_of_work(board),
        )
        if not self.sessions:  # an agent that cannot be made, as without a model, must leave no feature active
            async with Agent.from_project(board.root, session=SessionChoice(keep=False), **self._arguments):
                pass
        self._announce(f"Working on {feature.id}")
        notes.start(board, feature, excused)
        listed, ended = read_text(board.root, LIST) or "", list[Result]()
        try:
            async with self._agent(board, protected, excused) as agent:
                agent.subscribe(self._listener)
                agent.subscribe(lambda event: ended.append(event) if isinstance(event, Result) else None)
                await agent.run(prompt, until=until)
        except asyncio.CancelledError:
            self.stopped = "aborted"
            if not ended:
                raise
        self.sessions.append(Session(feature.id, result := ended[-1]))
        board.last_session = tuple(notes.evidence(result, excused))
        board.save()
        self._put_back_the_list(board, listed)
        self.stopped = self.stopped or (result.status if result.status in _STOPPING else None)
        await self._judge(board, feature, result)
        notes.log(board, feature, board.last_session)
        notes.hand_off(board)

    def _agent(self, board: Board, protected: list[str], excused: Sequence[str]) -> Agent:
        """An excused check is made to watch only the list, which no session changes, so it is never due."""
        settings = self._arguments.get("settings", {})
        policy = settings.get("policy", {})
        settings = settings | {"policy": policy | {"protected": [*policy.get("protected", ()), *protected]}}
        unwatched = [(name, run) for name, run in self._checks.items() if name in excused]
        settings["checks"] = [{"name": name, "run": run, "paths": [f"./{LIST}"]} for name, run in unwatched]
        return Agent.from_project(board.root, **self._arguments | {"settings": settings})

    def _put_back_the_list(self, board: Board, listed: str) -> None:
        """In a sandbox only a person can have changed the list. Without one it may be the model, so it is set aside."""
        if self._project.settings.sandbox.tier == "off" and (now := read_text(board.root, LIST)) != listed:
            write_text(board.root, aside := f"{LIST}.rejected", now or "")
            write_text(board.root, LIST, listed)
            self._announce(f"{LIST} changed during a session that had no sandbox. The change is moved to {aside}")

    async def _judge(self, board: Board, feature: Feature, result: Result) -> None:
        """A pass has to hold in a new sandbox too, without the servers and temporary files that the model left."""
        if result.status == "verified":
            if (tried := await attempt(board, feature.verify)).passed:
                board.record(feature, tried, result.session)
                return
            reason, output = f"It passed in the session, but not in a new sandbox: {tried.reason}", tried.output
        else:
            failed = [check for check in result.checks if not check.passed]
            names = f" ({', '.join(check.name for check in failed)})" if failed else ""
            reason, output = f"{result.status}: {result.reason}{names}", last_lines(failed[0].output if failed else "")
        cut_short = result.status in ("error", "aborted")
        board.leave(feature, "in_progress" if cut_short else "blocked", reason, output, result.session)
        if self.stopped != "aborted" and result.changed:
            await verify(board, board.having("passing"), self._say)
