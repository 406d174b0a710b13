"""A session's past: its tree, the way back for the conversation and the files, and the sessions beside it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile
from typing import get_args

from rienda.core.entries import KnownEntry, RunStart
from rienda.core.errors import RiendaError, UsageError
from rienda.core.events import Entry, Value
from rienda.core.globs import display
from rienda.core.history import Changed, Edit, Moved, Version
from rienda.core.messages import ToolResult, UserMessage
from rienda.core.text import first_few
from rienda.engine.setup import Setup
from rienda.environment.host import find_program
from rienda.state import ledger, restore, tree, versions
from rienda.state.checkpoints import Checkpoints
from rienda.state.journal import JournalError
from rienda.state.ledger import Route
from rienda.state.restore import Action, Refusal, Rewrite
from rienda.state.summaries import SessionSummary, summaries
from rienda.state.tree import Point

__all__ = ["History", "Plan", "PlannedFile", "Point", "SessionSummary"]

_UNCOVERED = "Any commit that a command made, or change to a file that git ignores"
_MOST_NAMED = 30


class PlannedFile(Value):
    """With a `conflict`, `action` is what overwriting would do. `unclear`: the change may have been the person's."""

    path: str
    action: Action
    conflict: bool
    unclear: bool
    by: str


class Plan(Value):
    """What a move would do. `prompt` is the message that it takes back. The last four fields are for `go`."""

    prompt: str | None
    files: list[PlannedFile]
    unrestorable: list[str]
    head: str | None
    route: Route
    rewrites: list[Rewrite]
    redo: bool


