"""How the host touches places that the sandbox can write, without being steered by what it finds there."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator, Sequence

from rienda.core.boundary import Boundary
from rienda.core.globs import is_under


def find_program(name: str, boundary: Boundary) -> str | None:
    """The program on PATH, passing over any that the sandbox could have written, such as those of an active venv."""
    writable = writable_folders(boundary)
    for folder in filter(os.path.isabs, os.environ.get("PATH", os.defpath).split(os.pathsep)):
        path = os.path.join(folder, name)
        if os.access(path, os.X_OK) and os.path.isfile(path) and not leads_through(path, writable):
            return path
    return None


def trusted_search_path(search_path: str, writable: Sequence[str]) -> str:
    """A value such as PATH's, without the folders that are relative or lead through one of `writable`."""
    folders = filter(os.path.isabs, search_path.split(os.pathsep))
    return os.pathsep.join(folder for folder in folders if not leads_through(folder, writable))


def writable_folders(boundary: Boundary) -> list[str]:
    """Those of the host's own that commands can change."""
    roots = (root.path for root in boundary.roots if root.access == "write" and not root.source)
    return [boundary.workspace, *filter(None, [boundary.origin]), *roots]


def ancestors(folder: str) -> list[str]:
    """`folder` and each one above it, deepest first."""
    chain = [folder]
    while (parent := os.path.dirname(chain[-1])) != chain[-1]:
        chain.append(parent)
    return chain


def leads_through(path: str, folders: Sequence[str]) -> bool:
    """Whether `path` enters one of `folders` on its way, so that whoever writes there decides where it ends."""
    steps = [path] if os.path.realpath(path) == path else _way_to(path)
    return any(is_under(step, folder) for step in steps for folder in folders if folder != "/")


def _way_to(path: str) -> set[str]:
    """Each place that resolving `path` passes, the links in the middle of a chain too."""
    passed: set[str] = set()
    pending = ancestors(path)
    while pending:
        above, name = os.path.split(pending.pop())
        place = os.path.normpath(os.path.join(above := os.path.realpath(above), name))
        if place not in passed:
            passed.add(place)
            with contextlib.suppress(OSError):
                pending += ancestors(os.path.join(above, os.readlink(place)))
    return passed


def first_link(path: str) -> str | None:
    """The outermost part of `path` that is a symbolic link."""
    return next(filter(os.path.islink, reversed(ancestors(path))), None)


def files_under(path: str) -> Iterator[str]:
    """The regular files at or below `path`, through no link."""
    with contextlib.suppress(OSError):
        if stat.S_ISREG(mode := os.lstat(path).st_mode):
            yield path
        elif stat.S_ISDIR(mode):
            for name in os.listdir(path):
                yield from files_under(os.path.join(path, name))


@contextlib.contextmanager
def parent_folder(path: str) -> Iterator[int]:
    """A descriptor of the folder that holds the resolved `path`. Fails if a link has since been put on the way."""
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    fd = os.open("/", flags)
    try:
        for name in filter(None, os.path.dirname(path).split("/")):
            outer, fd = fd, os.open(name, flags, dir_fd=fd)
            os.close(outer)
        yield fd
    finally:
        os.close(fd)


def open_regular(path: str) -> int:
    """Opens the resolved `path` for reading. It follows no link, and never waits on a pipe."""
    with parent_folder(path) as folder:
        fd = os.open(os.path.basename(path), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(errno.EINVAL, "it is not a regular file")
    return fd


def read_regular(path: str, most: int) -> bytes:
    with open(open_regular(path), "rb") as file:
        if os.fstat(file.fileno()).st_size > most:
            raise OSError(errno.EFBIG, f"it is larger than {most >> 10:,} KB")
        return file.read(most)
