"""One repository's factory: what its runs share."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from rienda import Model, UsageError
from rienda.apps.factory.base import Base, read_base, read_settings
from rienda.apps.factory.purse import Purse
from rienda.apps.factory.record import Enabled, Halt, Paused, Record
from rienda.apps.factory.rules import PAUSE_LABEL
from rienda.apps.factory.workspaces import Checkouts
from rienda.core.private import make_private_folders
from rienda.environment.repository import find_repository
from rienda.forge.hosting.clone import Clone
from rienda.forge.hosting.contract import Forge, Issue
from rienda.forge.hosting.local import LocalForge
from rienda.harness.inspection import host_boundary
from rienda.harness.project import Project
from rienda.harness.workspaces import existing_folder

Report = Callable[[str, str], None]  # an issue's key, or "", and what there is to say


class Terminal(Protocol):
    """That of the person who gave the command."""

    def is_attended(self) -> bool: ...

    async def confirm(self, text: str, question: str) -> bool: ...


@dataclass
class Factory:
    """`given` are keywords of `Project.find`. `record` is this forge's, and `clones_record` that of plain git."""

    clone: Clone
    forge: Forge
    folder: str
    record: Record
    clones_record: Record
    checkouts: Checkouts
    model: str | Model | None
    given: Mapping[str, Any]
    report: Report
    github: str | None = None
    purse: Purse = field(default_factory=Purse)
    merging: asyncio.Lock = field(default_factory=asyncio.Lock)
    _base: Base | None = None

    async def base(self) -> Base:
        """As the branch is now."""
        forge = self.forge
        if (commit := await forge.tip(forge.base)) is None:
            raise UsageError(f"there is no branch {forge.base}")
        if (base := self._base) is None or base.commit != commit:
            base = await read_base(self.clone, commit, forge.base, forge.token_variables, self.given)
            for notice in base.project.notices() if self._base is None else ():
                self.report("", notice)
            self._base = base
        return base

    def record_for(self, key: str) -> Record:
        """A pause of everything has one place, so that it stops this clone's runs whichever forge they were given."""
        return self.record if key else self.clones_record

    def recorded(self) -> list[Enabled | Paused]:
        own = (entry for entry in self.record.entries() if entry.issue)
        return sorted([*own, *(e for e in self.clones_record.entries() if not e.issue)], key=lambda entry: entry.time)

    def pause_of(self, key: str) -> Paused | None:
        return self.record_for(key).pauses().get(key)

    async def unpaused_issue(self, key: str) -> Issue:
        """The issue as it is now. Raises Halt if work on it is to stop."""
        if pause := self.pause_of("") or self.pause_of(key):
            raise Halt("paused", f"by {pause.by}{pause.reason and ': '}{pause.reason}")
        if not (issue := await self.forge.issue(key)).open:
            raise Halt("paused", "the issue is closed")
        if any(label.name.lower() == PAUSE_LABEL for label in issue.labels):
            raise Halt("paused", f"the issue has the label {PAUSE_LABEL}")
        return issue

    async def key_of(self, reference: str) -> str:
        """It asks no server."""
        if not self.github:
            return (await self.forge.issue(reference)).key
        if not (found := re.fullmatch(r"(?:.*/issues/|[\w./-]*#)?0*(\d+)(?:[/?#].*)?", reference)):
            raise UsageError(f"{reference!r} is not the number or the address of an issue")
        return found[1]

    async def person(self) -> str:
        """The name of whoever gave the command, if they are a person with the right."""
        actor = await self.forge.identity("person")
        return actor.name if actor and actor.has_right else ""

    async def named_person(self, deed: str) -> str:
        if name := await self.person():
            return name
        how = "set `git config user.name`" if isinstance(self.forge, LocalForge) else "give the token of one"
        raise UsageError(f"{deed} takes a named person with the right to write to this repository; {how}")


def find_clone(folder: str | os.PathLike[str]) -> tuple[Clone, str]:
    """With the folder in which its factory keeps things. All the worktrees of a repository share that."""
    if (repository := find_repository(existing_folder(folder))) is None:
        raise UsageError("the factory works in a git repository, and this folder is not in one")
    project = Project.find(repository.root, committed={})
    data = project.folders.project_data(repository.common_dir.removesuffix("/.git"))
    return Clone(repository, host_boundary(project)), os.path.join(data, "factory")


def repository_named_in(reference: str) -> str | None:
    found = re.fullmatch(r"https?://[^/]+/([\w.-]+/[\w.-]+)/issues/\d+.*|([\w.-]+/[\w.-]+)#\d+", reference)
    return found and (found[1] or found[2])


@contextlib.asynccontextmanager
async def open_factory(
    folder: str | os.PathLike[str] = ".",
    *,
    model: str | Model | None = None,
    github: str | None = None,
    base: str | None = None,
    offline: bool = False,
    report: Report = lambda _issue, _text: None,
    **given: Any,
) -> AsyncIterator[Factory]:
    """`github` is OWNER/NAME. Without it, the clone's own base branch says which forge it is.

    `offline` is for the journals and the record alone: a pause must work without a token, and in an outage.
    """
    clone, top = find_clone(folder)
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(clone.close)
        branch = "" if github else base or await clone.base_branch()
        if branch and (commit := await clone.resolve(f"refs/heads/{branch}")):
            github = (await read_settings(clone, commit, branch)).github
        data = os.path.join(top, "github", github.lower()) if github else top
        forge: Forge = LocalForge(clone, branch, data, notify := partial(report, ""))
        if github and not offline:
            from rienda.forge.hosting.github import connect

            forge = await connect(clone, github, base, notify)
        stack.push_async_callback(forge.close)
        with contextlib.suppress(OSError):  # a log says so when it cannot be written
            make_private_folders(data)
        stack.push_async_callback((checkouts := Checkouts(clone)).close)
        yield Factory(clone, forge, data, Record(data), Record(top), checkouts, model, given, report, github)
