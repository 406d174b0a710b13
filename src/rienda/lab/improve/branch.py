"""A prompt's file in git. Only plumbing runs: no hook, filter or signer, and no change to HEAD, index or files."""

import os
import tempfile
from functools import partial

from rienda.core.errors import UsageError
from rienda.environment.host_git import HostGit
from rienda.environment.repository import find_repository
from rienda.harness.boundaries import repository_boundary
from rienda.harness.settings import Settings
from rienda.lab.history import IDENTITY


class Committed:
    """The file at `path` as HEAD has it now. `name` is its path under `root`, and `base` is HEAD's commit."""

    def __init__(self, path: str, settings: Settings) -> None:
        if (repository := find_repository(os.path.dirname(path))) is None:
            raise UsageError(f"{path} is not in a git repository, so there is nowhere to leave a branch")
        self.root = root = repository.root
        boundary = repository_boundary(settings, repository)
        self._git, self.name = partial(HostGit(boundary, "core.splitIndex=false"), root), os.path.relpath(path, root)
        self.base = self._git("rev-list", "--ignore-missing", "--max-count=1", "HEAD", "--").strip()
        if not (listed := self.base and self._git("ls-tree", "-z", self.base, "--", self.name)):
            raise UsageError(f"{self.name} is not committed; commit it, so that the branch holds the proposal alone")
        self._mode, _, blob = listed.partition("\t")[0].split()
        self.text = self._git("cat-file", "blob", blob)

    def branch(self, name: str, text: str, message: str) -> None:
        """One commit on a new branch, in which the file holds `text`. No branch that exists is moved."""
        blob = self._git("hash-object", "-w", "--no-filters", "--stdin", stdin=text).strip()
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self._git("read-tree", self.base, env=index)
            self._git("update-index", "-z", "--index-info", stdin=f"{self._mode} {blob}\t{self.name}\0", env=index)
            tree = self._git("write-tree", env=index).strip()
        commit = self._git("commit-tree", "--no-gpg-sign", "-p", self.base, tree, stdin=message, env=IDENTITY).strip()
        self._git("update-ref", "--no-deref", f"refs/heads/{name}", commit, "", env=IDENTITY)

    def has_branch(self, name: str) -> bool:
        return bool(self._git("for-each-ref", f"refs/heads/{name}"))
