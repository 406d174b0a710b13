"""Decides whether the work is done, by running the checks on the tree as it is."""

import contextlib
import os
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from rienda.core.entries import Check, Checked, CheckResult, FileChange, Status
from rienda.core.errors import Disconnected, RiendaError
from rienda.core.events import CHECKING
from rienda.engine.approvals import Approvals
from rienda.engine.baseline import Baseline
from rienda.engine.output import Bounds
from rienda.engine.setup import Setup
from rienda.feedback import checks
from rienda.feedback.blocked import recognise
from rienda.state.changes import Changes
from rienda.state.company import ANYWHERE
from rienda.tools.bash import describe_exit

_MOST_RUNS = 3  # of one check in a round


class Verdict:
    """For one run. After `review` has let it end, `status` is how it ends."""

    def __init__(
        self, setup: Setup, frozen: Sequence[Check], approvals: Approvals, bounds: Bounds, changes: Changes | None
    ) -> None:
        self._setup, self._frozen, self._checks = setup, frozen, frozen
        self._approvals, self._bounds, self._changes = approvals, bounds, changes
        self._baseline = Baseline(setup, bounds, changes)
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
        moved, until = await self.look(), self._setup.hooks.until()
        self._checks = until.joined_to(self._frozen) if until else self._frozen
        if until and moved:  # its budget bounds the work, so only the rounds that bring no change are counted
            self._failed_rounds = 0
        due = self._due()
        self.results, self._refused = [], False
        if self._setup.permissions.suspends_checks:
            self._postpone(due)
            return None
        if not due or not await self._may_run(due):
            return None
        untouched = self._changes is None or self._changes.untouched
        if self._changes:
            await self._changes.before_writing()
        self.results = await self._run_until_settled(due)
        self.results = [await self._dated(result, untouched) for result in self.results]
        self._setup.session.record(Checked(results=tuple(self.results)))
        self._failed_rounds = self._failed_rounds + 1 if self.status == "failed" else 0
        if not 0 < self._failed_rounds < self._setup.limits.check_rounds:
            self._failed_rounds = 0
            return None
        return checks.objection(self._checks, self.results)

    async def would_pass(self) -> bool:
        """Tries the checks as a round would, but records no verdict. Raises RiendaError if they may not run."""
        if not await self._may_run(self._checks):
            raise RiendaError(f"the checks cannot be tried. {self.results[0].output}")
        if self._changes:
            await self._changes.before_writing()
        for check in self._checks:
            if not (await self._run(check)).passed:
                return False
        return True

    async def look(self) -> list[str]:
        """Brings `changed` up to date, and returns the paths that have moved since the last look."""
        self.changed, moved = await self._changes.look() if self._changes else ([], [])
        return moved

    def _postpone(self, due: Sequence[Check]) -> None:
        """The journal keeps them owed, so that changes from before the switch do not go unchecked."""
        if waiting := [check for check in due if not check.always]:
            why = "Not run: the session is read-only. It stays due."
            self._setup.session.record(Checked(results=tuple(CheckResult(c.name, False, why) for c in waiting)))

    def _due(self) -> list[Check]:
        if self._setup.boundary is None:
            return []
        known = None if self._changes and self._changes.blind else self.changed
        called_for = checks.due(self._checks, known, self._setup.boundary.workspace)
        failing = {result.name for result in self.results if not result.passed}
        return [check for check in self._checks if check in called_for or check.name in failing]

    async def _may_run(self, due: Sequence[Check]) -> bool:
        """A check runs code that the model may have written, so it needs the sandbox as much as any command."""
        commands = "; ".join(check.run for check in due)
        if refusal := await self._approvals.settle_gap(self._setup.place.sandbox, "check", commands):
            self.results, self._refused = [CheckResult(check.name, False, refusal) for check in due], True
        return not self._refused

    async def _run_until_settled(self, due: Sequence[Check]) -> list[CheckResult]:
        """A pass counts only for the tree that it saw. If a later check changes files, it has to be earned again."""
        results: dict[Check, CheckResult] = {}
        runs, pending = Counter[Check](), list(due)
        while pending:
            check = pending.pop(0)
            runs[check] += 1
            by_another = self._setup.place.sandbox.activity.has_jobs  # one of them may be what changes the files
            results[check] = await self._run(check)
            if not (moved := await self.look()) or not all(result.passed for result in results.values()):
                continue
            stale = [other for other in results if other != check or (by_another and runs[check] == 1)]
            newly_due = [other for other in self._due() if other not in results]
            pending = list(dict.fromkeys([*pending, *stale, *newly_due]))
            if worn := next((other for other in pending if runs[other] == _MOST_RUNS), None):
                cause = f"The checks keep changing {', '.join(moved[:5])}, so this one never saw the final tree."
                results[worn] = CheckResult(worn.name, False, f"{cause} If that is a report, add it to .gitignore.")
                pending.remove(worn)
        return [results[check] for check in self._checks if check in results]

    async def _dated(self, result: CheckResult, untouched: bool) -> CheckResult:
        """Marks a failure that is older than the run. It is a failure all the same."""
        if untouched:
            self._baseline.saw(result)
        check = next(check for check in self._checks if check.name == result.name)
        older = not result.passed and await self._baseline.fails_too(check, result.output)
        return replace(result, failed_before=True) if older else result

    async def _run(self, check: Check) -> CheckResult:
        setup, sandbox, passed = self._setup, self._setup.place.sandbox, False
        setup.session.notify(CHECKING + check.run)
        capture = self._bounds.capture("check", setup.session.emit)
        try:
            folder = os.path.normpath(os.path.join(sandbox.boundary.workspace, check.cwd))
            if await setup.place.lacks(folder):
                raise RiendaError(f"its folder, {folder}, does not exist")
            watching = self._changes.around_command(check.run) if self._changes else contextlib.nullcontext()
            async with watching, self._approvals.clocks.limit(setup.limits.command_seconds):
                with setup.session.company.writing([ANYWHERE]):
                    outcome = await sandbox.run(check.run, folder, capture, sandbox.boundary)
            passed = outcome.code == 0
            notes = [*outcome.notes, *([] if passed else [describe_exit(outcome.code)])]
        except TimeoutError:
            notes = [f"Timed out after {setup.limits.command_seconds:g} s (limits.command_seconds)"]
        except Disconnected:
            capture.finish("")
            raise
        except (OSError, RiendaError) as error:
            notes = [f"It could not run: {error}"]
        output = capture.finish("\n".join(f"[{note}]" for note in notes))
        if not passed and (symptom := recognise(output, sandbox.tier, asks_for_ports=sandbox.asks_for_ports)):
            output += f"\n[{symptom.cause}]"
        return CheckResult(check.name, passed, self._bounds.bound(output))
