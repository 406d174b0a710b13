"""A session's sandbox: the best tier that works here, one long-lived worker, and a throwaway one for each grant."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from rienda.core.boundary import Boundary, Gap
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.core.globs import display
from rienda.environment.tiers import Tier, how_to_get_bubblewrap

if TYPE_CHECKING:  # none of these is needed before the first request
    from rienda.environment.guard import Guard
    from rienda.environment.launch import Launcher
    from rienda.environment.link import Sink, Worker
    from rienda.environment.survey import Hit, Survey

_LONGEST_ARGUMENT = 100_000  # the kernel takes 128 KB


class Outcome(Value):
    """How a command ended. `code` is negative for a signal; `survivors` is the process group that still runs, or 0."""

    code: int
    survivors: int
    notes: list[str]


class Sandbox:
    """`boundary`, `tier` and the rest are settled once `ready()` has returned."""

    _launcher: Launcher
    _survey: Survey
    _guard: Guard

    def __init__(
        self,
        boundary: Boundary,
        *,
        aside: str | None = None,
        tiers: Sequence[Tier] = ("bubblewrap", "landlock", "none"),
        git_folders: Sequence[str] = (),
        cache: str | None = None,
        withheld: Collection[str] = (),
    ) -> None:
        """`aside` takes what is removed from protected paths. Commands never get the `withheld` variables."""
        self.boundary = boundary
        self.git_folders = git_folders
        self.tier: Tier | None = None
        self.refusals: dict[Tier, str] = {}  # why each better tier did not start
        self.warnings: list[str] = []  # for the person, at the end of the run
        self.last_command_ended = 0.0
        self._tiers = tiers if boundary.enforced else ("none",)
        self._aside, self._cache, self._withheld = aside, cache, withheld
        self._starting: asyncio.Task[None] | None = None
        self._worker: Worker | None = None
        self._mounted: set[Hit] = set()
        self._replacing = asyncio.Lock()
        self._background = False

    def start(self) -> None:
        """Begins to start in the background."""
        self._starting = self._starting or asyncio.create_task(self._start())

    async def ready(self) -> None:
        if self.tier is None:
            self.start()
            assert self._starting
            await asyncio.shield(self._starting)

    async def _start(self) -> None:
        from rienda.environment.link import WorkerLost

        try:
            hits = await asyncio.to_thread(self._prepare)
            for tier in self._tiers:
                boundary = self._launcher.boundary_on(tier)
                try:
                    self._worker = await self._launcher.start(tier, boundary, hits)
                except WorkerLost as reason:
                    self.refusals[tier] = str(reason)
                else:
                    self.tier, self.boundary, self._mounted = tier, boundary, set(hits)
                    return
        except OSError as error:
            raise RiendaError(f"the sandbox could not be prepared: {error}") from None
        causes = "; ".join(f"{tier}: {reason}" for tier, reason in self.refusals.items())
        raise RiendaError(f"the sandbox did not start ({causes}). See `rienda doctor`")

    def _prepare(self) -> list[Hit]:
        from rienda.environment.guard import Guard
        from rienda.environment.launch import Launcher
        from rienda.environment.survey import Survey

        self._launcher = Launcher(self.boundary, self._cache, self._withheld)
        if not self.boundary.enforced:
            return []
        self._survey = Survey(self._launcher.boundary)
        aside = self._aside or f"{self._launcher.scratch}-set-aside"  # beside it, because it must outlive the session
        self._guard = Guard(self._survey, self.git_folders, os.path.join(self._launcher.scratch, "kept"), aside)
        return self._guard.hits()

    def hits(self) -> list[Hit]:
        """The hidden and protected paths that exist now."""
        return self._guard.hits() if self.boundary.enforced else []

    @property
    def landlock_abi(self) -> int:
        return self._worker.landlock_abi if self._worker else 0

    @property
    def upgrade(self) -> str:
        """How to reach the best tier."""
        return how_to_get_bubblewrap(installed=self._launcher.bubblewrap is not None)

    def gap(self) -> Gap | None:
        """Why a command that started now would not be held to the boundary, if it would not."""
        if self.tier == "bubblewrap" or not self.boundary.enforced:
            return None
        if self.tier == "none":
            reason = "no sandbox works on this machine, so a command would run unconfined"
            return Gap(reason, f"{self.upgrade}; or pass --no-sandbox if you supply a boundary yourself")
        from rienda.environment.landlock import exposed

        if not (paths := exposed(self.boundary, self.hits())):
            return None
        name = display(paths[0], self.boundary.workspace)
        remedy = f'{self.upgrade}; or, if commands may read it, add "{name}" to sandbox.readable'
        return Gap(f"the Landlock sandbox cannot hide {name} from commands", remedy)

    @asynccontextmanager
    async def worker(self, boundary: Boundary, hits: list[Hit] | None = None) -> AsyncIterator[Worker]:
        """A worker inside `boundary`. Mounts cannot be widened, so any but the session's own gets a throwaway one."""
        assert self.tier, "await ready() first"
        if boundary is self.boundary or self.tier == "none":
            yield await self._own_worker(self.tier, hits)
            return
        worker = await self._launcher.start(self.tier, boundary, self.hits() if hits is None else hits)
        try:
            yield worker
        finally:
            await worker.close()

    async def _own_worker(self, tier: Tier, hits: list[Hit] | None) -> Worker:
        """Replaces it if it has died, or if its mounts no longer cover what is shielded."""
        async with self._replacing:
            if self._worker is None or not self._worker.alive or self._outdated(hits):
                if self._worker:
                    await self._worker.close()
                hits = self.hits() if hits is None else hits
                self._worker, self._mounted = await self._launcher.start(tier, self.boundary, hits), set(hits)
            return self._worker

    def _outdated(self, hits: list[Hit] | None) -> bool:
        return self.tier == "bubblewrap" and hits is not None and not self._mounted.issuperset(hits)

    async def run(self, script: str, cwd: str, sink: Sink, boundary: Boundary) -> Outcome:
        """Runs `script` with bash, exactly as it is written."""
        launcher, hits, notes = self._launcher, self.hits(), []
        argv = [launcher.shell, "-c", script, "bash"]
        if len(script) * 4 > _LONGEST_ARGUMENT and len(script.encode()) > _LONGEST_ARGUMENT:
            argv = [launcher.shell, launcher.script_path(script)]
        if not os.path.isdir(cwd):
            from rienda.environment.repository import ancestors

            gone, cwd = cwd, next(filter(os.path.isdir, ancestors(cwd)))
            notes.append(f"The working folder {gone} no longer exists, so this ran in {cwd}.")
        if self._background and boundary is self.boundary and self._outdated(hits):
            self._background = False
            notes.append("A hidden or protected file appeared, so the sandbox restarted and background jobs ended.")
        undone: list[str] = []
        try:
            if not boundary.enforced:
                async with self.worker(boundary) as worker:
                    ended = await worker.run(argv, cwd, sink)
            else:
                with self._guard.around(boundary, hits, self.tier == "bubblewrap", undone):
                    async with self.worker(boundary, hits) as worker:
                        ended = await worker.run(argv, cwd, sink)
        finally:
            self.last_command_ended = time.time()
            self.warnings += undone
        survivors = ended.survivors if boundary is self.boundary else 0
        self._background |= bool(survivors)
        return Outcome(ended.code, survivors, notes + undone)

    async def close(self) -> None:
        """Ends every process in it, and removes its private folders."""
        if self._starting:
            await asyncio.gather(self._starting, return_exceptions=True)
        if self._worker:
            await self._worker.close()
        for part in (getattr(self, name, None) for name in ("_survey", "_launcher")):
            if part:
                part.close()
