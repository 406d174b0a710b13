"""The person's repository, as the host reads it and adds objects to it."""

import asyncio
import contextlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from functools import cached_property

from rienda.core.boundary import Boundary
from rienda.core.errors import RiendaError, UsageError
from rienda.environment.host_git import HostGit
from rienda.environment.repository import Repository

IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "rienda"), ("EMAIL", "rienda@localhost"))
}
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}


class Clone:
    """`git` runs in the repository itself. `apart` sees only its objects, so no setting or attribute has a say."""

    def __init__(self, repository: Repository, boundary: Boundary) -> None:
        self.repository, self.root = repository, repository.root
        self.objects = os.path.join(repository.common_dir, "objects")
        self.host_git = HostGit(boundary, "gc.auto=0", "maintenance.auto=false", "core.quotePath=false")
        self._blobs: dict[str, bytes] = {}
        self._forks: dict[tuple[str, str], str] = {}

    async def git(self, *arguments: str, env: Mapping[str, str] = {}, may_fail: bool = False) -> str:
        return await asyncio.to_thread(self.host_git, self.root, *arguments, env=env, may_fail=may_fail)

    async def apart(self, *arguments: str, stdin: str = "", env: Mapping[str, str] = {}, may_fail: bool = False) -> str:
        """It knows no names of branches. With GIT_WORK_TREE in `env`, it runs there."""
        blank = self._blank.name
        env = {**_NO_SETTINGS, **IDENTITY, "GIT_DIR": blank, "GIT_OBJECT_DIRECTORY": self.objects, **env}
        folder = env.get("GIT_WORK_TREE", blank)
        return await asyncio.to_thread(self.host_git, folder, *arguments, stdin=stdin, env=env, may_fail=may_fail)

    async def resolve(self, ref: str) -> str | None:
        return (await self.git("rev-parse", "--quiet", "--verify", f"{ref}^{{commit}}", may_fail=True)).strip() or None

    async def base_branch(self) -> str:
        """Not simply the one that is checked out: that may be a change, which must not supply the settings."""
        branches = (await self.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")).split()
        remote = await self.git("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD", may_fail=True)
        usual = (remote.strip().removeprefix("refs/remotes/origin/"), "main", "master", "trunk")
        own = [name for name in branches if not name.startswith("factory/")]
        if found := next((name for name in usual if name in branches), own[0] if len(own) == 1 else None):
            return found
        raise UsageError("name the base branch with --base" if branches else "this repository has no commit yet")

    async def read(self, commit: str, name: str, *, follow: bool = False) -> bytes:
        """A file at the top of the commit, or nothing. With `follow` it may be a link to another file there."""
        if not (listed := await self.apart("ls-tree", "-z", commit, "--", name)):
            return b""
        mode, _, blob = listed.partition("\t")[0].split()
        if follow and mode == "120000":
            target = os.path.normpath(await self.apart("cat-file", "blob", blob))
            return os.fsencode(await self.apart("cat-file", "blob", f"{commit}:{target}", may_fail=True))
        if not mode.startswith("100"):
            raise UsageError(f"{name} has to be a file of its own, and in the commit {commit[:12]} it is not")
        if blob not in self._blobs:
            self._blobs[blob] = os.fsencode(await self.apart("cat-file", "blob", blob))
        return self._blobs[blob]

    async def fork_point(self, one: str, other: str) -> str:
        """Of two commits, given by their ids. Empty if there is none."""
        if not self._forks.get((one, other)):
            self._forks[one, other] = (await self.apart("merge-base", one, other, may_fail=True)).strip()
        return self._forks[one, other]

    async def commit(self, tree: str, message: str, *parents: str) -> str:
        named = (word for parent in parents for word in ("-p", parent))
        return (await self.apart("-c", "core.fsync=loose-object", "commit-tree", *named, tree, stdin=message)).strip()

    async def keep(self, commit: str, name: str) -> None:
        """Saves a commit that is on no branch yet from being pruned."""
        await self.git("update-ref", "--no-deref", f"refs/rienda/{name}", commit, env=IDENTITY)

    async def merged(self, base: str, head: str, message: str) -> tuple[str, list[str]]:
        """A commit that holds both, which is `head` itself if it can be, and the files that have conflicts in it."""
        if await self.fork_point(base, head) == base:
            return head, []
        arguments = "merge-tree", "--write-tree", "--name-only", "--no-messages", base, head
        if not (output := await self.apart(*arguments, may_fail=True)):
            raise RiendaError("git could not merge the two branches; that takes a common history, and git 2.38")
        tree, *conflicts = output.split("\n")[:-1]
        return await self.commit(tree, message, base, head), conflicts

    def lay_out(self, folder: str, head: str = "ref: refs/heads/none") -> None:
        """Makes `folder` a git folder that borrows the objects and has nothing else. It starts no process."""
        files = {"HEAD": head, "config": self._config, "objects/info/alternates": self.objects}
        os.makedirs(f"{folder}/objects/info")
        os.mkdir(f"{folder}/refs")
        for name, text in files.items():
            with open(f"{folder}/{name}", "wb") as file:
                file.write(os.fsencode(f"{text}\n"))
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(f"{self.repository.common_dir}/shallow", f"{folder}/shallow")

    def close(self) -> None:
        if blank := self.__dict__.pop("_blank", None):
            blank.cleanup()

    @cached_property
    def _config(self) -> str:
        hashing = self.host_git(self.root, "rev-parse", "--show-object-format").strip()
        return f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {hashing}"

    @cached_property
    def _blank(self) -> tempfile.TemporaryDirectory[str]:
        blank = tempfile.TemporaryDirectory(prefix="rienda-git-")
        self.lay_out(blank.name)
        return blank