class History:
    def __init__(self, setup: Setup, turn: asyncio.Lock) -> None:
        self._setup, self._turn = setup, turn
        self._session, self._journal, self._store = setup.session, setup.session.journal, setup.session.store
        self._workspace = setup.boundary.workspace if setup.boundary else setup.place.cwd

    def points(self) -> list[Point]:
        return tree.points(self._journal)

    def entries(self) -> list[Entry]:
        """The active branch, oldest first."""
        return self._journal.transcript()

    def entry(self, entry_id: str) -> Entry | None:
        return next(self._journal.read([entry_id], *get_args(KnownEntry)), None) if entry_id in self._journal else None

    def blob(self, digest: str) -> bytes | None:
        """The image, or the content of a file, that an entry names by its SHA-256."""
        return self._store.blob(digest)

    def since(self, seq: int) -> list[Entry]:
        """What was recorded after the entry with this number, on any branch, oldest first."""
        return [*takewhile(lambda entry: entry.seq > seq, self._journal.newest(*get_args(KnownEntry)))][::-1]

    @property
    def name(self) -> str:
        return self._store.name(self._journal.id)

    def rename(self, name: str) -> None:
        self._store.rename(self._journal.id, name)

    def sessions(self) -> list[SessionSummary]:
        return summaries(self._store)

    async def plan(self, point_id: str) -> Plan:
        """For a message of the person's, that is the moment before it."""
        target, prompt = tree.moment(self._journal, point_id)
        return await self._plan(ledger.route_to(self._journal, target), prompt)

    async def plan_undo(self) -> Plan | None:
        point_id = tree.last_prompt(self._journal)
        return await self.plan(point_id) if point_id else None

    async def plan_redo(self) -> Plan | None:
        """Reverses the last move, unless a run has followed it."""
        move = tree.last_move(self._journal)
        return await self._plan(ledger.route_of_redo(self._journal, move), None, redo=True) if move else None

    async def go(
        self, plan: Plan, *, files: bool = True, overwrite: Collection[str] = (), skip: Collection[str] = ()
    ) -> list[str]:
        """Makes the move, and returns the paths written. A conflict is left alone unless it is in `overwrite`."""
        shown = {rewrite.path: rewrite for rewrite in plan.rewrites}

        def agreed(rewrite: Rewrite) -> bool:
            name = self._show(rewrite.path)
            if not files or name in skip or rewrite.path not in shown:
                return False
            return not rewrite.conflict or (name in overwrite and rewrite == shown[rewrite.path])

        async with self._turn:
            if self._journal.head != plan.head:
                raise UsageError("the session has gone on since this move was planned")
            rewrites, refusals = await self._survey(plan.route)
            chosen = [rewrite for rewrite in rewrites if agreed(rewrite)]
            left: list[Rewrite | Refusal] = [*refusals, *(rewrite for rewrite in rewrites if not agreed(rewrite))]
            self._record_move(plan, chosen, left)
            failed = self._write(chosen)
            if unwritten := {outcome.path for outcome in left} | {refusal.path for refusal in failed}:
                self._session.record(self._note(unwritten))
            return [self._show(rewrite.path) for rewrite in chosen if rewrite.path not in unwritten]

    async def diff(self) -> str:
        """What the last run that changed anything has changed so far, as a unified diff."""
        if self._setup.boundary and self._setup.boundary.elsewhere:
            raise UsageError("there is no diff, because the files are on another machine")
        run: list[Entry] = []
        for entry in self._journal.backwards(RunStart, ToolResult, Changed):
            if not isinstance(entry, RunStart):
                run.append(entry)
            elif patch := await self._patch(ledger.edits_of(reversed(run))):
                return patch
            else:
                run = []
        return ""

    def fork(self, point_id: str | None = None) -> tuple[str, str | None]:
        """Saves a new session that ends at this point, or here. Returns its id, and the message that it takes back.

        The files stay as they are. The new session knows how they differ, so it can still go back with them.
        """
        if self._journal.path is None:
            raise UsageError("this session is not kept, so it cannot be forked")
        target, prompt = tree.moment(self._journal, point_id) if point_id else (self._journal.head, None)
        kept = ledger.backwards(ledger.route_to(self._journal, target).edits)
        with contextlib.closing(self._store.copy(self._journal, target)) as copy:
            if kept:
                copy.append(Moved(kept=tuple(kept)))
                copy.append(self._note(ledger.by_path(kept)))
            copy.sync()
            return copy.id, prompt

    async def _plan(self, route: Route, prompt: str | None, *, redo: bool = False) -> Plan:
        head = self._journal.head
        rewrites, refusals = await self._survey(route)
        unrestorable = [f"{self._show(refusal.path)}: {refusal.reason}" for refusal in refusals]
        unrestorable += [f"{self._show(path)}: another rienda may have changed it" for path in route.shared]
        unrestorable += [_UNCOVERED] if route.commands else []
        return Plan(prompt, [*map(self._planned, rewrites)], unrestorable, head, route, rewrites, redo)

    def _planned(self, rewrite: Rewrite) -> PlannedFile:
        unclear = any(edit.source == "unclear" for edit in rewrite.edits)
        by = ", ".join(dict.fromkeys(edit.by for edit in rewrite.edits))
        return PlannedFile(self._show(rewrite.path), rewrite.action, rewrite.conflict, unclear, by)

    async def _survey(self, route: Route) -> tuple[list[Rewrite], list[Refusal]]:
        if self._setup.boundary is None:
            return [], []
        return await asyncio.to_thread(restore.survey, route.edits, await self._load(route.edits), self._setup.boundary)

    def _record_move(self, plan: Plan, chosen: Sequence[Rewrite], left: Sequence[Rewrite | Refusal]) -> None:
        """What is about to be replaced reaches the disk first, so a crash in the middle loses nothing."""
        self._journal.sync()
        try:
            written = tuple(rewrite.stored(self._store) for rewrite in chosen)
        except OSError as error:
            raise RiendaError(f"nothing was changed, as no copy of the files can be kept: {error.strerror}") from None
        self._journal.head = plan.route.target
        self._session.refold()
        self._session.record(Moved(origin=None if plan.redo else plan.head, written=written, kept=_kept(left)))
        with contextlib.suppress(JournalError):  # the session has said so already
            self._journal.sync()

    def _write(self, rewrites: Sequence[Rewrite]) -> list[Refusal]:
        checkpoints, roots = self._checkpoints(), self._setup.boundary.roots if self._setup.boundary else ()
        spared = [self._workspace, self._setup.place.cwd, *(root.path for root in roots)]
        with self._session.company.writing(paths := [rewrite.path for rewrite in rewrites]):
            failed = restore.carry_out(rewrites, spared, checkpoints.private_files() if checkpoints else set())
            self._session.company.tell(paths)
        if failed:
            self._session.record(Moved(kept=_kept(failed)))
        for refusal in failed:
            self._session.notify(f"{self._show(refusal.path)} was not restored: {refusal.reason}.")
        return failed

    def _note(self, paths: Iterable[str]) -> UserMessage:
        names = first_few(sorted(map(self._show, paths)), _MOST_NAMED)
        text = "The user went to this point of the conversation from another. These files were not restored to match"
        return UserMessage(text=f"{text}, so read them again: {names}", source="harness")

    async def _patch(self, edits: Sequence[Edit]) -> str:
        states = await self._load(edits)
        lines = (
            line
            for path, own in ledger.by_path(edits).items()
            for step in versions.net_steps(own, states)
            for line in versions.unified(self._show(path), step)
        )
        return await asyncio.to_thread("".join, lines)

    async def _load(self, edits: Iterable[Edit]) -> dict[Version | None, versions.State]:
        wanted = (version for edit in versions.chained(edits) for version in (edit.before, edit.after))
        return await versions.load(wanted, self._store, self._checkpoints())

    def _checkpoints(self) -> Checkpoints | None:
        if (boundary := self._setup.boundary) and (git := find_program("git", boundary)):
            return Checkpoints(git, self._store.checkpoints, boundary, self._setup.repository)
        return None

    def _show(self, path: str) -> str:
        return display(path, self._workspace)


def _kept(left: Iterable[Rewrite | Refusal]) -> tuple[Edit, ...]:
    """A file that stays behind is, seen from where the move arrives, changed by the route's reverse."""
    return tuple(edit for outcome in left for edit in ledger.backwards(outcome.edits))
