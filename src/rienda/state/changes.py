"""Which files a run has changed: by snapshot, and by the file tools' own records where a snapshot does not look."""

from __future__ import annotations

import asyncio
import contextlib
import os
import stat
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from rienda.core.boundary import Boundary
from rienda.core.entries import FileChange
from rienda.core.errors import RiendaError
from rienda.core.events import Entry
from rienda.core.globs import display
from rienda.core.history import Checkpoint, Written
from rienda.environment.host import find_program, read_regular
from rienda.environment.repository import Repository
from rienda.state.company import Company
from rienda.state.standing import Standing
from rienda.state.store import Store, digest

if TYPE_CHECKING:
    from rienda.state.bookkeeper import Bookkeeper
    from rienda.state.checkpoints import Checkpoints, Difference
    from rienda.state.disk import File

_LARGEST_COMPARED = 64 << 20


class Changes:
    """For one run. If snapshots fail, `blind` says why, and only the file tools' changes are known.

    What a run is undone from is left to a `Bookkeeper`, which is told of every write and every command.
    """

    def __init__(
        self,
        boundary: Boundary,
        repository: Repository | None,
        store: Store,
        record: Callable[[Entry], object],
        before: Standing,
        attended: bool,
        in_background: Callable[[], bool] = lambda: False,
        company: Company | None = None,
    ) -> None:
        self._boundary, self._repository, self._store, self._record = boundary, repository, store, record
        self._baseline = before.baseline
        self._recorded = self._resumed = before.baseline is not None
        self._taking: asyncio.Task[None] | None = None
        self._checkpoints: Checkpoints | None = None
        self._first_writes: dict[str, Written] = {}  # they hold each file as a file tool first found it
        self._compared: dict[str, FileChange] = {}  # those of them that have changed, and that no snapshot covers
        self._opening: Checkpoint | None = None  # of this run; the baseline may be an earlier run's
        self._latest: Checkpoint | None = None
        self._listed: list[FileChange] = []  # how that differs from the baseline
        self._company = company or Company()
        self._attended, self._in_background = attended, in_background
        self._began = self._company.mark()
        self._began_unwatched = not (attended or self._company.present) or in_background()
        self._may_have_written = False
        self.blind: str | None = None
        self.note(before.written)

    @cached_property
    def _bookkeeper(self) -> Bookkeeper:
        """It is first needed after `before_writing`, so a run that only reads never imports it."""
        from rienda.state.bookkeeper import Bookkeeper

        return Bookkeeper(
            self,
            self._boundary.workspace,
            self._store,
            self._record,
            self._company,
            self._began,
            self._opening,
            self._in_background,
            attended=self._attended,
            unwatched=self._began_unwatched,
        )

    def start(self) -> None:
        """Begins the first snapshot in the background."""
        self._taking = self._taking or asyncio.create_task(self._take_baseline())

    async def _take_baseline(self) -> None:
        from rienda.state.checkpoints import Checkpoints

        try:
            if (git := find_program("git", self._boundary)) is None:
                raise RiendaError("git is not installed")
            self._checkpoints = Checkpoints(git, self._store.checkpoints, self._boundary, self._repository)
            self._opening = await self._checkpoints.take()
            self._baseline = self._baseline or self._opening
        except RiendaError as error:
            self.blind = str(error)

    async def before_writing(self) -> None:
        """Waits for the first snapshot. Until this has been called, nothing counts as changed."""
        await self._settle_baseline()
        self._may_have_written = True

    async def _settle_baseline(self) -> None:
        self.start()
        assert self._taking
        await asyncio.shield(self._taking)
        if self._baseline and not self._recorded:
            self._record(self._baseline)
        self._recorded = True

    def around_command(self, command: str) -> contextlib.AbstractAsyncContextManager[None]:
        """Surrounds each command or check that may write."""
        return self._bookkeeper.around_command(command)

    async def take(self) -> Checkpoint | None:
        try:
            return await self._checkpoints.take() if self._checkpoints and not self.blind else None
        except RiendaError as error:
            self.blind = str(error)
            return None

    async def differences(self, before: Checkpoint, after: Checkpoint | None) -> dict[str, Difference]:
        try:
            return await self._checkpoints.differences_to_undo(before, after) if self._checkpoints and after else {}
        except (RiendaError, OSError) as error:
            self.blind = str(error)
            return {}

    def keep(self, path: str, before: bytes | None, after: bytes) -> Written:
        """Stores what a file tool replaced, and with what. A hidden file's content is never stored."""
        store = digest if self._boundary.hides(path) else self._store.put_blob
        written = Written(path, None if before is None else store(before), store(after), _is_executable(path))
        self.note([written])
        self._bookkeeper.note(written)
        return written

    def note(self, written: Iterable[Written]) -> None:
        for write in written:
            self._first_writes.setdefault(write.path, write)

    async def look(self) -> tuple[list[FileChange], list[str]]:
        """Takes a snapshot. Returns how it differs from the first, and the paths in which it differs from the last."""
        if not self._recorded and not self._first_writes:
            return [], []
        await self._settle_baseline()
        written = {display(path, self._boundary.workspace): path for path in self._first_writes}
        moved: list[FileChange] = []
        if self._checkpoints and self._baseline and not self.blind:
            try:
                moved = await self._snapshot(self._checkpoints, self._baseline)
                covered = {change.path for change in self._listed}
                if self._latest and (rest := [name for name in written if name not in covered and name[0] != "/"]):
                    covered |= await self._checkpoints.holds(self._latest, rest)
                written = {name: path for name, path in written.items() if name not in covered}
            except RiendaError as error:
                self.blind, self._listed = str(error), []
        self._compared = {name: change for name, path in written.items() if (change := self._compare(name, path))}
        theirs = self._theirs_alone()
        changes = [*(change for change in self._listed if change.path not in theirs), *self._compared.values()]
        return sorted(changes, key=lambda change: change.path), [change.path for change in moved]

    def _theirs_alone(self) -> set[str]:
        """The files that another session changed during this run, and that this one cannot have."""
        if self._resumed or not self._company.present:
            return set()
        paths = self._bookkeeper.theirs_alone() - self._first_writes.keys()
        return {display(path, self._boundary.workspace) for path in paths}

    async def _snapshot(self, checkpoints: Checkpoints, baseline: Checkpoint) -> list[FileChange]:
        previous, latest = self._latest or baseline, await checkpoints.take()
        if moved := await checkpoints.changes(previous, latest):
            self._listed = moved if previous is baseline else await checkpoints.changes(baseline, latest)
        self._latest = latest
        return moved

    def _compare(self, name: str, path: str) -> FileChange | None:
        """For a file that no snapshot covers."""
        from rienda.core.diffs import count_lines

        original, exists = self._first_writes[path].before, os.path.lexists(path)
        try:
            now = read_regular(path, _LARGEST_COMPARED) if exists else b""
        except OSError:
            now = None
        if (original is None and not exists) or (exists and now is not None and digest(now) == original):
            return None
        before = self._store.blob(original) if original else b""
        added, removed = (None, None) if before is None or now is None else count_lines(before, now)
        return FileChange(name, "added" if original is None else "modified" if exists else "deleted", added, removed)

    @property
    def untouched(self) -> bool:
        """Whether nothing that may write has run since the baseline."""
        return not self._recorded

    async def originals(self) -> dict[str, File | None]:
        """Each changed file as it was at the baseline, as of the last look. None if added."""
        from rienda.state.disk import File
        from rienda.state.ledger import tool_edit
        from rienda.state.versions import load

        if self.blind:
            raise RiendaError(self.blind)
        seen: dict[str, Difference] = {}
        if self._checkpoints and self._baseline and self._latest:
            seen = await self._checkpoints.differences(self._baseline, self._latest)
        versions = {path: before for path, (before, _) in seen.items()}
        for path, first in self._first_writes.items():
            if path in seen and not ((before := versions[path]) and before.kind in ("large", "ignored")):
                continue
            if path in seen or display(path, self._boundary.workspace) in self._compared:
                versions[path] = tool_edit(first, "").before
        states = await load(versions.values(), self._store, self._checkpoints)
        originals: dict[str, File | None] = {}
        for path, version in versions.items():
            name, file = display(path, self._boundary.workspace), states[version]
            if not (file is None or isinstance(file, File)):
                raise RiendaError(f"{name} was not stored as it was before")
            if not os.path.isabs(name):
                originals[name] = file
        return originals

    async def close(self) -> None:
        """Call it after the last look."""
        if self._taking:
            self._taking.cancel()
            await asyncio.gather(self._taking, return_exceptions=True)
        if self._may_have_written:
            await self._bookkeeper.settle(self._latest)
        self._company.linger(self._in_background())


def _is_executable(path: str) -> bool:
    try:
        return bool(os.lstat(path).st_mode & stat.S_IXUSR)
    except OSError:
        return False
