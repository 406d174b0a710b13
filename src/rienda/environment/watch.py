"""Tells which folders have gained or lost an entry or changed mode, cheaply enough to ask around every command."""

import contextlib
import os
import struct
import sys
import time
from typing import Any

# A stat for each folder is the cheaper way for a small tree; past this many, the kernel reports changes instead.
_POLLED_FOLDERS = 64
# A folder that changed this recently could change again within one tick of the file system's clock.
_TICK_NS = 20_000_000
_MODE_CHANGED, _MOVED_CREATED_OR_DELETED, _ONLY_FOLDERS, _NO_LINKS = 0x4, 0x3C0, 1 << 24, 1 << 25
_EVENT = struct.Struct("iIII")


class FolderWatch:
    def __init__(self) -> None:
        self._polled: dict[str, int | None] = {}
        self._watched: dict[int, str] = {}
        self._libc: Any = None
        self._inotify = -1

    def add(self, folder: str) -> None:
        """Call it before listing the folder, so that nothing falls between the two."""
        crowded = len(self._polled) >= _POLLED_FOLDERS and folder not in self._polled
        if not (crowded and self._watch(folder)):
            stamp = _stamp(folder)
            self._polled[folder] = stamp if stamp and time.time_ns() - stamp > _TICK_NS else -1

    def forget(self, folder: str) -> None:
        self._polled.pop(folder, None)

    def changed(self) -> set[str]:
        """May name a folder that has not changed, or is gone."""
        changed = {folder for folder, stamp in self._polled.items() if _stamp(folder) != stamp}
        with contextlib.suppress(BlockingIOError):
            while self._inotify >= 0:
                events, at = os.read(self._inotify, 1 << 16), 0
                while at < len(events):
                    watch, _, _, name_size = _EVENT.unpack_from(events, at)
                    at += _EVENT.size + name_size
                    overflowed = watch < 0
                    changed.update(self._watched.values() if overflowed else [self._watched.get(watch, "")])
        return changed

    def _watch(self, folder: str) -> bool:
        if self._libc is None and sys.platform == "linux":
            import ctypes

            self._libc = ctypes.CDLL(None)
            self._inotify = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._inotify < 0:
            return False
        mask = _MODE_CHANGED | _MOVED_CREATED_OR_DELETED | _ONLY_FOLDERS | _NO_LINKS
        if (watch := self._libc.inotify_add_watch(self._inotify, os.fsencode(folder), mask)) < 0:
            return False
        self._watched[watch] = folder
        return True

    def close(self) -> None:
        if self._inotify >= 0:
            os.close(self._inotify)
            self._inotify = -1


def _stamp(folder: str) -> int | None:
    try:
        return os.lstat(folder).st_ctime_ns
    except OSError:
        return None
