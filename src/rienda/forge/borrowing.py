"""Lends git's objects to the host, so that no command can redirect them.

Git follows links, and a command that still runs could put one among the objects at any moment. So the host's git never
opens a path of the workspace: it gets the files that were there, each opened here through no link.
"""

import contextlib
import errno
import os
import re
import shutil
import sys

from rienda.core.errors import RiendaError
from rienda.environment.host import parent_folder

_LARGEST_COPIED = 1 << 20 if sys.platform == "linux" else sys.maxsize  # only Linux opens a descriptor afresh
_MOST_HELD = 100  # of loose objects, and as many again for packs. A process usually has 1,024 descriptors in all
# Loose objects come first, so that one which `git gc` packs meanwhile is not missed.
_FOLDERS = (*(f"{byte:02x}" for byte in range(256)), "pack")
_OBJECTS = re.compile(r"[\da-f]+|.+\.(pack|idx|promisor)")


def borrow(objects: str, folder: str, held: list[int]) -> None:
    """Fills `folder` from the resolved `objects`. A large file is held open instead: git must inherit all of `held`."""
    for part in _FOLDERS:
        try:
            with contextlib.suppress(FileNotFoundError), parent_folder(f"{objects}/{part}/") as source:
                os.makedirs(f"{folder}/{part}", exist_ok=True)
                most = 2 * _MOST_HELD if part == "pack" else _MOST_HELD
                for name in filter(_OBJECTS.fullmatch, os.listdir(f"{objects}/{part}")):
                    with contextlib.suppress(FileNotFoundError, FileExistsError):
                        _take(name, source, f"{folder}/{part}/{name}", held if len(held) < most else None)
        except OSError as error:
            if error.errno not in (errno.ELOOP, errno.ENOTDIR):
                raise
            raise RiendaError(f"{error.filename} among git's objects is a link, and the host follows none") from None


def _take(name: str, source: int, path: str, held: list[int] | None) -> None:
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=source), "rb", 0) as original:
        if (size := os.fstat(original.fileno()).st_size) > _LARGEST_COPIED and held is not None:
            held.append(os.dup(original.fileno()))
            os.symlink(f"/proc/self/fd/{held[-1]}", path)
        elif size:  # a pipe has none
            with open(path, "xb") as copy:
                shutil.copyfileobj(original, copy)
