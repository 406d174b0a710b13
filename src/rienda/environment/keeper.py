"""Undoes a command's changes to protected paths where the kernel could not prevent them.

Nothing is destroyed: whatever is taken out of the workspace is set aside, where the person can get it back.
"""

import contextlib
import os
import re
import shutil
import stat
import time
from collections.abc import Collection, Iterator

from rienda.core.events import Value
from rienda.core.globs import is_under
from rienda.environment.host import open_regular, parent_folder

# What git's everyday commands write in a git folder. Everything else there can make git run a program.
_GIT_DATA = (
    r"objects|refs|reftable|logs|lfs|rr-cache|index|sharedindex\..*|packed-refs|shallow|rebase-merge|rebase-apply"
    r"|sequencer|gc\.(log|pid)|[A-Z_]+|.*\.lock"
)


class _State(Value):
    mode: int
    stamp: tuple[int, ...] = ()  # of a file or a link: it changes whenever they do


class Keeper:
    def __init__(self, copies: str, aside: str) -> None:
        self._copies, self._aside = copies, aside
        self._known: dict[str, _State] = {}

    def remember(self, paths: Collection[str], git_folders: Collection[str]) -> None:
        """Takes their present state as the right one."""
        found = dict(_walk(paths, git_folders))
        for path, state in found.items():
            if self._known.get(path) != state and not stat.S_ISDIR(state.mode):
                self._copy(path, state)
        self._known = found

    def restore(self, paths: Collection[str], git_folders: Collection[str], exempt: Collection[str]) -> list[str]:
        """Puts back what has changed since `remember`, and returns those paths."""
        found = dict(_walk(paths, git_folders))
        changed: list[str] = []
        for path in sorted({*found, *self._known}):  # a folder comes before what it holds
            was, now = self._known.get(path), found.get(path)
            if was == now or any(is_under(path, allowed) for allowed in exempt):
                continue
            if was is None and (any(is_under(path, gone) for gone in changed) and not os.path.lexists(path)):
                continue
            with contextlib.suppress(OSError):  # it is reported all the same
                if now and not (was and stat.S_ISDIR(was.mode) and stat.S_ISDIR(now.mode)):
                    self.set_aside(path)
                if was:
                    self._put_back(path, was)
            changed.append(path)
        self._known |= {path: state for path, state in _walk(paths, git_folders) if path in self._known}
        return [path for path in changed if "/__pycache__" not in path]

    def set_aside(self, path: str) -> None:
        if "/__pycache__" in path:  # stale bytecode could stand in for a protected source, and nobody misses it
            _remove(path)
            return
        destination = f"{self._aside}/{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}{path}"
        os.makedirs(self._aside, mode=0o700, exist_ok=True)
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        with parent_folder(path) as folder:
            try:
                os.rename(os.path.basename(path), destination, src_dir_fd=folder)
            except OSError:  # another file system
                shutil.move(path, destination)

    def _copy(self, path: str, state: _State) -> None:
        copy = self._copy_path(path)
        os.makedirs(self._copies, mode=0o700, exist_ok=True)
        with contextlib.suppress(OSError), open(copy, "wb") as kept:
            if stat.S_ISLNK(state.mode):
                kept.write(os.fsencode(os.readlink(path)))
            else:
                with open(open_regular(path), "rb") as original:
                    shutil.copyfileobj(original, kept)

    def _copy_path(self, path: str) -> str:
        from hashlib import sha256

        return os.path.join(self._copies, sha256(os.fsencode(path)).hexdigest())

    def _put_back(self, path: str, state: _State) -> None:
        name, mode = os.path.basename(path), stat.S_IMODE(state.mode)
        if not os.path.lexists(above := os.path.dirname(path)):
            self._put_back(above, _State(stat.S_IFDIR | 0o755))
        with parent_folder(path) as folder:
            if stat.S_ISDIR(state.mode):
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, mode, dir_fd=folder)
                fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                os.fchmod(fd, mode)
                os.close(fd)
                return
            with open(self._copy_path(path), "rb") as kept:
                if stat.S_ISLNK(state.mode):
                    os.symlink(kept.read(), name, dir_fd=folder)
                    return
                with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb") as file:
                    shutil.copyfileobj(kept, file)
                    os.fchmod(file.fileno(), mode)


def _remove(path: str) -> None:
    with parent_folder(path) as folder:
        name = os.path.basename(path)
        if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
            shutil.rmtree(name, dir_fd=folder)
        else:
            os.unlink(name, dir_fd=folder)


def _walk(paths: Collection[str], git_folders: Collection[str]) -> Iterator[tuple[str, _State]]:
    pending = list({*paths, *git_folders})
    while pending:
        path = pending.pop()
        try:
            status = os.lstat(path)
            names = os.listdir(path) if stat.S_ISDIR(status.st_mode) else None
        except OSError:
            continue
        if names is None:
            yield path, _State(status.st_mode, (status.st_ino, status.st_size, status.st_ctime_ns))
            continue
        yield path, _State(status.st_mode)
        if path in git_folders or any(_is_inner_git_folder(path, top) for top in git_folders):
            names = [name for name in names if not re.fullmatch(_GIT_DATA, name)]
        pending += [os.path.join(path, name) for name in names]


def _is_inner_git_folder(path: str, top: str) -> bool:
    """The folder of a linked worktree or of a submodule."""
    inner = path.startswith((f"{top}/worktrees/", f"{top}/modules/"))
    return inner and os.path.isfile(os.path.join(path, "HEAD"))
