"""The workspace as it is or as it was at an earlier moment, at its own path, for a sandbox that can mount.

Its files are a copy with the changes put back. What git ignores, such as `.venv`, was never stored, so today's has to
stand in, read-only. That is only right if it has not changed since, which its change times tell.
"""

import os
import stat
import tempfile
from collections.abc import Mapping

from msgspec.structs import replace

from rienda.core.boundary import Boundary, Root
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.environment.copier import Copier
from rienda.environment.generated import BUILT, CACHES, DEPENDENCIES
from rienda.environment.host import ancestors, first_link
from rienda.environment.repository import Repository

Originals = Mapping[str, tuple[bytes, int] | None]  # each changed file's content and git mode; None if it is new

_REPORTS = (".coverage", ".eslintcache", ".cache", ".vite", ".vite-temp", ".nyc_output", "htmlcov", ".DS_Store")
_MOST_MOUNTS = 500
_TICK_NS = 10_000_000  # of the file system's clock


class Moment(Value):
    """`turnover` has the paths that have come or gone since, and whether each was missing at that time."""

    time_ns: int
    turnover: Mapping[str, bool]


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
    gone = {path for path, was_missing in to.turnover.items() if not was_missing and not os.path.lexists(path)}
    if any(not any(map(_is_disposable, _steps(path, workspace))) for path in gone - changed):
        raise Unknowable("ignored files have been deleted")
    borrowed = [path for path in copier.ignored if not _is_new(path, to) and not _is_disposable(path)]
    if any(_changed_since(path, to.time_ns) for path in borrowed):
        raise Unknowable("ignored files have changed")
    if repository and os.stat(repository.git_dir).st_ctime_ns < to.time_ns:  # else its HEAD and index are today's
        borrowed.append(f"{workspace}/.git")
    return replace(_in_place(boundary, copy, borrowed), local_ports=())


def mirror(boundary: Boundary, repository: Repository | None, scratch: str) -> Boundary:
    """Blocks. The same for the tree as it is now. What was built is left out, so that a command can build it again."""
    copier = Copier(boundary, repository, scratch)
    copier.copy_files(copy := os.path.join(scratch, "tree"), seen_at=boundary.workspace)
    borrowed = [path for path in copier.ignored if not (_is_disposable(path) or _is_built(path))]
    shown = _in_place(boundary, copy, [*borrowed, f"{boundary.workspace}/.git"])
    caches = (f"{path}/{name}" for path in borrowed if path.endswith("/node_modules") for name in _REPORTS)
    present = (path for path in caches if os.path.isdir(path) and not first_link(path))
    emptied = [Root(path, "write", tempfile.mkdtemp(dir=scratch)) for path in present]  # test runners write there
    return replace(shown, roots=(*shown.roots, *emptied))


def _in_place(boundary: Boundary, copy: str, borrowed: list[str]) -> Boundary:
    workspace = boundary.workspace
    if len(borrowed) > _MOST_MOUNTS:
        raise Unknowable(f"more than {_MOST_MOUNTS} ignored paths would have to be shown in the copy")
    for link in filter(os.path.islink, borrowed):  # mounting one would open wherever it leads
        os.symlink(os.readlink(link), copy + link[len(workspace) :])
    shown = [path for path in borrowed if not os.path.islink(path)]
    roots = [replace(root, access="read") if root.access == "write" else root for root in boundary.roots]
    roots += [Root(workspace, "write", copy), *(Root(path, "read") for path in shown)]
    return replace(boundary, roots=tuple(roots))


def _put_back(originals: Originals, copy: str) -> None:
    for name in sorted(originals):  # a link that replaced a folder goes before the files that were in it
        if os.path.islink(path := _inside(copy, name)) or os.path.isfile(path):
            os.unlink(path)
    for name, original in originals.items():
        if original is None:
            continue
        (content, mode), path = original, _inside(copy, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if stat.S_ISLNK(mode):
            os.symlink(content, path)
        else:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(mode)), "wb") as file:
                file.write(content)


def _inside(copy: str, name: str) -> str:
    """The host writes here, and the copy's links may lead anywhere."""
    if os.path.realpath(folder := os.path.dirname(path := os.path.join(copy, name))) != folder:
        raise Unknowable("a link is in the way")
    return path


def _steps(path: str, workspace: str) -> list[str]:
    return [step for step in ancestors(path) if len(step) > len(workspace)]


def _is_new(path: str, then: Moment) -> bool:
    """What came between two runs is noticed only in the second, so its time must agree."""
    return any(map(then.turnover.get, ancestors(path))) and os.lstat(path).st_ctime_ns >= then.time_ns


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


def _is_built(path: str) -> bool:
    program = stat.S_ISREG(mode := os.lstat(path).st_mode) and bool(mode & stat.S_IXUSR)
    return program or os.path.basename(path) in BUILT or path.endswith((".o", ".a", ".d", ".class"))
