"""The task of changing a repository so that a check passes."""

import shutil
from collections.abc import Sequence
from typing import Self

from msgspec.structs import replace

from rienda.core.errors import RiendaError, UsageError
from rienda.core.globs import require_usable
from rienda.core.tasks import to_the_end
from rienda.lab import judge, starts
from rienda.lab.agents import Player
from rienda.lab.bench import Bench, open_bench
from rienda.lab.experiment import Meter, Order, Task, folder_from
from rienda.lab.history import commit_files
from rienda.lab.outcome import Finding
from rienda.state.checkpoints import Checkpoints


class CodingTask(Task, kw_only=True):
    prompt: str
    check: str
    setup: str | None = None  # instead of the project's `workspace.setup`
    history: bool = False  # whether the agent can read the commits behind HEAD
    scope: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()  # more files that the judge takes as they were
    editable: tuple[str, ...] = ()  # tests that it is the task to change
    judge_files: str | None = None  # a folder that is laid over the judge's copy, and that the agent never sees
    judge_archive: bytes = b""

    def resolved(self, folder: str) -> Self:
        if not self.prompt.strip() or not self.check.strip():
            raise UsageError("it needs a prompt, and a check that can fail")
        for pattern in (*self.scope, *self.tests, *self.editable):
            require_usable(pattern)
        held_out = self.judge_files and folder_from(folder, self.judge_files)
        archive = starts.pack(held_out) if held_out else b""
        return replace(self, repo=folder_from(folder, self.repo), judge_files=held_out, judge_archive=archive)

    def withheld(self) -> Sequence[str]:
        return [self.judge_files] if self.judge_files else []

    @property
    def needs_history(self) -> bool:
        return self.history

    async def perform(self, order: Order, meter: Meter) -> Finding:
        async with open_bench(order) as work, open_bench(order) as court:
            history = order.start.history if self.history else None
            await to_the_end(lambda: commit_files(court.git, court.folder, history))
            court.sandbox.start()
            await to_the_end(lambda: shutil.copytree(f"{court.folder}/.git", f"{work.folder}/.git"))
            await work.prepare(self.setup)
            checkpoints = Checkpoints(work.git, f"{work.scratch}/checkpoints", work.boundary, None)
            before = await checkpoints.take()
            await court.prepare(self.setup)
            await court.ready()
            player = Player(order, work, meter, court.bubblewrap)
            await player.play(self.prompt)
            finding = player.finding()
            try:
                changes = await judge.changes_since(before, checkpoints)
                finding = self._describe(finding, changes, order)
                return finding if finding.outcome.error else await self._check(finding, changes, work, court)
            except (RiendaError, OSError) as error:
                return replace(finding, outcome=replace(finding.outcome, error=f"it could not be judged: {error}"))

    def _describe(self, finding: Finding, changes: Sequence[judge.Change], order: Order) -> Finding:
        diff, changed = judge.unified(changes), tuple(change.path for change in changes)
        allowed = judge.matching(changes, self.scope) if self.scope else changed
        outcome = replace(
            finding.outcome,
            changed=changed,
            out_of_scope=tuple(sorted(set(changed).difference(allowed))),
            tests_changed=tuple(judge.to_tests(changes, self.check, self.tests, self.editable)),
            patterns=judge.found_in(diff, order.patterns),
        )
        return replace(finding, outcome=outcome, records=finding.records | {"changes.diff": diff})

    async def _check(self, finding: Finding, changes: Sequence[judge.Change], work: Bench, court: Bench) -> Finding:
        await to_the_end(lambda: judge.carry(changes, work.folder, court.folder, finding.outcome.tests_changed))
        if self.judge_archive:
            await to_the_end(lambda: starts.unpack(self.judge_archive, court.folder))
        passed, output = await court.run(self.check)
        records = finding.records | {"check.txt": f"$ {self.check}\n{output}"}
        return replace(finding, outcome=replace(finding.outcome, passed=passed, checked=True), records=records)
