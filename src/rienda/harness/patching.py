"""A change to several files as one call, which passes the gate whole or not at all, and can be undone."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rienda.core.effects import Effect, Write
from rienda.core.globs import display, is_under
from rienda.core.text import plural, scrub
from rienda.engine.calls import Calls
from rienda.state import disk
from rienda.state.disk import File
from rienda.state.merge import merge_files
from rienda.tools.contract import Arguments, CallContext, Output, Place, Replaced, Tool, ToolError

Patch = Mapping[str, tuple[File | None, File | None]]  # each file before and after, by its path from the workspace


async def apply(patch: Patch, calls: Calls, by: str) -> Output:
    """A refusal or a conflict comes back with `error`."""
    assert calls.setup.boundary
    tool = PatchTool(patch, calls.setup.boundary.workspace, calls, by)

    async def reach(name: str) -> dict[str, Tool[Any]]:
        return {name: tool}

    return await calls.nested(tool.name, {"paths": scrub(list(patch))}, reach)


async def apply_contents(files: Mapping[str, tuple[bytes, bytes]], calls: Calls, by: str) -> Output:
    """The same for files of the workspace that only get other content."""
    boundary, patch = calls.setup.place.sandbox.boundary, {}
    for name, (before, after) in sorted(files.items()):
        path = os.path.normpath(os.path.join(calls.setup.place.cwd, name))
        now = None if boundary.elsewhere or not is_under(path, boundary.workspace) else disk.read(path)
        if now is None or now.kind == "link":
            return Output(f"{name} is no regular file of a workspace on this machine.", error=True)
        patch[display(path, boundary.workspace)] = File(before, now.kind), File(after, now.kind)
    return await apply(patch, calls, by) if patch else Output("No file was changed.")


class Paths(Arguments):
    paths: tuple[str, ...]


class PatchTool(Tool[Paths]):
    """No model can call it. As a tool, a patch passes the guards and the gate, and is recorded like any other write."""

    name = "patch"
    description = "Change several files, whole or not at all."
    arguments = Paths

    def __init__(self, patch: Patch, workspace: str, calls: Calls, by: str) -> None:
        self._patch, self._workspace, self._by = patch, workspace, by
        self._changes, self._being_copied = calls.changes, calls.being_copied

    def subject(self, args: Paths) -> str:
        return f"from {self._by}: {', '.join(args.paths)}"

    def effects(self, args: Paths, place: Place) -> Sequence[Effect]:
        self._merged()  # nobody is asked about a patch that does not apply
        return [Write(place.target(name, start=self._workspace, follow=False)) for name in self._patch]

    def change(self, args: Paths, current: str | None) -> tuple[str, str]:
        def shown(file: File | None) -> str:
            return "" if file is None or b"\0" in file.data else file.data.decode(errors="replace")

        before = "\n".join(shown(old) for old, _ in self._patch.values())
        return before, "\n".join(f"[{scrub(name)}]\n{shown(new)}" for name, (_, new) in self._patch.items())

    async def run(self, args: Paths, call: CallContext) -> Output:
        """The ledger of file tools knows only new content, so a snapshot has to find anything else."""
        plain = all(_is_new_content(*versions) and scrub(path) == path for path, versions in self._merged().items())
        watch = self._changes.around_command(self.subject(args)) if self._changes and not plain else None
        async with watch or contextlib.nullcontext():
            while self._being_copied:  # or a sibling's copy could get half of the patch
                await asyncio.wait(self._being_copied)
            if call.place.sandbox.boundary.access(self._workspace) != "write":
                raise ToolError("The session became read-only while the patch waited its turn.")
            _write_all(merged := self._merged(), spared=(self._workspace, call.place.cwd))
        replaced = (
            Replaced(path, old.data if old else None, new.data) for path, (old, new) in merged.items() if plain and new
        )
        report = f"Applied to {plural(len(self._patch), 'file')}: {', '.join(args.paths)}."
        return Output(report, replaced=tuple(replaced))

    def _merged(self) -> Patch:
        """Each file as it is now and as it is to be, by absolute path. Raises ToolError on a conflict."""
        paths = {name: os.path.join(self._workspace, name) for name in self._patch}
        leaving = {paths[name] for name, (_, after) in self._patch.items() if after is None}
        merged, conflicts = {}, []
        for name, (before, after) in self._patch.items():
            now = disk.read(path := paths[name])
            if now == after:
                continue
            clashes = now != before and not (after := merge_files(before, now, after))
            if clashes or (now is None and disk.obstacle(path, leaving)):
                conflicts.append(name)
            merged[path] = now, after
        if conflicts:
            raise ToolError(f"Conflict: {', '.join(conflicts)} changed here too in the meantime.")
        return merged


def _is_new_content(before: File | None, after: File | None) -> bool:
    return after is not None and after.kind != "link" and (before is None or before.kind == after.kind)


def _write_all(files: Patch, spared: Collection[str]) -> None:
    """Whole or not at all. It never waits, so no stop and no other call can come in between."""
    done: list[str] = []
    try:
        for path in sorted(files, key=lambda path: files[path][1] is not None):  # a deletion may make room
            _put(path, files[path][1], spared)
            done.append(path)
    except OSError as error:
        for written in reversed(done):
            _put(written, files[written][0], spared)
        raise ToolError(f"{path} cannot be written: {error.strerror}.") from None


def _put(path: str, file: File | None, spared: Collection[str]) -> None:
    if file:
        disk.write(path, file, private=False)
    else:
        disk.remove(path, spared)
