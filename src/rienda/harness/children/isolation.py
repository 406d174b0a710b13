"""An isolated child's copy of the workspace, and how its work gets out before the copy is removed."""

from __future__ import annotations

import asyncio
import os
import shutil
import tempfile
from functools import partial

from msgspec.structs import replace

from rienda.core.boundary import Boundary
from rienda.core.errors import RiendaError
from rienda.core.events import Entry
from rienda.core.globs import is_under
from rienda.core.history import Checkpoint
from rienda.core.private import write_private
from rienda.engine.calls import Calls
from rienda.engine.output import Bounds
from rienda.engine.session import Session
from rienda.engine.setup import Parent, Setup
from rienda.environment import copies
from rienda.environment.host import find_program
from rienda.environment.scratch import spare
from rienda.harness import patching
from rienda.harness.children import patches
from rienda.harness.copies import boundary_of, copyable, sandbox_beside, set_up
from rienda.harness.options import Options
from rienda.instructions.context_files import MovedContextFiles
from rienda.state.changes import Changes
from rienda.state.standing import standing
from rienda.state.store import Store
from rienda.tools.contract import Output, Place

_IN_A_COPY = "You work in a copy of {0}, which you must leave alone. Where a path starts with it, use {1} instead."


class Isolation:
    """`kept` is where the work is, once `keep` has run: a patch, or the copy's files if no patch can hold them."""

    _boundary: Boundary
    _session: Session
    _changes: Changes

    def __init__(self, parent: Setup, options: Options, scratch: str) -> None:
        """Nothing is copied yet: that is done while the child's model thinks."""
        self._parent, self._options, self.scratch = parent, options, scratch
        self._original = copyable(parent)
        self.copy, self._repository = copies.planned(self._original, parent.repository, scratch)
        self._cwd = self.copy.folder + parent.place.cwd.removeprefix(self.copy.origin)
        self._copying: asyncio.Task[None] | None = None
        self._patch: patching.Patch = {}
        self._problem = ""
        self.kept: str | None = None
        self.applied = False

    def watch(self, setup: Setup, session: Session) -> None:
        """The child's `session` records where its work began, which is all that `keep` needs after a crash."""

        def record(entry: Entry) -> None:
            if isinstance(entry, Checkpoint):
                spare(self.scratch)
                session.record(entry)

        copy, repository, options = self.copy, self._repository, self._options
        readable = [path for path in setup.registry.readable if not is_under(path, copy.origin)]
        readable.append(session.store.artifacts(session.journal.id))
        boundary = boundary_of(copy, repository, setup, options, options.settings, readable)
        store = Store(session.store.folder)
        store.checkpoints = os.path.join(self.scratch, "checkpoints")  # the project's index stays true to its files
        changes = Changes(boundary, repository, store, record, standing(session.journal, copy.folder), attended=False)
        self._boundary, self._session, self._changes = boundary, session, changes

    def moved_in(self, setup: Setup, link: Parent) -> Setup:
        """The child's parts, with the copy for its workspace."""
        copy, repository, options, session = self.copy, self._repository, self._options, setup.session
        self.watch(setup, session)
        boundary = self._boundary
        context_files = None
        if options.project and setup.context_files:
            user, redact = options.project.folders, Bounds(setup).redact
            context_files = partial(MovedContextFiles, self._original, user, session.notify, redact, copy.folder)
        return replace(
            setup,
            instructions=f"{setup.instructions}\n\n{_IN_A_COPY.format(copy.origin, copy.folder)}",
            context_files=context_files,
            place=Place(self._cwd, sandbox_beside(setup, options, boundary, repository)),
            boundary=boundary,
            repository=repository,
            parent=replace(link, changes=self._changes, copying=partial(self._begin_copying, link.calls)),
        )

    def _begin_copying(self, parent: Calls) -> asyncio.Task[None]:
        async def make() -> None:
            copying = asyncio.create_task(copies.make(self._original, self._parent.repository, self.scratch))
            parent.being_copied.add(copying)
            copying.add_done_callback(parent.being_copied.discard)
            await copying
            if not self._boundary.enforced:
                await self._expect_escapes(parent)
            os.makedirs(self._cwd, exist_ok=True)  # git may ignore it
            await set_up(self.copy, self._parent, self._options)

        self._copying = self._copying or asyncio.create_task(make())
        return self._copying

    async def _expect_escapes(self, parent: Calls) -> None:
        """What a command then writes in the original is still listed and checked with the parent's run."""
        self._session.notify("It has a copy of its own, but with no sandbox its commands can write in the original.")
        if parent.changes:
            await parent.changes.before_writing()

    async def keep(self) -> None:
        """Call it once, when nothing runs in the copy any more."""
        if self._copying:
            self._copying.cancel()
            await asyncio.gather(self._copying, return_exceptions=True)
        session, folder = self._session, self.copy.folder
        path = os.path.join(session.store.artifacts(session.journal.id), session.journal.id)
        try:
            self._patch = await patches.collect(self._changes, folder)
            if self._patch:
                git = find_program("git", self._boundary) or "git"
                write_private(f"{path}.patch", await asyncio.to_thread(patches.as_text, self._patch, git, self.scratch))
                self.kept = f"{path}.patch"
        except (RiendaError, OSError) as error:
            self._problem = f"No patch could be made, because {error}."
            self.kept = await asyncio.to_thread(shutil.move, folder, path if session.journal.path else _lasting(""))
        finally:
            await self._changes.close()

    async def apply(self, parent: Calls, by: str) -> Output:
        if self._problem or not self._patch:
            return Output(self._problem or "No file was changed.", error=bool(self._problem))
        output = await patching.apply(self._patch, parent, by)
        self.applied = not output.error
        return output

    def outlast_the_session(self) -> None:
        """A session that is not kept takes its artifacts with it."""
        if self.kept and not (self.applied or self._problem or self._session.journal.path):
            self.kept = shutil.copy(self.kept, _lasting("changes.patch"))


def _lasting(name: str) -> str:
    return os.path.join(tempfile.mkdtemp(prefix="rienda-unapplied-"), name)
