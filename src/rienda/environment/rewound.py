"""The workspace as it was at an earlier moment, at its own path, for a sandbox that can mount.

Its files are a copy with the changes put back. What git ignores, such as `.venv`, was never stored, so today's has to
stand in, read-only. That is only right if it has not changed since, which its change times tell.
"""

import os
import stat
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from rienda.core.boundary import Boundary, Root
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.environment.copies import Copier
from rienda.environment.generated import CACHES, DEPENDENCIES
from rienda.environment.host import ancestors
from rienda.environment.repository import Repository

Originals = Mapping[str, tuple[bytes, int] | None]  # each changed file's content and git mode; None if it is new

_REPORTS = (".coverage", ".eslintcache", ".cache", ".vite", ".vite-temp", ".nyc_output", "htmlcov", ".DS_Store")
_MOST_MOUNTS = 500
_TICK_NS = 10_000_000  # of the file system's clock


class Moment(Value):
    """`names` are what the workspace's top folder held at that time."""

    time_ns: int
    names: Collection[str]


class Unknowable(RiendaError):
    """Something that was not stored has changed, so the earlier tree cannot be had."""


def rewind(
    boundary: Boundary, repository: Repository | None, to: Moment, originals: Originals, scratch: str
) -> Boundary:
    """Blocks. Returns a boundary that shows the earlier tree, and in which nothing lasting can be written."""
    workspace, copy = boundary.workspace, os.path.join(scratch, "tree")
    copier = Copier(boundary, repository, scratch)
    copier.copy_files(copy, seen_at=workspace)
    _put_back(originals, copy)
    changed = {step for name in originals for step in ancestors(os.path.join(workspace, name))}
    new = {os.path.join(workspace, name) for name in os.listdir(workspace) if name not in to.names}
    _require_nothing_gone(workspace, copy, to, changed)
    borrowed = [path for path in copier.ignored if path not in new and not _is_disposable(path)]
    if len(borrowed) > _MOST_MOUNTS or any(_changed_since(path, to.time_ns) for path in borrowed):
        raise Unknowable("ignored files have changed")
    for link in filter(os.path.islink, borrowed):  # mounting one would open wherever it leads
        os.symlink(os.readlink(link), copy + link[len(workspace) :])
    shown = [path for path in (*borrowed, f"{workspace}/.git") if not os.path.islink(path)]
    roots = [replace(root, access="read") if root.access == "write" else root for root in boundary.roots]
    roots += [Root(workspace, "write", copy), *(Root(path, "read") for path in shown)]
    return replace(boundary, roots=tuple(roots), local_ports=())


def _put_back(originals: Originals, copy: str) -> None:
    paths = {os.path.join(copy, name): original for name, original in originals.items()}
    for path in sorted(paths):  # a link that replaced a folder goes before the files that were in it
        if os.path.realpath(folder := os.path.dirname(path)) != folder:
            raise Unknowable("a link is in the way")
        if os.path.islink(path) or os.path.isfile(path):
            os.unlink(path)
    for path, original in paths.items():
        if original is None:
            continue
        (content, mode), folder = original, os.path.dirname(path)
        os.makedirs(folder, exist_ok=True)
        if stat.S_ISLNK(mode):
            os.symlink(content, path)
        else:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(mode)), "wb") as file:
                file.write(content)


def _require_nothing_gone(workspace: str, copy: str, then: Moment, changed: Collection[str]) -> None:
    """A deleted `node_modules` leaves no trace but in its folder."""
    gone = {os.path.join(workspace, name) for name in {*then.names} - {*os.listdir(workspace)}}
    folders = (workspace + folder[len(copy) :] for folder, _, _ in os.walk(copy) if folder != copy)
    emptied = {folder for folder in folders if os.path.isdir(folder) and _lost_an_entry(folder, then.time_ns)}
    explained = {os.path.dirname(path) for path in changed if not os.path.lexists(path)}
    if any(path not in changed and not _is_disposable(path) for path in gone) or emptied - explained:
        raise Unknowable("ignored files have been deleted")


def _lost_an_entry(folder: str, since_ns: int) -> bool:
    """Whether the last thing that happened to it was a removal: none of its entries is as recent."""
    if (modified := os.lstat(folder).st_mtime_ns) < since_ns:
        return False
    with os.scandir(folder) as entries:
        return all(entry.stat(follow_symlinks=False).st_ctime_ns < modified - _TICK_NS for entry in entries)


def _changed_since(path: str, since_ns: int) -> bool:
    if _is_disposable(path):
        return False
    status = os.lstat(path)
    if not stat.S_ISDIR(status.st_mode):
        return status.st_ctime_ns >= since_ns
    inside = (os.path.join(path, name) for name in os.listdir(path))
    return _lost_an_entry(path, since_ns) or any(_changed_since(entry, since_ns) for entry in inside)


def _is_disposable(path: str) -> bool:
    """Caches and reports, which a check writes for itself."""
    name = os.path.basename(path)
    if name in CACHES or name in _REPORTS or name.endswith((".pyc", ".log", ".tsbuildinfo")):
        return True
    tagged = name not in DEPENDENCIES and os.access(f"{path}/CACHEDIR.TAG", os.F_OK)
    return tagged and not os.path.exists(f"{path}/pyvenv.cfg")
