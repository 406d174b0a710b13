"""Which files a run has changed on another machine. No content is kept, so the changes can be listed but not undone."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Iterable

import msgspec

from rienda.core.diffs import count_lines
from rienda.core.entries import FileChange
from rienda.core.errors import Disconnected, RiendaError
from rienda.core.events import Entry
from rienda.core.globs import display
from rienda.core.history import Checkpoint, Written
from rienda.environment.remote.sandbox import Fingerprint, Listing, RemoteSandbox, parse_listing
from rienda.state.changes import Changes
from rienda.state.standing import Standing
from rienda.state.store import Store, digest

_LABEL = "listing:"  # a checkpoint's tree is this, and the name of a blob
_LARGEST_COMPARED = 64 << 20


class RemoteChanges(Changes):
    """Compares listings that are made there, so it does not matter whether the host shares the folder."""

    def __init__(
        self, sandbox: RemoteSandbox, store: Store, record: Callable[[Entry], object], before: Standing
    ) -> None:
        self._writes: dict[str, Written] = {}  # from each file as a tool first found it, to how one last left it
        super().__init__(sandbox.boundary, None, store, record, before, attended=False)
        self._sandbox = sandbox
        self._first: Listing | None = None
        self._last: Listing | None = None

    async def _take_baseline(self) -> None:
        try:
            if self._baseline is None:
                data = json.dumps(msgspec.to_builtins(await self._sandbox.listing()), sort_keys=True).encode()
                tree = _LABEL + self._store.put_blob(data)
                self._baseline = Checkpoint(workspace=self._boundary.workspace, tree=tree, unstored={})
            if (stored := self._store.blob(self._baseline.tree.removeprefix(_LABEL))) is None:
                raise RiendaError("this work began on another machine")
            self._first = self._last = parse_listing(stored)
        except Disconnected:
            raise
        except (RiendaError, OSError, ValueError) as error:
            self.blind = str(error)

    def note(self, written: Iterable[Written]) -> None:
        for write in written:
            self._writes[write.path] = Written(write.path, self._writes.get(write.path, write).before, write.after)

    async def look(self) -> tuple[list[FileChange], list[str]]:
        if not self._recorded and not self._writes:
            return [], []
        changes: dict[str, FileChange | None] = {}
        moved: list[str] = []
        contents = {path: write.after for path, write in self._writes.items()}
        try:
            await self._settle_baseline()
            contents = dict(zip(contents, await asyncio.gather(*map(self._content, contents)), strict=True))
            if self._first is not None and self._last is not None:
                now, self.blind = await self._sandbox.listing(), None
                changes = {
                    name: _change(name, self._first.get(name), now.get(name)) for name in _differing(self._first, now)
                }
                moved, self._last = _differing(self._last, now), now
        except (RiendaError, OSError) as error:
            self.blind = str(error)
        for path, write in self._writes.items():
            name = display(path, self._boundary.workspace)
            listed = self._first.get(name) if self._first and not self.blind else None
            # The tool's record has the line counts, unless a command got to the file first.
            if listed.content == write.before if listed else name not in changes:
                changes[name] = self._by_content(name, write.before, contents[path]) or changes.get(name)
        return [change for _, change in sorted(changes.items()) if change], moved

    async def _content(self, path: str) -> str:
        """The name of the blob that holds the file as it is now, or "" if it is gone."""
        async with self._sandbox.worker(self._boundary) as worker:
            try:
                window = await worker.read(path, _LARGEST_COMPARED)
            except OSError:
                return ""
        kept = window.reaches_end and not self._boundary.hides(path)
        return (self._store.put_blob if kept else digest)(window.data)

    def _by_content(self, name: str, before: str | None, after: str) -> FileChange | None:
        if (before or "") == after:
            return None
        old, new = (self._store.blob(blob) if blob else b"" for blob in (before, after))
        added, removed = (None, None) if old is None or new is None else count_lines(old, new)
        return FileChange(name, "added" if not before else "modified" if after else "deleted", added, removed)


def _differing(before: Listing, after: Listing) -> list[str]:
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))


def _change(name: str, before: Fingerprint | None, after: Fingerprint | None) -> FileChange:
    if before and after:
        return FileChange(name, "modified", None, None)
    if after:
        return FileChange(name, "added", after.lines, None if after.lines is None else 0)
    lines = before.lines if before else None
    return FileChange(name, "deleted", None if lines is None else 0, lines)
