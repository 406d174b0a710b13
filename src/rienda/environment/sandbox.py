"""A session's sandbox: the best tier that works here, one long-lived worker, and a throwaway one for each grant."""

from __future__ import annotations

import asyncio
import os
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rienda.core.boundary import Boundary, Gap, Root
from rienda.core.effects import Connect, Effect
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.core.globs import display
from rienda.environment.tiers import AUTOMATIC, Tier, how_to_get_bubblewrap

if TYPE_CHECKING:  # none of these is needed before the first request
    from rienda.environment.guard import Guard
    from rienda.environment.launch import Launcher
    from rienda.environment.link import Sink, Worker
    from rienda.environment.scratch import Scratch
    from rienda.environment.services import Gate, Service
    from rienda.environment.survey import Hit, Survey

_LONGEST_ARGUMENT = 100_000  # the kernel takes 128 KB


class Outcome(Value):
    """How a command ended. `code` is negative for a signal; `survivors` is the process group that still runs, or 0."""

    code: int
    survivors: int
    notes: list[str]


async def _nobody_decides(_effect: Effect) -> str:
    return "Denied: no run is under way."


async def _nobody_vouches(_names: str, _contents: str) -> bool:
    return False


class Sandbox:
    """`boundary`, `tier` and the rest are settled once `ready()` has returned."""

    _launcher: Launcher
    _scratch: Scratch

    def __init__(
        self,
        boundary: Boundary,
        *,
        aside: str | None = None,
        tiers: Sequence[Tier] = AUTOMATIC,
        git_folders: Sequence[str] = (),
        cache: str | None = None,
        withheld: Collection[str] = (),
        services: Sequence[Service] = (),
        secrets: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`aside` takes what is removed from protected paths. Commands never get the `withheld` variables.

        For each variable in `secrets` they get a placeholder, which works only with the hosts that are named for it.
        """
        self.boundary = self._whole = boundary  # they differ while it is held read-only
        self._read_only = False
        self._own_roots: set[Root] = set()  # those that it adds to the boundary: its private folders, and the system
        self._outgrown = False  # whether the worker was started inside another boundary
        self._retiring: asyncio.Task[None] | None = None
        self.git_folders = git_folders
        self.tier: Tier | None = None
        self.refusals: dict[Tier, str] = {}  # why each better tier did not start
        self.warnings: list[str] = []  # for the person, at the end of the run
        self.last_command_ended = 0.0
        self.gate: Gate = _nobody_decides  # each run puts its own here
        self.foresee: Callable[[Effect], str] = lambda _: "deny"  # the gate's verdict, without asking anybody
        # Whether changes to protected paths, given by name and content, are the person's own.
        self.vouch: Callable[[str, str], Awaitable[bool]] = _nobody_vouches
        self.notify: Callable[[str], None] = lambda _: None  # tells the person at once
        self.on_command: Callable[[], None] = lambda: None  # called as a command starts, and as it ends
        self._services, self._secrets = services, secrets or {}
        self._tiers = tiers if boundary.enforced else ("none",)
        self._aside, self._cache, self._withheld = aside, cache, withheld
        self._fixed_ports: Sequence[int] | None = None
        self._starting: asyncio.Task[None] | None = None
        self._worker: Worker | None = None
        self._survey: Survey | None = None
        self._guard: Guard | None = None  # neither is needed if the person supplies the boundary
        self._mounted: set[Hit] = set()
        self._replacing = asyncio.Lock()
        self._settling = asyncio.Lock()  # held while the person is asked about changes to protected paths
        self._commands = self._throwaways = 0  # under way
        self.busy = False  # whether something that could change the workspace was left running
        self.sealed_programs = 0  # those that run and cannot
        self._notes: list[str] = []  # for the model, with the next command's result

    def fix_ports(self, ports: Sequence[int]) -> None:
        """Says, before it starts, that it will be granted no port of the host but these, and no socket.

        They are then there from the start, and no connect() has to be held in order to find out what it wants.
        """
        self._fixed_ports = ports

    def hold_read_only(self, held: bool) -> None:
        """While it is held, only its private folders can be written, whatever boundary a call carries.

        Mounts cannot be changed, so a switch ends the worker, with all that runs in it.
        """
        if held == self._read_only:
            return
        self._read_only = held
        if self.tier and (boundary := self._held(self._whole)) != self.boundary:
            self.boundary, self._outgrown = boundary, True
            self._retiring = asyncio.create_task(self._retire(self._retiring))

    def _held(self, boundary: Boundary) -> Boundary:
        if not self._read_only:
            return boundary
        opened = {root for root in boundary.roots if root.access == "write"} - self._own_roots
        roots = tuple(replace(root, access="read") if root in opened else root for root in boundary.roots)
        grants = tuple(grant for grant in boundary.grants if grant.access != "write")
        return replace(boundary, roots=roots, grants=grants) if opened else boundary

    async def _retire(self, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await earlier
        async with self._replacing:
            if self._outgrown and self._worker:
                await self._worker.close()
                await self._undo_background_changes()
                await self._end_own_worker("the mode changed")
            self._outgrown = False

    def start(self) -> None:
        """Begins to start in the background. A start that has failed, as on a full disk, is tried again."""
        if (last := self._starting) is None or (last.done() and not last.cancelled() and last.exception()):
            self._starting = asyncio.create_task(self._start())

    async def ready(self) -> None:
        if self.tier is None:
            self.start()
            assert self._starting
            await asyncio.shield(self._starting)

    async def _start(self) -> None:
        from rienda.environment.link import WorkerLost

        await self._release()
        self.refusals.clear()
        try:
            hits = await asyncio.to_thread(self._prepare)
            self._launcher.fixed_ports = self._fixed_ports
            await self._launcher.serve()
            for tier in self._tiers:
                self._whole = self._launcher.boundary_on(tier)
                self._own_roots = set(self._whole.roots) - set(self.boundary.roots)
                boundary, held = self._held(self._whole), self._read_only
                try:
                    self._worker = await self._launcher.start(tier, boundary, hits)
                except WorkerLost as reason:
                    self.refusals[tier] = str(reason)
                else:
                    self.tier, self.boundary, self._mounted = tier, boundary, set(hits)
                    wanted, self._read_only = self._read_only, held  # it may have been switched meanwhile
                    self.hold_read_only(wanted)
                    return
        except OSError as error:
            raise RiendaError(f"the sandbox could not be prepared: {error}") from None
        causes = "; ".join(f"{tier}: {reason}" for tier, reason in self.refusals.items())
        remedy = self.upgrade if "bubblewrap" in self.refusals else 'set sandbox.tier to "auto"'
        raise RiendaError(f"the sandbox did not start ({causes}). To fix it: {remedy}")

    def _prepare(self) -> list[Hit]:
        from rienda.environment.guard import Guard
        from rienda.environment.launch import Launcher
        from rienda.environment.scratch import Scratch
        from rienda.environment.survey import Survey

        self._scratch = Scratch()
        scratch = self._scratch.path
        self._launcher = Launcher(
            scratch, self.boundary, self._cache, self._withheld, self._services, self._ask, self._secrets
        )
        if network := self._launcher.network:
            self.warnings += network.credentials.problems
        if self.boundary.enforced:
            aside = self._aside or f"{scratch}-set-aside"  # beside it, because it must outlive the session
            self._survey = Survey(self._launcher.boundary)
            self._guard = Guard(self._survey, self.boundary.workspace, self.git_folders, f"{scratch}/kept", aside)
        return self.hits()

    def hits(self) -> list[Hit]:
        """The hidden and protected paths that exist now."""
        return self._guard.hits() if self._guard else []

    def turnover(self, since_ns: int) -> dict[str, bool]:
        """The paths that have come or gone since then, and whether each was missing at that moment."""
        self.hits()
        return self._survey.turnover.since(since_ns) if self._survey else {}

    @property
    def landlock_abi(self) -> int:
        return self._worker.landlock_abi if self._worker else 0

    @property
    def asks_for_ports(self) -> bool:
        """Whether it notices a connection to one of the host's ports. If not, only a rule can grant one."""
        return self._worker is not None and self._worker.doorbell

    @property
    def sealed_folder(self) -> str | None:
        """The temporary folder of sealed programs, or None if this tier or kernel cannot seal one."""
        return self._launcher.sealed_folder if self._worker and self._worker.seals else None

    @property
    def upgrade(self) -> str:
        """How to reach the best tier."""
        return how_to_get_bubblewrap(installed=self._launcher.bubblewrap is not None)

    async def registries(self) -> Sequence[Connect]:
        """Where the user's own package managers download from."""
        return await network.registries.places() if (network := self._launcher.network) else ()

    async def _ask(self, effect: Effect) -> str | None:
        """Few programs show why a connection failed, so the model is told beside the command's output."""
        refusal = await self.gate(effect)
        may_be_a_commands = self._commands or self.busy or not self.sealed_programs
        if refusal and may_be_a_commands and isinstance(effect, Connect) and refusal not in self._notes:
            self._notes.append(refusal)
        return refusal

    async def forward(self, port: int) -> int:
        """Lets the person reach the server on `port` of the sandbox. Returns its port on the host's loopback."""
        await self.ready()
        if self.tier != "bubblewrap" or self._launcher.network is None:
            raise RiendaError("this sandbox has no network of its own, so its servers are on localhost already")
        return await self._launcher.network.forward(port, lambda: self._worker.hatch if self._worker else None)

    @property
    def forwards(self) -> Mapping[int, int]:
        """The host's port for each forwarded one."""
        return network.forwards if self._worker and (network := self._launcher.network) else {}

    def program(self, name: str) -> str | None:
        """Where it is on PATH, passing over any that commands could have written."""
        from rienda.environment.host import find_program

        return find_program(name, self._whole)

    def apart(self, boundary: Boundary) -> Sandbox:
        """Another sandbox on this tier, with the same cache. It is granted nothing, and asks nobody."""
        assert self.tier, "await ready() first"
        unbound = dict.fromkeys(self._secrets, ())
        other = Sandbox(boundary, tiers=(self.tier,), cache=self._cache, withheld=self._withheld, secrets=unbound)
        other.fix_ports(())
        return other

    def gap(self) -> Gap | None:
        """Why a command that started now would not be held to the boundary, if it would not."""
        if self.tier in ("bubblewrap", "seatbelt") or not self.boundary.enforced:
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
    async def worker(self, boundary: Boundary) -> AsyncIterator[Worker]:
        """A worker inside `boundary`, for file operations."""
        if boundary is self.boundary:
            await self._undo_background_changes()
            yield await self._own_worker(self.hits())
        else:
            async with self._guarded_worker(boundary) as worker:
                yield worker

    async def run(self, script: str, cwd: str, sink: Sink, boundary: Boundary) -> Outcome:
        """Runs `script` with bash, exactly as it is written."""
        argv = [self._launcher.shell, "-c", script, "bash"]
        if len(script) * 4 > _LONGEST_ARGUMENT and len(script.encode()) > _LONGEST_ARGUMENT:
            argv = [self._launcher.shell, self._launcher.script_path(script)]
        cwd = self._existing(cwd)
        self.on_command()
        self._commands += 1
        try:
            async with self._guarded_worker(boundary) as worker:
                ended = await worker.run(argv, cwd, sink)
                if worker is self._worker:
                    # A job that has ended by now did its work before the look that follows this command.
                    self.busy = ended.busy
        finally:
            self._commands -= 1
            self.last_command_ended = time.time()
            self.on_command()
        notes, self._notes = self._notes, []
        return Outcome(ended.code, ended.survivors if worker.alive else 0, notes)

    async def run_sealed(self, script: str, cwd: str, sink: Sink) -> None:
        """Runs what can write only to `sealed_folder` and the cache. Protected paths need no guard against it."""
        assert self.sealed_folder
        self.on_command()
        self.sealed_programs += 1
        try:
            async with self.worker(self.boundary) as worker:
                await worker.run([self._launcher.shell, "-c", script, "bash"], self._existing(cwd), sink, sealed=True)
        finally:
            self.sealed_programs -= 1
            self.on_command()

    def _existing(self, folder: str) -> str:
        if os.path.isdir(folder):
            return folder
        from rienda.environment.host import ancestors

        nearest = next(filter(os.path.isdir, ancestors(folder)))
        self._notes.append(f"The working folder {folder} no longer exists, so this ran in {nearest}.")
        return nearest

    async def signal_group(self, group: int, number: int) -> bool:
        """Signals what a command left running, and returns whether any of it is there."""
        try:
            return self.busy and self._worker is not None and await self._worker.signal_group(group, number)
        except RiendaError:
            return False

    async def end_group(self, group: int) -> None:
        for number in (signal.SIGTERM, *[0] * 25, signal.SIGKILL):
            if not await self.signal_group(group, number):
                return
            await asyncio.sleep(0.02)

    @asynccontextmanager
    async def _guarded_worker(self, boundary: Boundary) -> AsyncIterator[Worker]:
        """Mounts cannot be widened, so any boundary but the session's own gets a throwaway worker."""
        assert self.tier, "await ready() first"
        await self._undo_background_changes()
        hits, boundary = self.hits(), self._held(boundary)
        throwaway = boundary is not self.boundary and self.tier != "none"
        worker = await (self._launcher.start(self.tier, boundary, hits) if throwaway else self._own_worker(hits))
        self._throwaways += throwaway
        try:
            self._remember(boundary, hits)
            yield worker
        finally:
            if throwaway:
                await worker.close()
                self._throwaways -= 1
            await self._undo()
            if boundary.grants:
                self._remember(self.boundary, self.hits())  # the grants have ended

    async def _own_worker(self, hits: list[Hit]) -> Worker:
        """Replaces it if it has died, or if its mounts no longer cover what is shielded."""
        assert self.tier, "await ready() first"
        while self._outgrown and self._retiring:
            await asyncio.shield(self._retiring)
        async with self._replacing:
            outdated = self.tier == "bubblewrap" and not self._mounted.issuperset(hits)
            if self._worker and self._worker.alive and not outdated:
                return self._worker
            await self._end_own_worker("a hidden or protected file changed" if outdated else "the sandbox stopped")
            self._worker, self._mounted = await self._launcher.start(self.tier, self.boundary, hits), set(hits)
            return self._worker

    async def _end_own_worker(self, cause: str) -> None:
        if self._worker:
            await self._worker.close()
        if self.busy:
            self.busy = False
            self._notes.append(f"Background jobs were ended, because {cause}.")

    def _remember(self, boundary: Boundary, hits: list[Hit]) -> None:
        if self._guard:
            self._guard.remember(boundary, hits, mounted=self.tier == "bubblewrap")

    async def _undo(self) -> None:
        if self._guard is None or self._settling.locked() or not (notes := self._guard.undo()):
            return
        if (reverted := self._guard.reverted) and self.busy:  # a job that still runs could do it again
            await self._end_own_worker("a protected path changed")
            notes += self._guard.undo()
        notes = list(dict.fromkeys(notes))
        self._notes += notes
        self.warnings += notes
        if reverted:
            self.notify(" ".join(notes))

    async def _undo_background_changes(self) -> None:
        """Between commands a change is the person's own. If a job could have made it, they are asked whether it is.

        The jobs are ended first, so that what they are shown is what stays.
        """
        if not (self.busy or self._settling.locked()) or (guard := self._guard) is None:
            return
        try:
            async with self._settling:
                if self.busy and guard.changes() and not self._throwaways:
                    await self._end_own_worker("a protected path changed")
                    if (paths := guard.changes()) and await self.vouch(*guard.describe(paths)):
                        guard.accept(paths)
        finally:
            await self._undo()

    async def close(self) -> None:
        """Ends every process in it, and removes its private folders."""
        if self._starting:
            await asyncio.gather(self._starting, return_exceptions=True)
        if self._retiring:
            await asyncio.gather(self._retiring, return_exceptions=True)
        if self._worker:
            await self._worker.close()
        reported = len(self.warnings)
        await self._undo_background_changes()
        self.busy = False
        for warning in self.warnings[reported:]:  # no run is left to report it
            import logging

            logging.getLogger("rienda").warning(warning)
        await self._release()

    async def _release(self) -> None:
        """Undoes `_prepare`, however far that got."""
        if self._survey:
            self._survey.close()
        if hasattr(self, "_launcher"):
            await self._launcher.close()
        if hasattr(self, "_scratch"):
            self._scratch.remove()
