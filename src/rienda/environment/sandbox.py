"""A session's sandbox, as its users see it. The parts that do the work are imported when it starts."""

from __future__ import annotations

import asyncio
import os
import signal
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from rienda.core.boundary import Boundary, Gap
from rienda.core.effects import Connect, Effect
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.core.globs import display
from rienda.environment.tiers import AUTOMATIC, Tier

if TYPE_CHECKING:
    from rienda.environment.link import Sink, Worker
    from rienda.environment.premises import Premises
    from rienda.environment.protection import Protection
    from rienda.environment.resident import Resident
    from rienda.environment.services import Service
    from rienda.environment.survey import Hit

_LONGEST_ARGUMENT = 100_000  # the kernel takes 128 KB


class Recipe(Value):
    """How a sandbox is to be made, apart from its boundary."""

    tiers: Sequence[Tier] = AUTOMATIC  # to try, in this order
    git_folders: Sequence[str] = ()
    aside: str | None = None  # the folder that takes what is removed from protected paths
    cache: str | None = None  # a folder that outlasts it
    withheld: Collection[str] = ()  # variables that commands never get
    secrets: Mapping[str, Sequence[str]] = {}  # variables that they get a placeholder for, and where each works
    services: Sequence[Service] = ()


class Outcome(Value):
    """How a command ended. `code` is negative for a signal; `survivors` is the process group that still runs, or 0."""

    code: int
    survivors: int
    notes: list[str]


class Supervisor:
    """Answers for the host while commands run. Each run puts its own in charge; until then, the answer is no."""

    async def gate(self, effect: Effect) -> str | None:
        """None means yes, and text is the refusal. The person may be asked."""
        return "Denied: no run is under way."

    def foresee(self, effect: Effect) -> str:
        """The gate's verdict, without asking anybody."""
        return "deny"

    async def vouch(self, names: str, contents: str) -> bool:
        """Whether these changes to protected paths are the person's own."""
        return False

    def notify(self, text: str) -> None:
        """Tells the person at once."""

    def on_command(self) -> None:
        """Called as a command starts, and as it ends."""


class Activity:
    """What runs in a sandbox, and what has yet to be told about it."""

    def __init__(self) -> None:
        self.commands = 0
        self.throwaways = 0  # workers that serve one call with a grant
        self.sealed_programs = 0
        self.has_jobs = False  # whether something that could change the workspace was left running
        self.last_command_ended = 0.0
        self.notes: list[str] = []  # for the model, with the next command's result
        self.warnings: list[str] = []  # for the person, at the end of the run

    def take_notes(self) -> list[str]:
        notes, self.notes = self.notes, []
        return notes

    def take_warnings(self) -> list[str]:
        warnings, self.warnings = self.warnings, []
        return warnings

    def note_missing_folder(self, folder: str, nearest: str) -> None:
        self.notes.append(f"The working folder {folder} no longer exists, so this ran in {nearest}.")


def fits_an_argument(script: str) -> bool:
    return len(os.fsencode(script)) <= _LONGEST_ARGUMENT


