"""Whether a failure is older than the run. Where that cannot be known for sure, the answer is no."""

import asyncio
import contextlib
import os
import time

from rienda.core.boundary import Boundary
from rienda.core.entries import Check, Checked, CheckResult
from rienda.core.errors import RiendaError
from rienda.engine.output import Bounds
from rienda.engine.setup import Setup
from rienda.feedback import checks
from rienda.state.changes import Changes
from rienda.tools.bash import describe_exit


class Baseline:
    """How the checks fare on the tree as the run found it. Each is tried there once at most, after it has failed."""

    def __init__(self, setup: Setup, bounds: Bounds, changes: Changes | None) -> None:
        self._setup, self._bounds, self._changes = setup, bounds, changes
        self._failures: dict[str, str] = {}  # the output of each check there; empty if it passed, or is unknown
        self._old_text = ""  # of the changed files, which a traceback quotes
        self._inherited = changes is not None and not changes.untouched  # from an earlier run that did not finish
        self._began = time.time_ns()

    def saw(self, result: CheckResult) -> None:
        """Takes a result from the tree itself, at a time when nothing had touched it."""
        self._failures.setdefault(result.name, "" if result.passed else result.output)

    async def fails_too(self, check: Check, output: str) -> bool:
        """`output` is that of its failure now."""
        if not checks.ran_to_its_end(output):
            return False
        if check.name not in self._failures:
            self._failures[check.name] = self._recalled(check) if self._inherited else await self._tried(check)
        return checks.recurs(self._failures[check.name], output, self._old_text)

    def _recalled(self, check: Check) -> str:
        rounds = self._setup.session.journal.branch(Checked)
        results = [result for checked in rounds for result in checked.results if result.name == check.name]
        return results[-1].output if results and results[-1].failed_before else ""

    async def _tried(self, check: Check) -> str:
        """Only bubblewrap can show a copy at the workspace's own path. At any other, an editable install or an
        absolute path would lead back to the changed files."""
        from rienda.core.tasks import to_the_end
        from rienda.environment.copies import temporary_folder
        from rienda.environment.rewound import Moment, rewind
        from rienda.state.versions import GIT_MODES

        setup, host = self._setup, self._setup.boundary
        if host is None or self._changes is None or setup.place.sandbox.tier != "bubblewrap":
            return ""
        if setup.place.sandbox.activity.has_jobs:  # one could put a link in the place of a folder that is to be mounted
            return ""
        with contextlib.suppress(RiendaError, OSError):
            moment = Moment(self._began, setup.place.sandbox.turnover(self._began))
            files = await self._changes.originals()
            originals = {name: (file.data, GIT_MODES[file.kind]) if file else None for name, file in files.items()}
            self._old_text += "".join(file.data.decode(errors="replace") for file in files.values() if file)
            async with temporary_folder() as scratch:
                boundary = await to_the_end(lambda: rewind(host, setup.repository, moment, originals, scratch))
                setup.session.notify(f"Checking whether it failed before this run: {check.run}")
                return await self._run(check, boundary)
        return ""

    async def _run(self, check: Check, boundary: Boundary) -> str:
        sandbox, capture = self._setup.place.sandbox.apart(boundary), self._bounds.capture("check", lambda _: None)
        try:
            await sandbox.ready()
            async with asyncio.timeout(self._setup.limits.command_seconds):
                outcome = await sandbox.run(
                    check.run, os.path.join(boundary.workspace, check.cwd), capture, sandbox.boundary
                )
        finally:
            await sandbox.close()
        return self._bounds.redact(capture.finish(f"[{describe_exit(outcome.code)}]")) if outcome.code else ""
