"""How the host touches places that the sandbox can write, without being steered by what it finds there."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

from rienda.core.boundary import Boundary
from rienda.core.globs import is_under


def find_program(name: str, boundary: Boundary) -> str | None:
    """The program on PATH, passing over any that the sandbox could have written, such as those of an active venv."""
    writable = [boundary.workspace, *(r.path for r in boundary.roots if r.access == "write" and not r.source)]
    for folder in filter(os.path.isabs, os.environ.get("PATH", os.defpath).split(os.pathsep)):
        path = os.path.join(folder, name)
        if os.access(path, os.X_OK) and os.path.isfile(path):
            spellings = (os.path.realpath(folder), os.path.realpath(path))
            if not any(is_under(spelling, root) for spelling in spellings for root in writable if root != "/"):
                return path
    return None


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
