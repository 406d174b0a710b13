"""Undoes a command's changes to protected paths where the kernel could not prevent them.

Nothing is destroyed: whatever is taken out of the workspace is set aside, where the person can get it back.
"""

import contextlib
import os
import shutil
import stat
import time
from collections.abc import Collection, Iterator

from rienda.core.events import Value
from rienda.core.globs import is_under
from rienda.environment import gitfolder
from rienda.environment.host import first_link, open_regular, parent_folder, read_regular

_LARGEST_VETTED = 1 << 24


class _State(Value):
    mode: int
    owner: tuple[int, int]
    stamp: tuple[int, ...]  # of a file or a link: it changes whenever they do

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


class Keeper:
    def __init__(self, copies: str, aside: str) -> None:
        self._copies, self._aside = copies, aside
        self.destinations: dict[str, str] = {}  # where each path was set aside. Until cleared, they share a folder
        self._batch = ""
        self._tops: list[str] = []
        self._states: dict[str, _State] = {}
        self._children: dict[str, list[str]] = {}
        self._git_folders: set[str] = set()
        self._vetted: dict[str, gitfolder.Vetting] = {}

    @property
    def git_folders(self) -> Collection[str]:
        """Those that `remember` was given, and those of their worktrees and submodules."""
        return self._git_folders

    def remember(self, paths: Collection[str], git_folders: Collection[str]) -> None:
        """Takes their present state as the right one. Of `git_folders`, git's own data is left out."""
        earlier, self._states, self._children, self._vetted = self._states, {}, {}, {}
        self._tops, self._git_folders = sorted({*paths, *git_folders}), set(git_folders)
        pending = list(self._tops)
        while pending:
            if (path := pending.pop()) in self._states or (state := _state(path)) is None:
                continue
            self._states[path] = state
            if state.is_folder:
                if self._is_inner_git_folder(path):
                    self._git_folders.add(path)
                if path in self._git_folders:
                    self._vetted |= {f"{path}/{name}": vetting for name, vetting in gitfolder.VETTED.items()}
                self._children[path] = self._list(path)
                pending += self._children[path]
            elif earlier.get(path) != state:
                self._copy(path, state)

    def restore(self, exempt: Collection[str]) -> dict[str, bool]:
        """Puts back what has changed since `remember`. Returns those paths, and whether each could be put back."""
        changed = {path: self.revert(path, right) for path, right in self._departures(exempt)}
        return {path: reverted for path, reverted in changed.items() if not _is_bytecode(path)}

    def changes(self, exempt: Collection[str]) -> list[str]:
        """What `restore` would put back."""
        return [path for path, _ in self._departures(exempt) if not _is_bytecode(path)]

    def _departures(self, exempt: Collection[str]) -> Iterator[tuple[str, _State | None]]:
        """Each path that is not as it should be, and how it should be."""
        pending = self._tops[::-1]
        while pending:  # a folder comes before what it holds
            path = pending.pop()
            if any(is_under(path, allowed) for allowed in exempt):
                continue
            if (was := self._states.get(path)) != _state(path) and (right := self._judged(path, was)) != _state(path):
                yield path, right
            if was and was.is_folder:
                pending += sorted({*self._children[path], *self._list(path)}, reverse=True)

    def _judged(self, path: str, was: _State | None) -> _State | None:
        """The state that a changed path should be in: the one it `was` in, unless it is a file that git may change."""
        if (vetting := self._vetted.get(path)) is None:
            return was
        try:
            now = _state(path)
            before = read_regular(self._copy_path(path), _LARGEST_VETTED) if was else b""
            after = read_regular(path, _LARGEST_VETTED) if now else b""
            allowed = vetting(before, after)
            if allowed == after and (now is None or os.lstat(path).st_nlink == 1):
                return now
            if allowed == before or now is None:
                return was
            with open(self._copy_path(path), "wb") as kept:
                kept.write(allowed)
        except OSError:
            return was
        return _State(now.mode, now.owner, ())

    def revert(self, path: str, was: _State | None = None) -> bool:
        """Sets aside what is at `path`, or the link that leads there, and puts back what `was`."""
        try:
            if link := first_link(os.path.dirname(path)):
                self._set_aside(link)
            if (now := _state(path)) and not (was and was.is_folder and now.is_folder):
                self._set_aside(path)
            if was:
                self._put_back(path, was)
                self._states[path] = _state(path) or was
        except OSError:
            return False
        return True

    def _is_inner_git_folder(self, path: str) -> bool:
        """The folder of a linked worktree or of a submodule."""
        inner = any(path.startswith((f"{top}/worktrees/", f"{top}/modules/")) for top in self._git_folders)
        return inner and os.path.isfile(os.path.join(path, "HEAD"))

    def _list(self, folder: str) -> list[str]:
        """What is kept in `folder`. Of git's data, that is only what could lead git astray."""
        above, name = os.path.split(folder)
        if above in self._git_folders and name in gitfolder.SKELETON:
            return []
        try:
            names = os.listdir(folder)
        except OSError:
            return []
        if folder in self._git_folders:
            names = [name for name in names if not gitfolder.DATA.fullmatch(name)]
            names += [*gitfolder.SKELETON, *gitfolder.REDIRECTS, *gitfolder.VETTED]
            return [*(f"{folder}/{name}" for name in names), *gitfolder.irregular_files(folder)]
        if folder.removesuffix("/info") in self._git_folders:
            names = [name for name in names if name != "refs"]  # from `git gc`
        return [f"{folder}/{name}" for name in names]

    def _set_aside(self, path: str) -> None:
        name = os.path.basename(path)
        with _unlocked_parent(path) as folder:
            if is_folder := stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
                os.chmod(name, 0o700, dir_fd=folder)  # a read-only folder cannot be moved
            if _is_bytecode(path):  # it could stand in for a protected source, and nobody misses it
                (shutil.rmtree if is_folder else os.unlink)(name, dir_fd=folder)
                return
            # Nothing is moved onto, or through, what a command made.
            if not self.destinations or any(is_under(path, p) or is_under(p, path) for p in self.destinations):
                self._batch = f"{self._aside}/{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"
            destination = self._batch + path
            os.makedirs(self._aside, mode=0o700, exist_ok=True)
            os.makedirs(os.path.dirname(destination), exist_ok=True)
            try:
                os.rename(name, destination, src_dir_fd=folder)
            except OSError:  # another file system
                shutil.move(path, destination)
            self.destinations[path] = destination

    def _copy(self, path: str, state: _State) -> None:
        os.makedirs(self._copies, mode=0o700, exist_ok=True)
        with contextlib.suppress(OSError), open(self._copy_path(path), "wb") as kept:
            if stat.S_ISLNK(state.mode):
                kept.write(os.fsencode(os.readlink(path)))
            else:
                with open(open_regular(path), "rb") as original:
                    shutil.copyfileobj(original, kept)

    def _copy_path(self, path: str) -> str:
        from hashlib import sha256

        return os.path.join(self._copies, sha256(os.fsencode(path)).hexdigest())

    def _put_back(self, path: str, state: _State) -> None:
        name = os.path.basename(path)
        if not os.path.lexists(above := os.path.dirname(path)):
            self._put_back(above, _State(stat.S_IFDIR | 0o755, state.owner, ()))
        with _unlocked_parent(path) as folder:
            if state.is_folder:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            else:
                with open(self._copy_path(path), "rb") as kept:
                    if stat.S_ISLNK(state.mode):
                        os.symlink(kept.read(), name, dir_fd=folder)
                    else:
                        with open(
                            os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb"
                        ) as new:
                            shutil.copyfileobj(kept, new)
            with contextlib.suppress(PermissionError):
                os.chown(name, *state.owner, dir_fd=folder, follow_symlinks=False)
            if not stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):
                os.chmod(name, stat.S_IMODE(state.mode), dir_fd=folder)


def _state(path: str) -> _State | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    stamp = () if stat.S_ISDIR(status.st_mode) else (status.st_ino, status.st_size, status.st_ctime_ns)
    return _State(status.st_mode, (status.st_uid, status.st_gid), stamp)


def _is_bytecode(path: str) -> bool:
    return "__pycache__" in path.split("/")[-2:]


@contextlib.contextmanager
def _unlocked_parent(path: str) -> Iterator[int]:
    """The folder that holds `path`, writable for the moment: a command may have made it read-only."""
    with parent_folder(path) as folder:
        mode = stat.S_IMODE(os.fstat(folder).st_mode)
        if locked := not mode & stat.S_IWUSR:
            os.chmod(".", mode | stat.S_IWUSR, dir_fd=folder)
        try:
            yield folder
        finally:
            if locked:
                os.chmod(".", mode, dir_fd=folder)
