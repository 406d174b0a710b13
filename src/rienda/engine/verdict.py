"""Decides whether the work is done, by running the checks on the tree as it is."""

import asyncio
from collections.abc import Sequence

from rienda.core.entries import Check, Checked, CheckResult, FileChange, Status
from rienda.core.errors import RiendaError
from rienda.core.events import Notice, OutputDelta
from rienda.engine.approvals import Approvals
from rienda.engine.output import Bounds, Capture
from rienda.engine.setup import Setup
from rienda.feedback import checks
from rienda.feedback.blocked import recognise
from rienda.policy.gate import Decision
from rienda.state.changes import Changes
from rienda.tools.bash import describe_exit


class Verdict:
    """For one run. After `review` has let it end, `status` is how it ends."""

    def __init__(
        self, setup: Setup, frozen: Sequence[Check], approvals: Approvals, bounds: Bounds, changes: Changes | None
    ) -> None:
        self._setup, self._checks = setup, frozen
        self._approvals, self._bounds, self._changes = approvals, bounds, changes
        self._failed_rounds = 0
        self._refused = False
        self.results: list[CheckResult] = []
        self.changed: list[FileChange] = []

    @property
    def status(self) -> Status:
        if self.results and not self._refused:
            return "verified" if all(result.passed for result in self.results) else "failed"
        return "blocked" if self._refused or any(d.unattended for d in self._approvals.denied) else "unverified"

    async def review(self) -> str | None:
        """What the model must hear before it may finish, or None if the run can end."""
        await self.look()
        known = None if self._changes and self._changes.blind else self.changed
        due = checks.due(self._checks, known, self._setup.boundary.workspace) if self._setup.boundary else []
        self.results, self._refused = [], False
        if not due or not await self._may_run(due):
            return None
        if self._changes:
            await self._changes.before_writing()
        await self._run_all(due)
        # A check that formats, or a background job, can leave a tree that the checks have not seen.
        if self._changes and await self._changes.touched_since_last_look() and self.status == "verified":
            await self._run_all(due)
        await self.look()
        self._setup.session.record(Checked(results=tuple(self.results)))
        self._failed_rounds = self._failed_rounds + 1 if self.status == "failed" else 0
        if not 0 < self._failed_rounds < self._setup.limits.check_rounds:
            self._failed_rounds = 0
            return None
        return checks.objection(due, self.results)

    async def look(self) -> None:
        self.changed = await self._changes.now() if self._changes else []

    async def _may_run(self, due: Sequence[Check]) -> bool:
        """A check runs code that the model may have written, so it needs the sandbox as much as any command."""
        sandbox = self._setup.place.sandbox
        await sandbox.ready()
        if gap := sandbox.gap():
            asking = Decision("ask", "sandbox", gap.reason, gap.remedy)
            if refusal := await self._approvals.settle(asking, "check", "; ".join(check.run for check in due)):
                self.results, self._refused = [CheckResult(check.name, False, refusal) for check in due], True
        return not self._refused

    async def _run_all(self, due: Sequence[Check]) -> None:
        self.results = [await self._run(check) for check in due]

    async def _run(self, check: Check) -> CheckResult:
        setup, sandbox = self._setup, self._setup.place.sandbox
        setup.session.emit(Notice(text=f"Checking: {check.run}"))
        capture = Capture(
            setup.limits, lambda text: setup.session.emit(OutputDelta(call_id="check", text=self._bounds.redact(text)))
        )
        passed = False
        try:
            async with asyncio.timeout(setup.limits.command_seconds):
                outcome = await sandbox.run(
                    check.run, check.cwd or sandbox.boundary.workspace, capture, sandbox.boundary
                )
            passed = outcome.code == 0
            notes = [*outcome.notes, *([] if passed else [describe_exit(outcome.code)])]
        except TimeoutError:
            notes = [f"Timed out after {setup.limits.command_seconds:g} s (limits.command_seconds)"]
        except (OSError, RiendaError) as error:
            notes = [f"It could not run: {error}"]
        output = capture.finish("\n".join(f"[{note}]" for note in notes))
        if not passed and (symptom := recognise(output, sandbox.tier)):
            output += f"\n[{symptom.cause}]"
        return CheckResult(check.name, passed, self._bounds.bound(output))
