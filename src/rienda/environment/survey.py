"""Finds the files and folders that a boundary's shields cover. Patterns cannot be mounted; paths can."""

import errno
import os
import re
import stat

from rienda.core.boundary import Boundary, Shield
from rienda.core.events import Value
from rienda.core.globs import is_under, segment_regex
from rienda.environment.watch import FolderWatch

# Installed packages are not the user's secrets, and are most of a tree. A pattern without wildcards still reaches in.
_NOT_SEARCHED = frozenset({".git", "node_modules", "site-packages", "__pycache__"})


class Hit(Value):
    """A shielded path that exists. `real` differs from `path` if that is a link, or lies behind one.

    `identity` changes when the file is replaced, which takes a mount off it. It is None for a link to nothing.
    """

    path: str
    real: str
    identity: tuple[int, int] | None
    shield: Shield

    @property
    def hidden(self) -> bool:
        return self.shield.access == "none"


class _Folder(Value):
    children: dict[str, int]  # the inode of each folder in it, by path
    shielded: list[tuple[str, Shield]]


class Survey:
    def __init__(self, boundary: Boundary) -> None:
        self._boundary = boundary
        self._watch = FolderWatch()
        self._folders: dict[str, _Folder] = {}
        self._shielded: dict[str, list[tuple[str, Shield]]] = {}  # the few folders that hold something
        self._known: dict[tuple[str, object, int], Hit] = {}
        self._held: dict[int, int] = {}
        self._literal = [(shield.glob.base, shield) for shield in boundary.shields if not shield.glob.segments]
        self._patterns = [shield for shield in boundary.shields if shield.glob.segments]
        names = "|".join(segment_regex(shield.glob.segments[-1]) for shield in self._patterns)
        self._may_match = re.compile(names).fullmatch
        bases = {s.glob.base for s in self._patterns if boundary.access(s.glob.base) != "none" and boundary.enforced}
        for top in sorted({boundary.workspace, *bases}):
            if not any(is_under(top, folder) for folder in (boundary.workspace, *bases) if folder != top):
                self._scan(top)

    def hits(self) -> list[Hit]:
        """What is shielded now."""
        for folder in self._watch.changed():
            if folder in self._folders:
                self._scan(folder)
        known, self._known = self._known, {}
        for path, shield in (*self._literal, *(found for folder in self._shielded.values() for found in folder)):
            if os.access(path, os.F_OK, follow_symlinks=False):
                key = path, identity, _ = path, self._identity(path), id(shield)
                if hit := known.get(key) or (
                    shield.covers(path) and Hit(path, os.path.realpath(path), identity, shield)
                ):
                    self._known[key] = hit
        return list(self._known.values())

    def _identity(self, path: str) -> tuple[int, int] | None:
        """A new file can get the inode number of a deleted one, so a file's change time counts too.

        A folder's changes all the time. It is held open instead, which keeps its number taken.
        """
        try:
            status = os.stat(path)
            if not stat.S_ISDIR(status.st_mode):
                return status.st_ino, status.st_ctime_ns
            if status.st_ino not in self._held:
                self._held[status.st_ino] = os.open(path, getattr(os, "O_PATH", os.O_RDONLY))
        except OSError as error:
            if error.errno == errno.EMFILE:
                raise
            return None
        return status.st_ino, 0

    def _scan(self, top: str) -> None:
        pending = [top]
        while pending:
            path = pending.pop()
            self._watch.add(path)
            before = self._folders[path].children if path in self._folders else {}
            folder = self._folders[path] = self._list(path)
            if folder.shielded:
                self._shielded[path] = folder.shielded
            else:
                self._shielded.pop(path, None)
            self._drop([child for child, inode in before.items() if folder.children.get(child) != inode])
            pending += [child for child in folder.children if child not in self._folders]

    def _list(self, path: str) -> _Folder:
        folder, may_match = _Folder({}, []), self._may_match
        try:
            with os.scandir(path) as entries:
                for entry in entries:
                    shields = [s for s in self._patterns if s.covers(entry.path)] if may_match(entry.name) else ()
                    if shields and not os.path.exists(os.path.join(entry.path, "pyvenv.cfg")):  # a venv named .env
                        folder.shielded.append((entry.path, min(shields, key=lambda s: s.access != "none")))
                    if entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_SEARCHED:
                        folder.children[entry.path] = entry.inode()
        except OSError:
            pass  # it has gone, or the sandbox cannot list it either
        return folder

    def _drop(self, paths: list[str]) -> None:
        while paths:
            path = paths.pop()
            self._watch.forget(path)
            self._shielded.pop(path, None)
            if folder := self._folders.pop(path, None):
                paths += folder.children

    def close(self) -> None:
        self._watch.close()
        while self._held:
            os.close(self._held.popitem()[1])