class Sandbox:
    """`boundary`, `tier` and `refusals` are settled once `ready()` has returned."""

    _premises: Premises

    def __init__(self, boundary: Boundary, recipe: Recipe | None = None) -> None:
        self.boundary = boundary  # the one in force
        self.recipe = recipe or Recipe()
        self.tier: Tier | None = None
        self.refusals: Mapping[Tier, str] = {}  # why each better tier did not start
        self.supervisor = Supervisor()
        self.activity = Activity()
        self._given = self._whole = boundary  # the second gains the private folders and the system
        self._read_only = self._closed = False
        self._fixed_ports: Sequence[int] | None = None
        self._starting: asyncio.Task[None] | None = None
        self._cleanup = AsyncExitStack()
        self._resident: Resident[Worker] | None = None
        self._protection: Protection | None = None

    # Starting and ending.

    def fix_ports(self, ports: Sequence[int]) -> None:
        """Says, before it starts, that it will be granted no port of the host but these, and no socket.

        They are then there from the start, and no connect() has to be held in order to find out what it wants.
        """
        self._fixed_ports = ports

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
        await self._cleanup.aclose()  # after a start that failed
        try:
            self._premises = premises = await asyncio.to_thread(self._prepare)
            self._require_open()
            premises.launcher.fixed_ports = self._fixed_ports
            started = await premises.start(lambda whole: self._held(whole, whole))
        except OSError as error:
            raise RiendaError(f"the sandbox could not be prepared: {error}") from None
        from rienda.environment.protection import Protection
        from rienda.environment.resident import Resident

        self.tier, self.refusals = started.tier, started.refusals
        self._whole, self.boundary = started.whole, started.boundary
        if network := premises.launcher.network:
            self.activity.warnings += network.credentials.problems
        mounts, start = self.tier == "bubblewrap", partial(premises.launcher.start, self.tier)
        mounted = premises.first_hits if mounts else None
        self._resident = resident = Resident(started.worker, self.boundary, start, self.activity, mounted=mounted)
        if guard := premises.guard:
            self._protection = Protection(guard, resident, self.activity, lambda: self.supervisor, mounted=mounts)
        self._apply_hold()  # it may have been switched meanwhile

    def _prepare(self) -> Premises:
        self._require_open()
        from rienda.environment.premises import Premises

        self._require_open()
        return Premises(self._given, self.recipe, self._ask, self._cleanup)

    def _require_open(self) -> None:
        """A thread cannot be cancelled, so a start that nobody needs any more gives up between its steps."""
        if self._closed:
            raise RiendaError("the sandbox has been closed")

    async def close(self) -> None:
        """Ends every process in it, and removes its private folders."""
        self._closed = True
        if self._starting:
            await asyncio.gather(self._starting, return_exceptions=True)
        if self._resident:
            await self._resident.close()
        reported = len(self.activity.warnings)
        await self._between_calls()
        self.activity.has_jobs = False
        for warning in self.activity.warnings[reported:]:  # no run is left to report it
            import logging

            logging.getLogger("rienda").warning(warning)
        await self._cleanup.aclose()

    def apart(self, boundary: Boundary) -> Sandbox:
        """Another sandbox on this tier, with the same cache. It is granted nothing, and asks nobody."""
        assert self.tier, "await ready() first"
        ours = self.recipe
        unbound = dict.fromkeys(ours.secrets, ())
        other = Sandbox(boundary, Recipe((self.tier,), cache=ours.cache, withheld=ours.withheld, secrets=unbound))
        other.fix_ports(())
        return other

    # The read-only hold.

    def hold_read_only(self, held: bool) -> None:
        """While it is held, only its private folders can be written, whatever boundary a call carries.

        Mounts cannot be changed, so a switch ends the worker, with all that runs in it.
        """
        if held != self._read_only:
            self._read_only = held
            self._apply_hold()

    def _apply_hold(self) -> None:
        if self._resident and (boundary := self._held(self._whole, self._whole)) != self.boundary:
            self.boundary = boundary
            self._resident.move(boundary, self._between_calls)

    def _held(self, boundary: Boundary, whole: Boundary) -> Boundary:
        if not self._read_only:
            return boundary
        return boundary.read_only(sparing=set(whole.roots) - set(self._given.roots))

    # What it is like.

    def hits(self) -> list[Hit]:
        """The hidden and protected paths that exist now."""
        return self._premises.hits() if self._protection else []

    def turnover(self, since_ns: int) -> dict[str, bool]:
        """The paths that have come or gone since then, and whether each was missing at that moment."""
        self.hits()  # brings the survey up to date
        return survey.turnover.since(since_ns) if (survey := self._premises.survey) else {}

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

    def program(self, name: str) -> str | None:
        """Where it is on PATH, passing over any that commands could have written."""
        from rienda.environment.host import find_program

        return find_program(name, self._whole)

    @property
    def landlock_abi(self) -> int:
        return self._resident.worker.landlock_abi if self._resident else 0

    @property
    def asks_for_ports(self) -> bool:
        """Whether it notices a connection to one of the host's ports. If not, only a rule can grant one."""
        return self._resident is not None and self._resident.worker.doorbell

    @property
    def sealed_folder(self) -> str | None:
        """The temporary folder of sealed programs, or None if this tier or kernel cannot seal one."""
        return self._premises.launcher.sealed_folder if self._resident and self._resident.worker.seals else None

    @property
    def upgrade(self) -> str:
        """How to reach the best tier."""
        return self._premises.upgrade

    # Its network.

    async def registries(self) -> Sequence[Connect]:
        """Where the user's own package managers download from."""
        return await network.registries.places() if (network := self._premises.launcher.network) else ()

    async def forward(self, port: int) -> int:
        """Lets the person reach the server on `port` of the sandbox. Returns its port on the host's loopback."""
        await self.ready()
        resident, network = self._resident, self._premises.launcher.network
        if self.tier != "bubblewrap" or network is None or resident is None:
            raise RiendaError("this sandbox has no network of its own, so its servers are on localhost already")
        return await network.forward(port, lambda: resident.worker.hatch)

    @property
    def forwards(self) -> Mapping[int, int]:
        """The host's port for each forwarded one."""
        return network.forwards if self._resident and (network := self._premises.launcher.network) else {}

    async def _ask(self, effect: Effect) -> str | None:
        """Few programs show why a connection failed, so the model is told beside the command's output."""
        refusal, activity = await self.supervisor.gate(effect), self.activity
        from_a_command = activity.commands or activity.has_jobs or not activity.sealed_programs
        if refusal and from_a_command and isinstance(effect, Connect) and refusal not in activity.notes:
            activity.notes.append(refusal)
        return refusal

    # Working in it.

    @asynccontextmanager
    async def worker(self, boundary: Boundary) -> AsyncIterator[Worker]:
        """A worker inside `boundary`, for file operations."""
        assert self._resident, "await ready() first"
        if boundary is self.boundary:
            await self._between_calls()
            yield await self._resident.get(self.hits())
        else:
            async with self._guarded_worker(boundary) as worker:
                yield worker

    async def run(self, script: str, cwd: str, sink: Sink, boundary: Boundary) -> Outcome:
        """Runs `script` with bash, exactly as it is written."""
        assert self._resident, "await ready() first"
        launcher, activity = self._premises.launcher, self.activity
        arguments = ["-c", script, "bash"] if fits_an_argument(script) else [launcher.script_path(script)]
        cwd = self._existing(cwd)
        self.supervisor.on_command()
        activity.commands += 1
        try:
            async with self._guarded_worker(boundary) as worker:
                ended = await worker.run([launcher.shell, *arguments], cwd, sink)
                if worker is self._resident.worker:
                    # A job that has ended by now did its work before the look that follows this command.
                    activity.has_jobs = ended.busy
        finally:
            activity.commands -= 1
            activity.last_command_ended = time.time()
            self.supervisor.on_command()
        return Outcome(ended.code, ended.survivors if worker.alive else 0, activity.take_notes())

    async def run_sealed(self, script: str, cwd: str, sink: Sink) -> None:
        """Runs what can write only to `sealed_folder` and the cache. Protected paths need no guard against it."""
        assert self.sealed_folder
        argv = [self._premises.launcher.shell, "-c", script, "bash"]
        self.supervisor.on_command()
        self.activity.sealed_programs += 1
        try:
            async with self.worker(self.boundary) as worker:
                await worker.run(argv, self._existing(cwd), sink, sealed=True)
        finally:
            self.activity.sealed_programs -= 1
            self.supervisor.on_command()

    async def signal_group(self, group: int, number: int) -> bool:
        """Signals what a command left running, and returns whether any of it is there."""
        if not (self._resident and self.activity.has_jobs):
            return False
        try:
            return await self._resident.worker.signal_group(group, number)
        except RiendaError:
            return False

    async def end_group(self, group: int) -> None:
        """Gives it half a second to end by itself."""
        for number in (signal.SIGTERM, *[0] * 25, signal.SIGKILL):
            if not await self.signal_group(group, number):
                return
            await asyncio.sleep(0.02)

    def _existing(self, folder: str) -> str:
        if os.path.isdir(folder):
            return folder
        from rienda.environment.host import ancestors

        nearest = next(filter(os.path.isdir, ancestors(folder)))
        self.activity.note_missing_folder(folder, nearest)
        return nearest

    @asynccontextmanager
    async def _guarded_worker(self, boundary: Boundary) -> AsyncIterator[Worker]:
        """Mounts cannot be widened, so any boundary but the session's own gets a throwaway worker."""
        assert self.tier
        assert self._resident
        await self._between_calls()
        hits, boundary, start = self.hits(), self._held(boundary, self._whole), self._premises.launcher.start
        throwaway = boundary is not self.boundary and self.tier != "none"
        worker = await (start(self.tier, boundary, hits) if throwaway else self._resident.get(hits))
        self.activity.throwaways += throwaway
        try:
            if self._protection:
                self._protection.before_call(boundary, hits)
            yield worker
        finally:
            if throwaway:
                await worker.close()
                self.activity.throwaways -= 1
            if self._protection:
                await self._protection.after_call(boundary, self.boundary)

    async def _between_calls(self) -> None:
        if self._protection:
            await self._protection.between_calls()
