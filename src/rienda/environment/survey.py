"""Finds the files and folders that a boundary's shields cover. Patterns cannot be mounted; paths can."""

import contextlib
import errno
import os
import re
import stat

from rienda.core.boundary import Boundary, Shield
from rienda.core.events import Value
from rienda.core.globs import Glob, is_under, segment_regex
from rienda.environment.host import files_under
from rienda.environment.turnover import Turnover
from rienda.environment.watch import FolderWatch

# Installed packages are not the user's secrets, and are most of a tree. A pattern without wildcards still reaches in.
_NOT_SEARCHED = frozenset({".git", "node_modules", "site-packages", "__pycache__"})
# A command could make such a folder searchable again, and read what the survey never saw.
_UNSEARCHABLE = Shield(Glob("/"), "none", "hidden: a folder that rienda cannot search")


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

    @property
    def is_git_folder(self) -> bool:
        return self.path == self.real and self.path.endswith("/.git") and not self.hidden and os.path.isdir(self.path)


class _Folder(Value):
    children: dict[str, int]  # the inode of each folder in it, by path
    shielded: list[tuple[str, Shield]]


class Survey:
    def __init__(self, boundary: Boundary) -> None:
        self._boundary = boundary
        self._watch = FolderWatch()
        self.turnover = Turnover()
        self._folders: dict[str, _Folder] = {}
        self._shielded: dict[str, list[tuple[str, Shield]]] = {}  # the few folders that hold something
        self._known: dict[tuple[str, object, int], Hit] = {}
        self._aliases: dict[Hit, list[Hit]] = {}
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
                identity = self._identity(path, hold=shield.access != "none" and not shield.glob.segments)
                if (key := (path, identity, id(shield))) in known:
                    self._known[key] = known[key]
                elif shield.covers(path):
                    self._known[key] = Hit(path, os.path.realpath(path), identity, shield)
        hits = list(self._known.values())
        self._aliases = {
            hit: self._aliases[hit] if hit in self._aliases else self._hard_links(hit) for hit in hits if hit.hidden
        }
        return hits + [alias for aliases in self._aliases.values() for alias in aliases]

    def _hard_links(self, hit: Hit) -> list[Hit]:
        """The other names of a file, or of the files in a folder. A new name changes a file's identity."""
        linked: dict[int, str] = {}
        with contextlib.suppress(OSError):
            for file in files_under(hit.real) if is_under(hit.real, self._boundary.workspace) else ():
                if (status := os.stat(file)).st_nlink > 1:
                    linked[status.st_ino] = file
        found = []
        for folder in self._folders if linked else ():
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                found += [e.path for e in entries if e.inode() in linked and os.path.samefile(e, linked[e.inode()])]
        return [Hit(path, path, self._identity(path), hit.shield) for path in found if not is_under(path, hit.real)]

    def _identity(self, path: str, *, hold: bool = False) -> tuple[int, int] | None:
        """A new file can get the inode number of a deleted one, so a file's change time counts too.

        A folder's changes all the time. It is held open instead, which keeps its number taken. So is a file with
        `hold`, whose identity then survives an edit in place, as its mount does.
        """
        try:
            status = os.stat(path)
            if not (hold or stat.S_ISDIR(status.st_mode)):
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
        folder, may_match, names = _Folder({}, []), self._may_match, []
        try:
            if not os.access(path, os.R_OK | os.X_OK) and os.lstat(path).st_uid == os.geteuid():
                return _Folder({}, [(path, _UNSEARCHABLE)])
            with os.scandir(path) as entries:
                for entry in entries:
                    names.append(entry.name)
                    shields = [s for s in self._patterns if s.covers(entry.path)] if may_match(entry.name) else ()
                    if shields and not _is_venv_named_env(entry):
                        folder.shielded.append((entry.path, min(shields, key=lambda s: s.access != "none")))
                    if entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_SEARCHED:
                        folder.children[entry.path] = entry.inode()
        except OSError:
            pass  # it has gone, or the sandbox cannot list it either
        self.turnover.listed(path, names)
        return folder

    def _drop(self, paths: list[str]) -> None:
        while paths:
            path = paths.pop()
            self._watch.forget(path)
            self._shielded.pop(path, None)
            if folder := self._folders.pop(path, None):
                paths += folder.children
                self.turnover.dropped(path)

    def close(self) -> None:
        self._watch.close()
        while self._held:
            os.close(self._held.popitem()[1])


def _is_venv_named_env(entry: os.DirEntry[str]) -> bool:
    return entry.name.startswith(".env") and os.path.exists(os.path.join(entry.path, "pyvenv.cfg"))
