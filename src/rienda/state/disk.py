"""How the host reads and replaces a file in the workspace. It follows no link: a command may have made it."""

import contextlib
import errno
import os
import stat
from collections.abc import Collection

from rienda.core.events import Value
from rienda.core.history import Kind
from rienda.environment.host import ancestors, files_under, parent_folder, read_regular
from rienda.state.journal import new_id

_LARGEST_READ = 64 << 20
_NO_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class File(Value):
    """A link's `data` is its target."""

    data: bytes
    kind: Kind = "file"


def read(path: str) -> File | None:
    """None also for a folder, and for what lies behind a link."""
    name = os.path.basename(path)
    try:
        with parent_folder(path) as folder:
            mode = os.lstat(name, dir_fd=folder).st_mode
            if stat.S_ISLNK(mode):
                return File(os.fsencode(os.readlink(name, dir_fd=folder)), "link")
    except OSError as error:
        if error.errno in _NO_FILE:
            return None
        raise
    if stat.S_ISDIR(mode):
        return None
    return File(read_regular(path, _LARGEST_READ), "executable" if mode & stat.S_IXUSR else "file")


def obstacle(path: str, leaving: Collection[str]) -> str | None:
    """What would keep a file from being made at `path`, once the files in `leaving` are gone."""
    for above in reversed(ancestors(path)[1:]):
        if os.path.islink(above) or not os.path.isdir(above):
            return above if os.path.lexists(above) and above not in leaving else None
    return next((inner for inner in files_under(path) if inner not in leaving), None)


def write(path: str, file: File, *, private: bool) -> None:
    """Whole or not at all. A file keeps its permissions; a new one gets the usual ones, unless it is `private`."""
    _make_folders(os.path.dirname(path))
    name, temporary = os.path.basename(path), f".rienda-{new_id()}"
    with parent_folder(path) as folder:
        try:
            old = os.lstat(name, dir_fd=folder).st_mode
        except FileNotFoundError:
            old = 0
        if stat.S_ISDIR(old):
            os.rmdir(name, dir_fd=folder)
        try:
            if file.kind == "link":
                os.symlink(file.data, temporary, dir_fd=folder)
            else:
                _create(folder, temporary, file, old if stat.S_ISREG(old) else None, private)
            os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(temporary, dir_fd=folder)
            raise


def remove(path: str, spared: Collection[str]) -> None:
    """Also removes the folders that this leaves empty, as git does, up to one that is `spared`."""
    with parent_folder(path) as folder:
        os.unlink(os.path.basename(path), dir_fd=folder)
    with contextlib.suppress(OSError):
        for above in ancestors(path)[1:]:
            if above in spared:
                break
            with parent_folder(above) as folder:
                os.rmdir(os.path.basename(above), dir_fd=folder)


def _make_folders(path: str) -> None:
    for missing in reversed([above for above in ancestors(path) if not os.path.lexists(above)]):
        with parent_folder(missing) as folder:
            os.mkdir(os.path.basename(missing), dir_fd=folder)


def _create(folder: int, name: str, file: File, like: int | None, private: bool) -> None:
    initial = 0o600 if like or private else 0o666
    with open(fd := os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, initial, dir_fd=folder), "wb") as opened:
        opened.write(file.data)
        mode = (like or os.fstat(fd).st_mode) & 0o777
        if bool(mode & stat.S_IXUSR) != (file.kind == "executable"):
            mode = mode | (mode & 0o444) >> 2 if file.kind == "executable" else mode & 0o666
        os.fchmod(fd, mode)
