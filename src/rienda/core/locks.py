"""Locks between processes. Each ends with its process, however that ends, so none is ever left stale."""

import contextlib
import fcntl
import os
from collections.abc import Iterator

from rienda.core.errors import RiendaError
from rienda.core.private import make_private_folders


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Takes the lock if it is free, and says whether it was. Closing the descriptor releases it."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def alone_in(folder: str | os.PathLike[str]) -> Iterator[None]:
    """Waits its turn. The lock is on the folder itself, so it needs no write."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def holding(path: str | os.PathLike[str], *, if_taken: RiendaError) -> Iterator[None]:
    """Holds the lock file at `path`, which it makes if need be, or raises `if_taken` at once."""
    try:
        make_private_folders(os.path.dirname(path))
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    except OSError as error:
        raise RiendaError(f"{path} cannot be written: {error.strerror}") from None
    try:
        if not try_lock(descriptor):
            raise if_taken
        yield
    finally:
        os.close(descriptor)
