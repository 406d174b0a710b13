"""Temporary folders that do not pile up when rienda is killed: the next process removes those that nobody holds."""

import contextlib
import fcntl
import os
import re
import shutil
import stat
import tempfile
import threading
import weakref
from functools import lru_cache

_NAME = re.compile(r"rienda-(\w+-)?[0-9a-f]{16}")
_SPARED = stat.S_ISVTX  # a mark that needs no room on the disk


class Scratch:
    """A private folder at the resolved `path`. It is held by a lock, which ends with its process however that ends."""

    def __init__(self, prefix: str = "rienda-", within: str | None = None) -> None:
        parent, lock = os.path.realpath(within or tempfile.gettempdir()), None
        while lock is None:
            self.path = os.path.join(parent, prefix + os.urandom(8).hex())
            os.mkdir(self.path, 0o700)
            lock = _hold(self.path)
        self._finalizer = weakref.finalize(self, _remove, self.path, lock)
        _sweep_once(parent)

    def remove(self) -> None:
        self._finalizer()

    def __enter__(self) -> str:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()


def spare(path: str) -> None:
    """Marks a scratch folder as holding work that someone may want back after a crash. No sweep takes it then."""
    os.chmod(path, 0o700 | _SPARED)


def sweep(parent: str) -> None:
    """Removes the user's own scratch folders in `parent` whose process is gone."""
    with contextlib.suppress(OSError):
        for name in filter(_NAME.fullmatch, os.listdir(parent)):
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                stack.callback(os.close, lock := _open(path := os.path.join(parent, name)))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if (found := os.fstat(lock)).st_uid == os.getuid() and not found.st_mode & _SPARED:
                    _remove_tree(path)


@lru_cache(maxsize=16)
def _sweep_once(parent: str) -> None:
    """Nothing waits for it. What it has not finished at the exit is left to the next process."""
    threading.Thread(target=sweep, args=(parent,), daemon=True).start()


def _hold(path: str) -> int | None:
    """The lock of a new folder, or None if a sweep has come first and taken it for a leftover."""
    try:
        lock = _open(path)
    except FileNotFoundError:
        return None
    with contextlib.suppress(OSError):  # where folders cannot be locked, no sweep takes any
        fcntl.flock(lock, fcntl.LOCK_EX)
    if os.path.isdir(path):
        return lock
    os.close(lock)
    return None


def _open(path: str) -> int:
    return os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)


def _remove(path: str, lock: int) -> None:
    _remove_tree(path)
    os.close(lock)


def _remove_tree(path: str) -> None:
    with contextlib.suppress(OSError):
        shutil.rmtree(path)
        return
    for folder, children, _ in os.walk(path):  # tools such as go leave read-only folders
        for child in (os.path.join(folder, name) for name in children):
            with contextlib.suppress(OSError):
                if not os.path.islink(child):
                    os.chmod(child, 0o700)
    shutil.rmtree(path, ignore_errors=True)
