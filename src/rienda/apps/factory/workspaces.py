"""A clean checkout of one commit, and the way from its files back to a commit.

The checkout has a `.git` so that commands can read the history. The host never uses that one.
"""

import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from rienda.apps.factory.base import Base
from rienda.apps.factory.exposure import Diff, Touched
from rienda.apps.factory.results import Checks
from rienda.core.copy import Copy
from rienda.core.errors import RiendaError
from rienda.core.text import scrub
from rienda.environment.copies import temporary_folder
from rienda.environment.generated import GENERATED
from rienda.forge.hosting.clone import Clone
from rienda.harness.tryout import Tryout, in_checkout

_NOT_PLAIN = ("120000", "160000")


class Checkout:
    def __init__(self, clone: Clone, start: str, scratch: str) -> None:
        self._clone, self._start = clone, start
        self.copy = Copy(os.path.join(scratch, "copy", os.path.basename(clone.root)), clone.root, (clone.objects,))
        self._env = {"GIT_WORK_TREE": self.copy.folder, "GIT_INDEX_FILE": os.path.join(scratch, "index")}

    async def fill(self, with_history: bool) -> None:
        os.makedirs(self.copy.folder)
        await self._git("read-tree", "--reset", "-u", self._start)
        own = Path(self.copy.folder, ".git")
        if with_history:
            self._clone.lay_out(str(own), self._start)
            shutil.copy2(self._env["GIT_INDEX_FILE"], own)
        else:
            own.touch()  # it leads nowhere, so no repository around the folder is taken for its own

    async def commit(self, message: str, parents: Sequence[str]) -> str:
        """The files as they are now, once no sandbox has them. It is the start itself if there is nothing new."""
        listed = (await self._git("diff-files", "-z", "--name-status", "--ignore-submodules")).split("\0")[:-1]
        changed = dict(zip(listed[1::2], listed[::2], strict=True))
        if gone := [path for path, status in changed.items() if status == "D"]:
            await self._git("update-index", "--force-remove", "-z", "--stdin", names=gone)
        # `git add` would look into nested repositories, which `ls-files` shows with a slash.
        new = await self._git("ls-files", "-z", "--others", "--exclude-standard", *(f"-x{n}" for n in GENERATED))
        kept = [path for path in (*changed, *new.split("\0")[:-1]) if changed.get(path) != "D" and path[-1] != "/"]
        await self._git("update-index", "--add", "--replace", "-z", "--stdin", names=kept)
        tree = (await self._git("write-tree")).strip()
        if not parents and tree == (await self._git("rev-parse", f"{self._start}^{{tree}}")).strip():
            return self._start
        return await self._clone.commit(tree, message, *(parents or [self._start]))

    async def _git(self, *arguments: str, names: Sequence[str] = ()) -> str:
        return await self._clone.apart(*arguments, stdin="".join(f"{name}\0" for name in names), env=self._env)


@contextlib.asynccontextmanager
async def checkout(clone: Clone, commit: str, *, with_history: bool = True) -> AsyncIterator[Checkout]:
    async with temporary_folder() as scratch:
        await (made := Checkout(clone, commit, scratch)).fill(with_history)
        yield made


async def prepare(base: Base, copy: Copy) -> None:
    """For an agent that runs commands."""
    if base.project.settings.workspace.setup:
        async with in_checkout(base.project, copy) as tryout:
            if failure := await _set_up(base, tryout):
                raise RiendaError(failure)


async def run_checks(clone: Clone, base: Base, commit: str) -> Checks:
    """The base's checks, on nothing but what `commit` holds."""
    passed, failures = [], []
    async with checkout(clone, commit) as clean, in_checkout(base.guarded, clean.copy) as tryout:
        if failure := await _set_up(base, tryout):
            return Checks(commit, (), (failure,))
        for check in base.checks:
            if (tried := await tryout.run(check.run)).passed:
                passed.append(check.name)
            else:
                failures.append(f"The check `{check.run}` fails on a clean checkout. {tried.reason}\n{tried.output}")
    return Checks(commit, tuple(passed), tuple(failures))


async def _set_up(base: Base, tryout: Tryout) -> str | None:
    if (command := base.project.settings.workspace.setup) and not (tried := await tryout.run(command)).passed:
        return f"workspace.setup (`{command}`) fails on a clean checkout. {tried.reason}\n{tried.output}"
    return None


async def diff_of(clone: Clone, base: str, head: str) -> Diff:
    """What merging `head` would bring. A file that has moved counts under both of its names."""
    if not (fork := await clone.fork_point(base, head)):
        raise RiendaError(f"{head[:12]} has no history in common with the base branch; is this a shallow clone?")
    output = await clone.apart("diff-tree", "-r", "-z", "--raw", "--patch", "--no-renames", fork, head)
    listed, _, patch = scrub(output).partition("\0\0")
    words = listed.split("\0") if listed else []
    pairs = zip(words[::2], words[1::2], strict=True)
    return Diff(tuple(Touched(path, raw.endswith("A"), raw.split()[1] not in _NOT_PLAIN) for raw, path in pairs), patch)
