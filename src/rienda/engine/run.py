"""One run, from the prompt to the result: it opens the record, holds the clock, and always closes with evidence."""

from __future__ import annotations

import asyncio
import contextlib
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rienda.core.entries import Result, RunStart, Status
from rienda.core.errors import LimitReached, RiendaError
from rienda.core.messages import UserMessage
from rienda.core.text import plural
from rienda.engine.approvals import Approvals
from rienda.engine.calls import Calls
from rienda.engine.loop import Loop
from rienda.engine.output import Bounds
from rienda.engine.prefix import make_prefix
from rienda.engine.replies import Replies
from rienda.engine.setup import Setup
from rienda.engine.tracking import track_changes
from rienda.engine.verdict import Verdict
from rienda.feedback import checks, evidence
from rienda.policy.limits import Budget
from rienda.state.journal import JournalError
from rienda.state.standing import standing

if TYPE_CHECKING:
    from rienda.engine.answers import TypedAnswer


class Run:
    """It builds the small objects that live as long as one run does. The turns themselves are the `Loop`'s."""

    def __init__(self, setup: Setup, answer: TypedAnswer[Any] | None = None) -> None:
        session, boundary, parent = setup.session, setup.boundary, setup.parent
        before = standing(session.journal, boundary.workspace if boundary else None)
        if until := setup.hooks.until():
            setup = until.narrowing(setup, before.spent)
        self._setup, self._session, self._answer = setup, session, answer
        self._checks = checks.freeze(setup.checks, before.owed)
        drawn_on, background = (parent.calls.budget, parent.background) if parent else (None, False)
        self._budget = Budget(setup.limits, before.spent, drawn_on, background)
        self._approvals = Approvals(session, setup.approver, setup.permissions, setup.place.own_sandbox, parent)
        self._owed = [check.run for check in before.owed if check.run not in {given.run for given in setup.checks}]
        self._changes = None if parent else track_changes(setup, before)
        bounds = Bounds(setup)
        self._context_files = setup.context_files() if setup.context_files else None
        self._calls = Calls(setup, self._approvals, bounds, parent.changes if parent else self._changes, self._budget)
        self._verdict = Verdict(setup, self._checks, self._approvals, bounds, self._changes)
        replies = Replies(setup, self._budget, bounds, self._warm_up)
        self._loop = Loop(setup, replies, self._calls, self._verdict, self._context_files, answer)
        self._working: asyncio.Task[None] | None = None
        self._stopped: tuple[Status, str] | None = None

    def stop(self, status: Status = "aborted", reason: str = "interrupted") -> None:
        """Ends whatever is under way at once. The run still closes its record."""
        if self._stopped is None and not (self._working and self._working.done()):
            self._stopped = status, reason
            if self._working:
                self._working.cancel()

    async def execute(self, prompt: UserMessage | None) -> Result:
        """With no `prompt`, the model carries on from where the session stands."""
        self._open(prompt)
        self._working = working = asyncio.create_task(self._work(prompt))
        clock = None
        if seconds := self._setup.limits.seconds:
            reason = f"the limit of {seconds:g} s was reached"
            clock = asyncio.get_running_loop().call_later(seconds, self.stop, "limit", reason)
        try:
            await asyncio.wait([working])
        except asyncio.CancelledError:
            self.stop()
            await asyncio.wait([working])
            await self._close(working)
            raise
        finally:
            if clock:
                clock.cancel()
        return await self._close(working)

    def _open(self, prompt: UserMessage | None) -> None:
        setup, session, context = self._setup, self._session, self._session.context
        while session.journal.damage:
            session.notify(f"The session's journal was damaged: {session.journal.damage.pop(0)}.")
        for command in self._owed:
            session.notify(
                f"This session has yet to pass an earlier run's check: {command}. A new session is free of it."
            )
        self._session.answer_open_calls()
        session.record(RunStart(model=setup.chosen_model, thinking=setup.thinking, checks=self._checks))
        prefix, earlier = make_prefix(setup, self._context_files), context.prefix
        if (prefix.system, prefix.tools) != (earlier.system, earlier.tools):
            change = "the roster changed" if prefix.tools != earlier.tools else "the instructions changed"
            session.record(replace(prefix, reason=change if context.messages else ""))
        if self._context_files:
            self._context_files.already_given(context.files)
        while setup.inbox.notes:  # they came before the prompt
            session.record(setup.inbox.notes.popleft())
        if prompt:
            session.record(prompt)

    async def _work(self, prompt: UserMessage | None) -> None:
        if self._stopped:
            raise asyncio.CancelledError
        with self._calls.open_to_extensions():
            for note in await self._setup.hooks.notes("run_start", prompt.text if prompt else ""):
                self._loop.tell(note)
            if self._answer:
                self._loop.tell(self._answer.instruction)
            await self._loop.run()

    def _warm_up(self) -> None:
        """The sandbox, the first snapshot and the extensions get ready while the model thinks."""
        parent = self._setup.parent
        if parent and parent.copying and not (copying := parent.copying()).done():
            copying.add_done_callback(self._copied)
            return
        self._setup.hooks.ready()
        tools, sandbox = self._setup.tools.values(), self._setup.place.own_sandbox
        if sandbox and (self._checks or any(tool.needs_workspace for tool in tools)):
            sandbox.start()
        if self._calls.changes and not all(tool.read_only for tool in tools):
            self._calls.changes.start()

    def _copied(self, copying: asyncio.Future[None]) -> None:
        if copying.cancelled() or not self._working or self._working.done():
            return
        if error := copying.exception():
            self.stop("error", str(error))
        else:
            self._warm_up()

    def _ending(self, working: asyncio.Task[None]) -> tuple[Status, str]:
        error = None if working.cancelled() else working.exception()
        if self._stopped or working.cancelled():
            return self._stopped or ("aborted", "interrupted")
        if isinstance(error, LimitReached):
            return "limit", str(error)
        if error:
            return "error", str(error) if isinstance(error, RiendaError) else _describe_bug(error)
        status = self._verdict.status
        failing = sum(not result.passed for result in self._verdict.results)
        reasons = {
            "failed": f"{plural(failing, 'check')} still failing",
            "blocked": "something needed an approval, and nobody was there",
            "unverified": "no check applied",
        }
        return status, reasons.get(status, "")

    async def _close(self, working: asyncio.Task[None]) -> Result:
        await self._calls.children.close()
        await self._approvals.close()
        status, reason = self._ending(working)
        self._session.answer_open_calls()
        changes, sandbox = self._changes, self._setup.place.own_sandbox
        if working.cancelled() or working.exception():
            await self._verdict.look()
        if changes:
            await changes.close()
        files = evidence.mark_tests(self._verdict.changed)
        warnings = [*evidence.warnings(files, changes.blind if changes else None), *self._calls.obstacles]
        if sandbox:
            warnings += sandbox.activity.take_warnings()
        result = Result(
            status=status,
            reason=reason,
            text=self._loop.text,
            session=self._session.journal.id,
            turns=self._budget.turns + self._budget.delegated_turns,
            changed=[file.path for file in files],
            files=files,
            denied=self._approvals.denied,
            checks=self._verdict.results,
            usage=self._budget.usage,
            sandbox=sandbox.tier if sandbox else None,
            warnings=warnings,
        )
        result = self._session.record(result)
        if self._setup.durable:
            with contextlib.suppress(JournalError):  # the session has said so already
                self._session.journal.sync()
        return result


def _describe_bug(error: BaseException) -> str:
    import traceback

    return "unexpected failure, which is a bug:\n" + "".join(traceback.format_exception(error)).rstrip()
