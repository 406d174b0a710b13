"""One copy of a trial's files, and the sandbox in which the lab's own commands run on it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from rienda.core.errors import RiendaError, UsageError
from rienda.core.tasks import to_the_end
from rienda.engine.midway import Midway
from rienda.engine.output import Capture
from rienda.engine.permissions import Permissions
from rienda.environment.copies import temporary_folder
from rienda.harness.boundaries import build_boundary, build_policy, build_sandbox
from rienda.harness.project import Project
from rienda.lab.experiment import Order
from rienda.lab.starts import find_git, lay_out
from rienda.policy.gate import Decision
from rienda.tools.bash import describe_exit

_LAST_LINES = 20


@contextlib.asynccontextmanager
async def open_bench(order: Order) -> AsyncIterator["Bench"]:
    """Nothing of it is left afterwards."""
    async with temporary_folder() as scratch:
        await to_the_end(lambda: lay_out(order.start, order.variant, f"{scratch}/work"))
        async with contextlib.aclosing(Bench(order, scratch)) as bench:
            yield bench


class Bench:
    """`folder` holds the files. The `scratch` around it is out of the sandbox's reach."""

    def __init__(self, order: Order, scratch: str) -> None:
        self.scratch, self.folder = scratch, f"{scratch}/work"
        overrides = {"policy": {"mode": "auto"}, "sandbox": {} if order.sandbox else {"tier": "off"}}
        project = Project.find(self.folder, workspace=self.folder, overrides=overrides, trust=order.start.trusted)
        self.settings = settings = project.settings
        policy = build_policy(settings, self.folder)
        self.boundary = build_boundary(settings, policy, self.folder, None, project.folders.all, ())
        self.sandbox = build_sandbox(settings, self.boundary, None, None)
        permissions = Permissions(policy, self.folder, self.boundary.home, None)
        self._midway = Midway(self.sandbox, permissions, _unattended, False)
        self.git = find_git(self.boundary)

    async def ready(self) -> None:
        await self.sandbox.ready()
        if gap := self.sandbox.gap():
            raise UsageError(f"{gap.reason}. To fix it: {gap.remedy}")

    @property
    def bubblewrap(self) -> str | None:
        """The program, once the sandbox has shown that it works here."""
        return self.sandbox.program("bwrap") if self.sandbox.tier == "bubblewrap" else None

    async def prepare(self, setup: str | None) -> None:
        """Runs `setup`, or else the project's own."""
        if command := setup or self.settings.workspace.setup:
            passed, output = await self.run(command)
            if not passed:
                raise RiendaError("\n".join([f"set-up failed: {command}", *output.splitlines()[-_LAST_LINES:]]))

    async def run(self, command: str) -> tuple[bool, str]:
        """Whether it succeeded in time, and what it printed."""
        await self.ready()
        limits = self.settings.limits
        capture = Capture(limits, lambda _: None)
        try:
            async with asyncio.timeout(limits.command_seconds):
                ended = await self.sandbox.run(command, self.folder, capture, self.sandbox.boundary)
        except TimeoutError:
            return False, capture.finish(f"[Timed out after {limits.command_seconds:g} s (limits.command_seconds)]")
        ending = [*ended.notes, f"[{describe_exit(ended.code)}]"] if ended.code else []
        return not ended.code, capture.finish("\n".join(ending))

    async def aclose(self) -> None:
        await self._midway.close()
        await self.sandbox.close()


async def _unattended(decision: Decision, *_: str) -> str | None:
    return None if decision.verdict == "allow" else f"Blocked: {decision.reason}. To allow it: {decision.remedy}."
