"""What the agent has done to files, as a fold over the journal. Read backwards, it is the way to undo them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha1
from itertools import pairwise

from msgspec.structs import replace

from rienda.core.events import Entry, Value
from rienda.core.history import Changed, Edit, Kind, Moved, Source, Version, Written
from rienda.core.messages import ToolResult
from rienda.core.text import scrub
from rienda.state import disk
from rienda.state.journal import Journal
from rienda.state.store import Store, digest

LEDGER = (ToolResult, Changed, Moved)


class Route(Value):
    """The edits that take the files from the head to `target`. `commands`: some ran on the way."""

    target: str | None
    edits: list[Edit]
    commands: bool
    shared: Sequence[str] = ()


def new_edit(path: str, before: Version | None, after: Version | None, source: Source, by: str) -> Edit:
    return Edit(path, before, after, source, by, b"" if scrub(path) == path else os.fsencode(path))


def tool_edit(written: Written, tool: str) -> Edit:
    kind: Kind = "executable" if written.executable else "file"
    before = None if written.before is None else Version(written.before, kind)
    return Edit(written.path, before, Version(written.after, kind), "tool", tool)


def edits_of(entries: Iterable[Entry]) -> list[Edit]:
    edits: list[Edit] = []
    for entry in entries:
        if isinstance(entry, ToolResult):
            edits += (tool_edit(written, entry.name) for written in entry.written)
        elif isinstance(entry, Changed):
            edits += entry.edits
        elif isinstance(entry, Moved):
            edits += entry.kept
    return edits


def backwards(edits: Sequence[Edit]) -> list[Edit]:
    return [replace(edit, before=edit.after, after=edit.before) for edit in reversed(edits)]


def by_path(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    grouped: dict[str, list[Edit]] = {}
    for edit in edits:
        grouped.setdefault(os.fsdecode(edit.raw_path) or edit.path, []).append(edit)
    return dict(sorted(grouped.items()))


def unexplained(
    seen: Mapping[str, tuple[Version | None, Version | None]], written: Iterable[Written], store: Store
) -> list[Edit]:
    """The edits to enter after the tools' `written` files, so that the ledger adds up to what snapshots have `seen`."""

    def as_in_git(version: Version | None) -> Version | None:
        if version is None or (data := store.blob(version.content)) is None:
            return version
        return Version(sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest(), version.kind)

    by, edits = "a command, or you", list[Edit]()
    by_tools = by_path(tool_edit(write, by) for write in written)
    for path, (first, last) in seen.items():
        own = by_tools.get(path, [])
        if own and first and first.kind in ("large", "ignored"):
            first = as_in_git(own[0].before)  # the tool has stored what the snapshot could not
        if own and as_in_git(own[0].before) == first and all(a.after == b.before for a, b in pairwise(own)):
            if as_in_git(own[-1].after) != last and not (last and last.kind == "large"):
                edits.append(new_edit(path, own[-1].after, last, "unclear", by))
        else:  # something came before a tool's write, where nothing can be entered now: one edit replaces them all
            edits += [*backwards(own), new_edit(path, first, last, "unclear", by)]
    for path, own in by_tools.items():
        if path not in seen and own[0].before != own[-1].after and _is_now(path, own[0].before):
            edits += (replace(edit, source="unclear") for edit in backwards(own))  # something has put it back
    return edits


def _is_now(path: str, blob: Version | None) -> bool:
    try:
        file = disk.read(path)
    except OSError:
        return False
    return blob == (Version(digest(file.data), file.kind) if file else None)


def route_to(journal: Journal, target: str | None) -> Route:
    """Back to the last entry that both branches share, and forward from there."""
    here, there = journal.lineage(journal.head), journal.lineage(target)
    common = len({*here} & {*there})
    left, entered = ([*journal.read(ids[common:], *LEDGER)] for ids in (here, there))
    seen = [entry for entry in (*left, *entered) if isinstance(entry, Changed)]
    commands, shared = any(entry.commands for entry in seen), sorted({path for entry in seen for path in entry.shared})
    return Route(target, [*backwards(edits_of(left)), *edits_of(entered)], commands, shared)


def route_of_redo(journal: Journal, move: Moved) -> Route:
    """It reverses what the move wrote, not the ledger, so that what was merged or overwritten comes back exactly."""
    branch = journal.lineage(journal.head)
    since = edits_of(journal.read(branch[branch.index(move.id) + 1 :], *LEDGER))
    return Route(move.origin, backwards([*move.written, *since]), commands=False)
