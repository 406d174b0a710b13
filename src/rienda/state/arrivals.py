"""Tells a file that was renamed into a snapshot's sight from one that is new. Undo may delete only the second."""

import ctypes
import os
import struct
from collections.abc import Mapping
from functools import cache

from rienda.core.history import Version

_AT_FDCWD, _NO_FOLLOW, _STATX_BTIME, _BTIME_AT = -100, 0x100, 0x800, 80


def renamed_into_sight(found: Mapping[str, tuple[Version | None, Version | None]], since: float) -> set[str]:
    """The added files that existed at `since` under a name that no snapshot covers, so that they are the only copy."""
    stored = {old.content for old, _ in found.values() if old}
    any_left = any(new is None for _, new in found.values())

    def is_older(path: str) -> bool:
        try:
            status = os.lstat(path)
        except OSError:
            return False
        if any_left and status.st_mtime >= since:  # likelier a stored file, renamed and then edited
            return False
        return status.st_nlink == 1 and status.st_ctime >= since > _born(path, status)

    added = (path for path, (old, new) in found.items() if old is None and new and new.content not in stored)
    return set(filter(is_older, added))


def _born(path: str, status: os.stat_result) -> float:
    """Where the file system does not say, the last write stands in. `cp -p` and `tar` set that back."""
    answer = ctypes.create_string_buffer(256)
    statx = getattr(_libc(), "statx", None)
    answered = statx and statx(_AT_FDCWD, os.fsencode(path), _NO_FOLLOW, _STATX_BTIME, answer) == 0
    if answered and struct.unpack_from("I", answer)[0] & _STATX_BTIME:
        seconds, nanoseconds = struct.unpack_from("qI", answer, _BTIME_AT)
        return float(seconds + nanoseconds * 1e-9)
    return getattr(status, "st_birthtime", status.st_mtime)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
