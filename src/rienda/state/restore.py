"""Takes files along a route of the ledger, and leaves in them whatever the person has changed since."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from rienda.core.boundary import Boundary
from rienda.core.events import Value
from rienda.core.globs import display
from rienda.core.history import Edit, Source, Version
from rienda.state import disk
from rienda.state.disk import File
from rienda.state.ledger import by_path, new_edit
from rienda.state.merge import merge_files
from rienda.state.store import Store
from rienda.state.versions import State, Step, net_steps

Action = Literal["restore", "delete", "create", "merge"]

_NOT_STORED = {"large": "it is too large to store", "ignored": "git ignored it, so it was not stored"}


class Rewrite(Value):
    """How one file gets from `found` to `wanted`. With a `conflict`, that would overwrite the person's work."""

    path: str
    edits: Sequence[Edit]
    found: File | None
    wanted: File | None
    action: Action
    conflict: bool

    def stored(self, store: Store) -> Edit:
        """Keeps both sides, so that the rewrite can be reversed."""
        sides = self.found, self.wanted
        found, wanted = (Version(store.put_blob(file.data), file.kind) if file else None for file in sides)
        source: Source = "tool" if _by_a_tool(self.edits) else "command"
        return new_edit(self.path, found, wanted, source, self.edits[0].by)


class Refusal(Value):
    path: str
    edits: Sequence[Edit]
    reason: str


class _ConflictError(Exception):
    pass


def survey(
    edits: Iterable[Edit], states: Mapping[Version | None, State], boundary: Boundary
) -> tuple[list[Rewrite], list[Refusal]]:
    """Compares the route with the files as they are now. It writes nothing."""
    outcomes = [
        _outcome(path, own, steps, boundary)
        for path, own in by_path(edits).items()
        if (steps := net_steps(own, states))
    ]
    needed = [outcome for outcome in outcomes if isinstance(outcome, Rewrite) and outcome.found != outcome.wanted]
    leaving = {rewrite.path for rewrite in needed if rewrite.action == "delete" and not rewrite.conflict}
    rewrites, refusals = [], [outcome for outcome in outcomes if isinstance(outcome, Refusal)]
    for rewrite in needed:
        if rewrite.action == "create" and (obstacle := disk.obstacle(rewrite.path, leaving)):
            reason = f"{display(obstacle, boundary.workspace)} is in its way"
            refusals.append(Refusal(rewrite.path, rewrite.edits, reason))
        else:
            rewrites.append(rewrite)
    return rewrites, refusals


def carry_out(rewrites: Iterable[Rewrite], spared: Sequence[str], private: set[str]) -> list[Refusal]:
    """Returns what failed. Deletions go first, because a file may stand where a folder is to be."""
    failed = []
    for rewrite in sorted(rewrites, key=lambda rewrite: rewrite.wanted is not None):
        try:
            if disk.read(rewrite.path) != rewrite.found:
                failed.append(Refusal(rewrite.path, rewrite.edits, "it changed a moment ago"))
            elif rewrite.wanted:
                disk.write(rewrite.path, rewrite.wanted, private=rewrite.path in private)
            else:
                disk.remove(rewrite.path, spared)
        except OSError as error:
            failed.append(Refusal(rewrite.path, rewrite.edits, str(error.strerror)))
    return failed


def _outcome(path: str, edits: Sequence[Edit], steps: Sequence[Step], boundary: Boundary) -> Rewrite | Refusal:
    if reason := _forbidden(path, edits, boundary):
        return Refusal(path, edits, reason)
    known: list[tuple[File | None, File | None]] = []
    for step in steps:
        if isinstance(step.before, Version) or isinstance(step.after, Version):
            reasons = (_NOT_STORED.get(state.kind) for state in (step.before, step.after) if state)
            return Refusal(path, edits, next(filter(None, reasons), "its stored copy is gone"))
        known.append((step.before, step.after))
    try:
        found = wanted = disk.read(path)
    except OSError as error:
        return Refusal(path, edits, str(error.strerror))
    target, conflict = known[-1][1], False
    try:
        for before, after in known:
            wanted = _advance(wanted, before, after)
    except _ConflictError:
        wanted, conflict = target, True
    action: Action = "delete" if not wanted else "create" if not found else "restore" if wanted == target else "merge"
    return Rewrite(path, edits, found, wanted, action, conflict)


def _forbidden(path: str, edits: Sequence[Edit], boundary: Boundary) -> str | None:
    if boundary.elsewhere:
        return "the files are on another machine"
    if ".git" in path.lower().split("/"):
        return "git's own files are never touched"
    if boundary.access(path) != "write":
        return "it lies outside the workspace"
    if boundary.hides(path):
        return "it is hidden, so it is never stored"
    return "it is protected" if boundary.shield(path) and not _by_a_tool(edits) else None


def _by_a_tool(edits: Iterable[Edit]) -> bool:
    """Then the gate let the agent write there."""
    return any(edit.source == "tool" for edit in edits)


def _advance(file: File | None, before: File | None, after: File | None) -> File | None:
    """`file` with the change from `before` to `after` made in it."""
    if file in (before, after):
        return after
    if (merged := merge_files(before, file, after)) is None:
        raise _ConflictError
    return merged
