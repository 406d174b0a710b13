"""Which files a run has changed: by snapshot, and by the file tools' own records where a snapshot does not look."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TYPE_CHECKING

from rienda.core.boundary import Boundary
from rienda.core.entries import FileChange
from rienda.core.errors import RiendaError
from rienda.core.events import Entry
from rienda.core.globs import display
from rienda.core.history import Checkpoint, Written
from rienda.environment.host import find_program, read_regular
from rienda.environment.repository import Repository
from rienda.state.standing import Standing
from rienda.state.store import Store, digest

if TYPE_CHECKING:
    from rienda.state.checkpoints import Checkpoints

_LARGEST_COMPARED = 64 << 20


class Changes:
    """For one run. If snapshots fail, `blind` says why, and only the file tools' changes are known."""

    def __init__(
        self,
        boundary: Boundary,
        repository: Repository | None,
        store: Store,
        record: Callable[[Entry], object],
        before: Standing,
        attended: bool,
    ) -> None:
        self._boundary, self._repository, self._store, self._record = boundary, repository, store, record
        self._baseline = before.baseline
        self._recorded = before.baseline is not None
        self._taking: asyncio.Task[None] | None = None
        self._checkpoints: Checkpoints | None = None
        self._originals: dict[str, str | None] = {}  # the blob of each file as a file tool first found it
        self._latest: Checkpoint | None = None
        self._listed: list[FileChange] = []  # how that differs from the baseline
        self._attended = attended
        self.blind: str | None = None
        self.note(before.written)

    def start(self) -> None:
        """Begins the first snapshot in the background."""
        self._taking = self._taking or asyncio.create_task(self._take_baseline())

    async def _take_baseline(self) -> None:
        from rienda.state.checkpoints import Checkpoints

        try:
            if (git := find_program("git", self._boundary)) is None:
                raise RiendaError("git is not installed")
            self._checkpoints = Checkpoints(git, self._store.checkpoints, self._boundary, self._repository)
            self._baseline = self._baseline or await self._checkpoints.take()
        except RiendaError as error:
            self.blind = str(error)

    async def before_writing(self) -> None:
        """Waits for the first snapshot. Until this has been called, nothing counts as changed."""
        self.start()
        assert self._taking
        await asyncio.shield(self._taking)
        if self._baseline and not self._recorded:
            self._record(self._baseline)
        self._recorded = True

    @contextlib.asynccontextmanager
    async def around_command(self, command: str) -> AsyncIterator[None]:
        """Surrounds each command or check that may write."""
        yield

    def keep(self, path: str, before: bytes | None, after: bytes) -> Written:
        """Stores what a file tool replaced, and with what. A hidden file's content is never stored."""
        store = digest if self._boundary.hides(path) else self._store.put_blob
        self.note([written := Written(path, None if before is None else store(before), store(after))])
        return written

    def note(self, written: Iterable[Written]) -> None:
        for write in written:
            self._originals.setdefault(write.path, write.before)

    async def look(self) -> tuple[list[FileChange], list[str]]:
        """Takes a snapshot. Returns how it differs from the first, and the paths in which it differs from the last."""
        if not self._recorded and not self._originals:
            return [], []
        await self.before_writing()
        written = {display(path, self._boundary.workspace): path for path in self._originals}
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
        changes = [*self._listed, *filter(None, (self._compare(name, path) for name, path in written.items()))]
        return sorted(changes, key=lambda change: change.path), [change.path for change in moved]

    async def _snapshot(self, checkpoints: Checkpoints, baseline: Checkpoint) -> list[FileChange]:
        previous, latest = self._latest or baseline, await checkpoints.take()
        if moved := await checkpoints.changes(previous, latest):
            self._listed = moved if previous is baseline else await checkpoints.changes(baseline, latest)
        self._latest = latest
        return moved

    def _compare(self, name: str, path: str) -> FileChange | None:
        """For a file that no snapshot covers."""
        from rienda.core.diffs import count_lines

        original, exists = self._originals[path], os.path.lexists(path)
        try:
            now = read_regular(path, _LARGEST_COMPARED) if exists else b""
        except OSError:
            now = None
        if (original is None and not exists) or (exists and now is not None and digest(now) == original):
            return None
        before = self._store.blob(original) if original else b""
        added, removed = (None, None) if before is None or now is None else count_lines(before, now)
        return FileChange(name, "added" if original is None else "modified" if exists else "deleted", added, removed)

    async def close(self) -> None:
        if self._taking:
            self._taking.cancel()
            await asyncio.gather(self._taking, return_exceptions=True)
