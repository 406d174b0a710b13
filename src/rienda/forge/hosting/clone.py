"""The person's repository, as the host reads it and adds objects to it."""

import asyncio
import contextlib
import os
import posixpath
import shutil
import subprocess
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, TypeVar

from rienda.core.boundary import Boundary
from rienda.core.errors import RiendaError, UsageError
from rienda.environment.host_git import ON_ALL_CORES, HostGit
from rienda.environment.repository import Repository
from rienda.environment.scratch import Scratch

IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "rienda"), ("EMAIL", "rienda@localhost"))
}
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
_FOLDER, _LINK = "040000", "120000"
_MOST_LINKS = 8
_REMEMBERED = 64

K = TypeVar("K")
V = TypeVar("V")


class Entry(NamedTuple):
    mode: str
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")

    @property
    def is_folder(self) -> bool:
        return self.mode == _FOLDER


def _latest(known: dict[K, V], key: K) -> V:
    """Forgets what was asked for longest ago, since `watch` runs for weeks."""
    known[key] = value = known.pop(key)
    if len(known) > _REMEMBERED:
        del known[next(iter(known))]
    return value


class Clone:
    """`git` runs in the repository itself. `apart` sees only its objects, so no setting or attribute has a say."""

    def __init__(self, repository: Repository, boundary: Boundary) -> None:
        self.repository, self.root = repository, repository.root
        self.objects = os.path.join(repository.common_dir, "objects")
        self.host_git = HostGit(boundary, "gc.auto=0", "maintenance.auto=false", "core.quotePath=false", ON_ALL_CORES)
        self._blobs: dict[str, bytes] = {}
        self._trees: dict[str, dict[str, Entry]] = {}
        self._names: subprocess.Popen[bytes] | None = None
        self._forks: dict[tuple[str, str], str] = {}

    async def git(self, *arguments: str, env: Mapping[str, str] = {}, may_fail: bool = False) -> str:
        return await asyncio.to_thread(self.host_git, self.root, *arguments, env=env, may_fail=may_fail)

    async def apart(self, *arguments: str, stdin: str = "", env: Mapping[str, str] = {}, may_fail: bool = False) -> str:
        """It knows no names of branches. With GIT_WORK_TREE in `env`, it runs there."""
        blank = self._blank.path
        env = {**_NO_SETTINGS, **IDENTITY, "GIT_DIR": blank, "GIT_OBJECT_DIRECTORY": self.objects, **env}
        folder = env.get("GIT_WORK_TREE", blank)
        return await asyncio.to_thread(self.host_git, folder, *arguments, stdin=stdin, env=env, may_fail=may_fail)

    async def resolve(self, name: str, kind: str = "commit") -> str | None:
        """As it is now. Branches are looked at before every step, so one git process stays to answer."""
        if not name.isprintable():
            return None
        if self._names is None or self._names.poll() is not None:
            self._names = self.host_git.start(self.root, "cat-file", "--batch-check=%(objectname)")
        assert self._names.stdin
        assert self._names.stdout
        with contextlib.suppress(BrokenPipeError):
            self._names.stdin.write(os.fsencode(f"{name}^{{{kind}}}\n"))
        if not (answer := os.fsdecode(self._names.stdout.readline()).strip()):
            await self.git("rev-parse", "--verify", name)  # this fails too, and says why
        return answer if answer.isalnum() else None

    async def base_branch(self) -> str:
        """Not simply the one that is checked out: that may be a change, which must not supply the settings."""
        branches = (await self.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")).split()
        remote = await self.git("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD", may_fail=True)
        usual = (remote.strip().removeprefix("refs/remotes/origin/"), "main", "master", "trunk")
        own = [name for name in branches if not name.startswith("factory/")]
        if found := next((name for name in usual if name in branches), own[0] if len(own) == 1 else None):
            return found
        raise UsageError("name the base branch with --base" if branches else "this repository has no commit yet")

    async def listing(self, tree: str) -> dict[str, Entry]:
        """By name, what is at the top of a tree or a commit, given by its id."""
        if tree not in self._trees:
            lines = (line.partition("\t") for line in (await self.apart("ls-tree", "-z", tree)).split("\0")[:-1])
            self._trees[tree] = {name: Entry(*facts.split()[::2]) for facts, _, name in lines}
        return _latest(self._trees, tree)

    async def entry(self, commit: str, path: str) -> Entry | None:
        found: Entry | None = Entry(_FOLDER, commit)
        for name in path.split("/"):
            found = (await self.listing(found.id)).get(name) if found and found.is_folder else None
        return found

    async def chain(self, commit: str, path: str) -> list[str]:
        """`path`, and each link that it leads through, if that ends at a file of the commit. Otherwise nothing."""
        paths = [path]
        while (found := await self.entry(commit, paths[-1])) and found.mode == _LINK and len(paths) <= _MOST_LINKS:
            target = os.fsdecode(await self.blob(found.id))
            paths.append(posixpath.normpath(posixpath.join(posixpath.dirname(paths[-1]), target)))
        return paths if found and found.is_file else []

    async def read(self, commit: str, path: str) -> bytes:
        """Nothing, if the commit has no such file."""
        if (found := await self.entry(commit, path)) and not found.is_file:
            raise UsageError(f"{path} has to be a file of its own, and in the commit {commit[:12]} it is not")
        return await self.blob(found.id) if found else b""

    async def blob(self, blob: str) -> bytes:
        if blob not in self._blobs:
            self._blobs[blob] = os.fsencode(await self.apart("cat-file", "blob", blob))
        return _latest(self._blobs, blob)

    async def fork_point(self, one: str, other: str) -> str:
        """Of two commits, given by their ids. Empty if there is none."""
        if not self._forks.get((one, other)):
            self._forks[one, other] = (await self.apart("merge-base", one, other, may_fail=True)).strip()
        return _latest(self._forks, (one, other))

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
        try:  # a conflict is a failure too, but one with output. Any other is repeated for its cause
            output = await self.apart(*arguments, may_fail=True) or await self.apart(*arguments)
        except RiendaError as error:
            raise RiendaError(f"the branches could not be merged (that takes git 2.38): {error}") from None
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
        if names := self._names:
            self._names = None
            names.communicate()
        if blank := self.__dict__.pop("_blank", None):
            blank.remove()

    @cached_property
    def _config(self) -> str:
        hashing = self.host_git(self.root, "rev-parse", "--show-object-format").strip()
        return f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {hashing}"

    @cached_property
    def _blank(self) -> Scratch:
        try:
            blank = Scratch("rienda-git-")
            self.lay_out(blank.path)
        except OSError as error:
            raise RiendaError(f"no temporary folder can be made for git: {error}") from None
        return blank
