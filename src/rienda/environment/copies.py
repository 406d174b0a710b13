"""A fresh copy of the workspace, in which work can go on without touching the original."""

import contextlib
import os
from collections.abc import AsyncIterator

from rienda.core.boundary import Boundary
from rienda.core.copy import Copy
from rienda.core.errors import RiendaError
from rienda.core.tasks import to_the_end
from rienda.environment.copier import Copier
from rienda.environment.repository import Repository
from rienda.environment.scratch import Scratch

PREFIX = "rienda-copy-"  # of the temporary folder that holds one


@contextlib.asynccontextmanager
async def fresh_copy(boundary: Boundary, repository: Repository | None) -> AsyncIterator[Copy]:
    """Uncommitted and untracked files are in it; ignored and hidden ones are not. It is removed afterwards."""
    async with temporary_folder() as scratch:
        copy, _ = planned(boundary, repository, scratch)
        await make(boundary, repository, scratch)
        yield copy


def planned(boundary: Boundary, repository: Repository | None, scratch: str) -> tuple[Copy, Repository | None]:
    """The copy that `make` will put in the empty folder `scratch`, and its repository."""
    root = repository.root if repository else boundary.workspace
    top = os.path.join(scratch, "copy", os.path.basename(root))
    folder = os.path.normpath(os.path.join(top, os.path.relpath(boundary.workspace, root)))
    if repository is None:
        return Copy(folder, boundary.workspace), None
    own = os.path.join(top, ".git")
    return Copy(folder, boundary.workspace, (repository.objects,)), Repository(top, own, own)


async def make(boundary: Boundary, repository: Repository | None, scratch: str) -> None:
    def work() -> None:
        copier, (copy, own) = Copier(boundary, repository, scratch), planned(boundary, repository, scratch)
        copier.copy_files(copy.folder, seen_at=copy.folder)
        if repository and own:
            copier.copy_repository(repository, own.root)

    try:
        await to_the_end(work)
    except (OSError, RiendaError) as error:
        raise RiendaError(f"the workspace could not be copied: {error}") from None


@contextlib.asynccontextmanager
async def temporary_folder() -> AsyncIterator[str]:
    try:
        scratch = Scratch(PREFIX)
    except OSError as error:
        raise RiendaError(f"no temporary folder can be made: {error}") from None
    try:
        yield scratch.path
    finally:
        await to_the_end(scratch.remove)
