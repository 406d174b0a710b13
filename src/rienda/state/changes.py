"""Which files a run has changed: by snapshot, and by the file tools' own records where a snapshot does not look."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from rienda.core.boundary import Boundary
from rienda.core.entries import Checkpoint, FileChange
from rienda.core.errors import RiendaError
from rienda.core.globs import display
from rienda.core.messages import Written
from rienda.environment.host import find_program
from rienda.environment.repository import Repository
from rienda.state.store import Store

if TYPE_CHECKING:
    from rienda.state.checkpoints import Checkpoints


class Changes:
    """For one run. If snapshots fail, `blind` says why, and only the file tools' changes are known."""

    def __init__(
        self,
        boundary: Boundary,
        repository: Repository | None,
        store: Store,
        record: Callable[[Checkpoint], object],
        resumed: Checkpoint | None,
        written: Iterable[Written],
    ) -> None:
        self._boundary, self._repository, self._store, self._record = boundary, repository, store, record
        self._baseline = resumed
        self._recorded = resumed is not None
        self._taking: asyncio.Task[None] | None = None
        self._checkpoints: Checkpoints | None = None
        self._written: dict[str, Written] = {}
        self._latest: Checkpoint | None = None
        self.blind: str | None = None
        self.note(written)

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

    def note(self, written: Iterable[Written]) -> None:
        for write in written:
            first = self._written.get(write.path, write)
            self._written[write.path] = Written(write.path, first.before, write.after)

    async def now(self) -> list[FileChange]:
        """Takes a snapshot, and lists how it differs from the first."""
        if not self._recorded and not self._written:
            return []
        await self.before_writing()
        workspace = self._boundary.workspace
        written = {display(w.path, workspace): w for w in self._written.values() if w.before or os.path.lexists(w.path)}
        changes: list[FileChange] = []
        if self._checkpoints and self._baseline and not self.blind:
            try:
                self._latest = await self._checkpoints.take()
                changes = await self._checkpoints.changes(self._baseline, self._latest)
                listed = {change.path for change in changes}
                if unlisted := [path for path in written if path not in listed and not os.path.isabs(path)]:
                    listed |= await self._checkpoints.holds(self._latest, unlisted)
                written = {path: write for path, write in written.items() if path not in listed}
            except RiendaError as error:
                self.blind = str(error)
        changes += [self._count(path, write) for path, write in written.items() if write.before != write.after]
        return sorted(changes, key=lambda change: change.path)

    async def touched_since_last_look(self) -> bool:
        """Whether a file that the last snapshot held has changed or gone. Files that appeared do not count."""
        before = self._latest or self._baseline
        if before is None or self._checkpoints is None or self.blind:
            return False
        try:
            self._latest = await self._checkpoints.take()
            return any(change.kind != "added" for change in await self._checkpoints.changes(before, self._latest))
        except RiendaError as error:
            self.blind = str(error)
            return False

    def _count(self, path: str, write: Written) -> FileChange:
        from rienda.core.diffs import count_lines

        before, after = (self._store.blob(digest) if digest else b"" for digest in (write.before, write.after))
        added, removed = (None, None) if before is None or after is None else count_lines(before, after)
        return FileChange(path, "modified" if write.before else "added", added, removed)

    async def close(self) -> None:
        if self._taking:
            self._taking.cancel()
            await asyncio.gather(self._taking, return_exceptions=True)
