"""`/git` and `/commit`. Nothing is imported for them until one is typed."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from rienda.batteries.git.committing import commit
from rienda.batteries.git.repository import Repository
from rienda.batteries.git.staging import git_command, pick

if TYPE_CHECKING:
    from rienda import ExtensionAPI


def setup(api: ExtensionAPI) -> None:
    api.add_command("git", partial(_git, api))
    api.add_command("commit", partial(_commit, api))


async def _git(api: ExtensionAPI, typed: str) -> None:
    repository = await Repository.find(api)
    if await git_command(api, repository, typed):
        await commit(api, repository, "")


async def _commit(api: ExtensionAPI, hint: str) -> None:
    repository = await Repository.find(api)
    status = await repository.status()
    if status.staged or not (status.unstaged and api.attended) or await pick(api, repository, status):
        await commit(api, repository, hint.strip())
