"""Enters in the ledger what a run's commands did to files, and keeps out what may be somebody else's work."""

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Protocol

from rienda.core.events import Entry
from rienda.core.history import Changed, Checkpoint, Edit, Written
from rienda.core.tasks import seen_through
from rienda.core.text import one_line, scrub
from rienda.state.checkpoints import Difference
from rienda.state.company import ANYWHERE, Company, Mark
from rienda.state.ledger import new_edit, unexplained
from rienda.state.store import Store


class Snapshots(Protocol):
    """Neither raises: once snapshots fail, there are none, and no differences."""

    async def take(self) -> Checkpoint | None: ...

    async def differences(self, before: Checkpoint, after: Checkpoint | None) -> dict[str, Difference]: ...


class Bookkeeper:
    """For one run, which `began` at that mark, and took its `first` snapshot after it.

    Where a person is `attended` to, and may be editing too, or another session is there, each command is set between
    two snapshots. Otherwise that cost is saved, and the account is settled once, at the end. So is the time between
    commands, if a job was left `in_background`.
    """

    def __init__(
        self,
        snapshots: Snapshots,
        workspace: str,
        store: Store,
        record: Callable[[Entry], object],
        company: Company,
        began: Mark,
        first: Checkpoint | None,
        in_background: Callable[[], bool],
        *,
        attended: bool,
        unwatched: bool,
    ) -> None:
        self._snapshots, self._workspace, self._store, self._record = snapshots, workspace, store, record
        self._company, self._began, self._in_background, self._attended = company, began, in_background, attended
        self._settled = first  # the ledger holds all that the agent did up to here
        self._mark = began  # just before that
        self._written: list[Written] = []  # by the file tools, since then
        self._unwatched = unwatched  # since then, the agent may have changed files unseen
        self._ran_unwatched = False  # whether the latest command had no snapshots around it
        self._entered: set[str] = set()  # the files that commands may have changed

    def note(self, written: Written) -> None:
        self._written.append(written)
        self._company.tell([written.path])

    @contextlib.asynccontextmanager
    async def around_command(self, command: str) -> AsyncIterator[None]:
        """What it changed is recorded even if the run is aborted."""
        watched, mark = self._attended or self._company.present, self._company.mark()
        if before := await self._snapshots.take() if watched else None:
            await self.settle(before)
            self._mark = mark
        self._ran_unwatched = not before
        try:
            yield
            self._company.linger(self._in_background())
        finally:
            if before:
                await seen_through(self._record_command(command, before))

    async def settle(self, now: Checkpoint | None) -> None:
        """Enters, as unclear, whatever has changed unwatched and is not explained by the file tools."""
        if self._unwatched and self._settled:
            edits = unexplained(await self._snapshots.differences(self._settled, now), self._written, self._store)
            self._enter(edits, commands=self._ran_unwatched)
        self._settled, self._written = now, []

    def theirs_alone(self) -> set[str]:
        """The files that another session changed during this run, and that no command of this one can have."""
        if self._ran_unwatched or self._in_background():
            return set()
        return self._company.changed_since(self._began) - self._entered

    async def _record_command(self, command: str, before: Checkpoint) -> None:
        self._unwatched, mark, after = self._in_background(), self._company.mark(), await self._snapshots.take()
        found, by = await self._snapshots.differences(before, after), one_line(command, 60)
        self._enter([new_edit(path, old, new, "command", by) for path, (old, new) in found.items()], commands=True)
        self._settled, self._mark = after, mark

    def _enter(self, edits: list[Edit], *, commands: bool) -> None:
        """Records what snapshots saw change since the mark, less what may be another session's."""
        company, paths = self._company, {edit.path for edit in edits}
        theirs = company.since(self._mark)
        shared = paths if ANYWHERE in theirs else paths & theirs
        own = tuple(edit for edit in edits if edit.path not in shared)
        if commands or self._in_background():
            self._entered |= paths
            company.acknowledge(paths - shared, self._workspace)
            company.tell(paths - theirs)
        if own or commands:
            self._record(Changed(edits=own, commands=commands, shared=tuple(scrub(sorted(shared))) if commands else ()))
