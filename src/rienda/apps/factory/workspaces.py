"""A clean checkout of one commit, and the way from its files back to a commit.

The checkout has a `.git` so that commands can read the history. The host never uses that one.
"""

import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Sequence
from itertools import starmap
from pathlib import Path

from rienda.apps.factory.base import Base
from rienda.apps.factory.exposure import Diff, Touched
from rienda.apps.factory.results import Checks
from rienda.core.copy import Copy
from rienda.core.errors import RiendaError
from rienda.core.tasks import to_the_end
from rienda.core.text import scrub
from rienda.environment.copies import PREFIX
from rienda.environment.generated import GENERATED
from rienda.environment.scratch import Scratch
from rienda.forge.hosting.clone import Clone
from rienda.harness.tryout import Tryout, in_checkout

_NOT_PLAIN = frozenset({"120000", "160000"})


class Checkout:
    def __init__(self, clone: Clone) -> None:
        self._clone, self._start = clone, ""
        self._scratch = Scratch(PREFIX)
        scratch = self._scratch.path
        self.copy = Copy(os.path.join(scratch, "copy", os.path.basename(clone.root)), clone.root, (clone.objects,))
        self._env = {"GIT_WORK_TREE": self.copy.folder, "GIT_INDEX_FILE": os.path.join(scratch, "index")}
        self._own_git = Path(self.copy.folder, ".git")
        os.makedirs(self.copy.folder)
        self._own_git.touch()  # it leads nowhere, so no repository around the folder is taken for its own

    async def switch(self, commit: str) -> None:
        """It writes only the files that differ, so nothing else may have written here."""
        if commit != self._start:
            await self._git("read-tree", "--reset", "-u", commit)
            self._start = commit

    def add_history(self) -> None:
        self._own_git.unlink()
        self._clone.lay_out(str(self._own_git), self._start)
        shutil.copy2(self._env["GIT_INDEX_FILE"], self._own_git)

    async def remove(self) -> None:
        await to_the_end(self._scratch.remove)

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
        if not parents and tree == await self._clone.resolve(self._start, "tree"):
            return self._start
        return await self._clone.commit(tree, message, *(parents or [self._start]))

    async def _git(self, *arguments: str, names: Sequence[str] = ()) -> str:
        return await self._clone.apart(*arguments, stdin="".join(f"{name}\0" for name in names), env=self._env)


class Checkouts:
    """To write a whole tree is slow. One that was only read is still clean, so it serves whoever comes next."""

    def __init__(self, clone: Clone) -> None:
        self._clone = clone
        self._clean: list[Checkout] = []

    @contextlib.asynccontextmanager
    async def of(self, commit: str, *, read_only: bool = False) -> AsyncIterator[Checkout]:
        """Whoever says `read_only` has to see to it."""
        made = self._clean.pop() if self._clean else Checkout(self._clone)
        try:
            await made.switch(commit)
            if not read_only:
                made.add_history()
            yield made
            if read_only:
                self._clean.append(made)
        finally:
            if made not in self._clean:
                await made.remove()

    async def close(self) -> None:
        while self._clean:
            await self._clean.pop().remove()


async def prepare(base: Base, copy: Copy) -> None:
    """For an agent that runs commands."""
    if base.project.settings.workspace.setup:
        async with in_checkout(base.project, copy) as tryout:
            if failure := await _set_up(base, tryout):
                raise RiendaError(failure)


async def run_checks(checkouts: Checkouts, base: Base, commit: str) -> Checks:
    """The base's checks, on nothing but what `commit` holds."""
    passed, failures = [], []
    async with checkouts.of(commit) as clean, in_checkout(base.guarded, clean.copy) as tryout:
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
    output = await clone.apart("diff-tree", "-r", "-z", "--raw", "--numstat", "--patch", "--no-renames", fork, head)
    listed, _, patch = scrub(output).partition("\0\0")
    words = listed.split("\0") if listed else []
    raw, counts = words[: len(words) // 3 * 2], words[len(words) // 3 * 2 :]
    return Diff(tuple(starmap(_touched, zip(raw[::2], raw[1::2], counts, strict=True))), patch)


def _touched(raw: str, path: str, counts: str) -> Touched:
    """`raw` is `:MODE MODE ID ID STATUS`. Git counts no lines of a binary file."""
    modes = set(raw[1:].split()[:2])
    plain, new_mode = _NOT_PLAIN.isdisjoint(modes), modes == {"100644", "100755"}
    return Touched(path, added=raw.endswith("A"), plain=plain, binary=counts.startswith("-"), new_mode=new_mode)
