"""An isolated child's copy of the workspace, and how its work gets out before the copy is removed."""

from __future__ import annotations

import asyncio
import os
import shutil
import tempfile
from typing import Any

from rienda.core.boundary import Boundary
from rienda.core.errors import RiendaError
from rienda.core.text import scrub
from rienda.engine.calls import Calls
from rienda.engine.session import Session
from rienda.environment.host import find_program
from rienda.environment.repository import Repository
from rienda.harness.children import patches
from rienda.state.changes import Changes
from rienda.state.standing import standing
from rienda.state.store import Store, write_private
from rienda.tools.contract import Output, Tool


class Isolation:
    """`kept` is where the work is, once `keep` has run: a patch, or the copy's files if no patch can hold them."""

    def __init__(self, boundary: Boundary, repository: Repository | None, session: Session, scratch: str) -> None:
        self._boundary, self._session, self._scratch = boundary, session, scratch
        store = Store(session.store.folder)
        store.checkpoints = os.path.join(scratch, "checkpoints")  # the project's own index stays true to its files
        self.changes = Changes(boundary, repository, store, lambda _: None, standing(session.journal, None), False)
        self._patch: patches.Patch = {}
        self._problem = ""
        self.kept: str | None = None
        self.applied = False

    async def keep(self) -> None:
        """Call it once, when nothing runs in the copy any more."""
        session, folder = self._session, self._boundary.workspace
        path = os.path.join(session.store.artifacts(session.journal.id), session.journal.id)
        try:
            self._patch = await patches.collect(self.changes, folder)
            if self._patch:
                git = find_program("git", self._boundary) or "git"
                write_private(
                    f"{path}.patch", await asyncio.to_thread(patches.as_text, self._patch, git, self._scratch)
                )
                self.kept = f"{path}.patch"
        except (RiendaError, OSError) as error:
            self._problem = f"No patch could be made, because {error}."
            self.kept = await asyncio.to_thread(shutil.move, folder, path if session.journal.path else _lasting(""))
        finally:
            await self.changes.close()

    async def apply(self, parent: Calls, by: str) -> Output:
        if self._problem or not self._patch:
            return Output(self._problem or "No file was changed.", error=bool(self._problem))
        assert parent.setup.boundary
        tool = patches.PatchTool(self._patch, parent.setup.boundary.workspace, parent.changes, by)

        async def reach(name: str) -> dict[str, Tool[Any]]:
            return {name: tool}

        output = await parent.nested(tool.name, {"paths": scrub(list(self._patch))}, reach)
        self.applied = not output.error
        return output

    def outlast_the_session(self) -> None:
        """A session that is not kept takes its artifacts with it."""
        if self.kept and not (self.applied or self._problem or self._session.journal.path):
            self.kept = shutil.copy(self.kept, _lasting("changes.patch"))


def _lasting(name: str) -> str:
    return os.path.join(tempfile.mkdtemp(prefix="rienda-unapplied-"), name)
