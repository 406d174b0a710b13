"""Copies a workspace's files, and gives the copy a repository that borrows the original's objects.

The original is only read, and never through a link: a background job may be changing it.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator

from rienda.core.boundary import Boundary
from rienda.core.globs import is_under
from rienda.environment.generated import GENERATED
from rienda.environment.gitconfig import config_text
from rienda.environment.host import ancestors, read_regular
from rienda.environment.host_git import HostGit
from rienda.environment.repository import Repository, find_repository
from rienda.environment.survey import Survey

_LARGEST_GIT_FILE = 1 << 30
# The copied files keep their size and time but not their inode, and git need not read them all again for that.
_COPY_SETTINGS = {"core.bare": "false", "core.checkStat": "minimal", "core.trustctime": "false"}
_CARRIED = r"^(user\.(name|email)|core\.(autocrlf|eol|filemode|symlinks|ignorecase)|extensions\.objectformat)$"


class Copier:
    """Its methods block. `scratch` is an empty folder for its own use."""

    def __init__(self, boundary: Boundary, repository: Repository | None, scratch: str) -> None:
        self._git = HostGit(boundary, "safe.directory=*")
        self._boundary, self._repository = boundary, repository
        self._blank = os.path.join(scratch, "blank.git")
        _lay_out(self._blank, "ref: refs/heads/none\n")
        with contextlib.closing(Survey(boundary)) as survey:  # it also knows a hidden file's other names
            self._hidden = {hit.real for hit in survey.hits() if hit.hidden}
        self.ignored: list[str] = []  # the outermost paths that were left out for that reason

    def copy_files(self, destination: str, seen_at: str) -> None:
        """A link into the workspace is made to lead into `seen_at`, the path that the copy will have."""
        workspace, listed = self._boundary.workspace, set(self._listed(self._boundary.workspace))
        wanted = listed.union(*(ancestors(folder) for folder in set(map(os.path.dirname, listed))))
        for folder, children, files, held in os.fwalk(workspace):
            os.makedirs(mirror := destination + folder[len(workspace) :], exist_ok=True)
            names, children[:] = [*children, *files], []
            for name in names:
                if name == ".git" or self._is_private(path := os.path.join(folder, name)):
                    continue
                with contextlib.suppress(FileNotFoundError):
                    mode = os.lstat(name, dir_fd=held).st_mode
                    if stat.S_ISDIR(mode) and (path in wanted or _is_empty(path)):
                        children.append(name)
                    elif path not in wanted:
                        self.ignored.append(path)
                    elif stat.S_ISLNK(mode):
                        target = os.readlink(name, dir_fd=held)
                        target = seen_at + target[len(workspace) :] if is_under(target, workspace) else target
                        os.symlink(target, os.path.join(mirror, name))
                    elif stat.S_ISREG(mode):
                        _copy_file(name, held, os.path.join(mirror, name))

    def _is_private(self, path: str) -> bool:
        return path in self._hidden or path in self._boundary.own_files or self._boundary.hides(path)

    def _listed(self, folder: str) -> Iterator[str]:
        """What git does not ignore. A nested repository may be a command's work, so only its index is believed."""
        options = ["--cached", "--others", "--exclude-standard", *(f"--exclude={name}" for name in GENERATED)]
        env = {}
        if self._repository is None or folder != self._boundary.workspace:
            env = {"GIT_DIR": self._blank, "GIT_WORK_TREE": folder}
            if (nested := find_repository(folder)) and nested.root == folder:
                env["GIT_INDEX_FILE"] = os.path.join(nested.git_dir, "index")
        for name in self._git(folder, "ls-files", "-z", *options, env=env).split("\0")[:-1]:
            yield (path := os.path.normpath(os.path.join(folder, name)))
            if os.path.isdir(path) and path == os.path.realpath(path) != folder:
                yield from self._listed(path)

    def copy_repository(self, original: Repository, top: str) -> None:
        """Gives `top` the original's branches, tags and index, and none of its hooks or remotes.

        It borrows the objects. Hard links to them would let a write here reach the original.
        """
        root, own, objects = original.root, os.path.join(top, ".git"), original.objects
        branch = self._git(root, "symbolic-ref", "--quiet", "HEAD", may_fail=True)
        _lay_out(own, f"ref: {branch}" if branch else self._git(root, "rev-parse", "HEAD"))
        _append(f"{own}/objects/info/alternates", f"{objects}\n")
        carried = self._git(root, "config", "-z", "--local", "--get-regexp", _CARRIED, may_fail=True)
        _append(f"{own}/config", _configuration(carried.split("\0")[:-1]))
        _append(f"{own}/packed-refs", self._git(root, "for-each-ref", "--format=%(objectname) %(refname)"))
        indexes = [name for name in os.listdir(original.git_dir) if name == "index" or name.startswith("sharedindex.")]
        _copy_those_there(original.git_dir, indexes, own)
        _copy_those_there(original.common_dir, ["shallow", "info/exclude"], own)
        # Git would take what was left out for deleted, and commit that.
        tracked = self._git(top, "ls-files", "-z").split("\0")[:-1]
        if left_out := "".join(f"{name}\0" for name in tracked if self._was_left_out(os.path.join(root, name))):
            self._git(top, "update-index", "--skip-worktree", "-z", "--stdin", stdin=left_out)

    def _was_left_out(self, path: str) -> bool:
        return not is_under(path, self._boundary.workspace) or self._is_private(path)


def _lay_out(git_dir: str, head: str) -> None:
    """All that git needs of a repository. A process for `git init`, and one for each setting, would slow every copy."""
    for name in ("objects", "refs/heads", "refs/tags"):
        os.makedirs(os.path.join(git_dir, name))
    _append(os.path.join(git_dir, "HEAD"), head)


def _configuration(settings: list[str]) -> str:
    """Each setting is a key, and perhaps a line break and a value, as `git config -z` lists it."""
    carried = {key: value if given else "true" for key, given, value in (s.partition("\n") for s in settings)}
    version = {"core.repositoryformatversion": str(int("extensions.objectformat" in carried))}
    return config_text(_COPY_SETTINGS | version | carried)


def _is_empty(folder: str) -> bool:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return next(entries, None) is None
    return False


def _copy_file(name: str, folder: int, destination: str) -> None:
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as original:
        status = os.fstat(original.fileno())
        with open(destination, "xb") as copy:
            shutil.copyfileobj(original, copy)
    os.chmod(destination, status.st_mode & 0o777)
    os.utime(destination, ns=(status.st_atime_ns, status.st_mtime_ns))


def _copy_those_there(source: str, names: Iterable[str], destination: str) -> None:
    for name in names:
        with contextlib.suppress(FileNotFoundError):
            modified = os.lstat(path := os.path.join(source, name)).st_mtime_ns
            _append(copy := os.path.join(destination, name), os.fsdecode(read_regular(path, _LARGEST_GIT_FILE)))
            os.utime(copy, ns=(modified, modified))  # git doubts the entries that are as new as their index


def _append(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "ab") as file:
        file.write(os.fsencode(text))
