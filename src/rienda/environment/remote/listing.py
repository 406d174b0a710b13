"""Prints a fingerprint of each file below the current folder. It runs on the other machine, as a program of its own.

Its first argument is a file in which it remembers what it has read, so that a later listing costs a stat for each
file. The others are names to leave out.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import stat
import subprocess
import sys
import time
from collections.abc import Iterator

_LARGEST_READ = 10 << 20
_TICK_NS = 2_000_000_000  # a file this fresh could change again, and keep its time


def _paths(folder: str, skipped: list[str]) -> Iterator[str]:
    """What git does not ignore, nested repositories included. Without git, all that is not `skipped`."""
    try:
        names = _asked_of_git(folder, skipped) if os.path.lexists(os.path.join(folder, ".git")) else None
        names = [name for name in os.listdir(folder) if name not in skipped] if names is None else names
    except OSError:
        return
    for path in (os.path.normpath(os.path.join(folder, name)) for name in names):
        yield from _paths(path, skipped) if os.path.isdir(path) and not os.path.islink(path) else [path]


def _asked_of_git(folder: str, skipped: list[str]) -> list[str] | None:
    # A .gitignore is always seen, or one that ignores itself could hide any new file.
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    command += [f"--exclude={pattern}" for pattern in (*skipped, "!.gitignore")]
    try:
        listed = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(listed).split("\0")[:-1]


def _fingerprint(path: str, status: os.stat_result) -> tuple[str, int, int | None]:
    """The content's SHA-256 (or else its size and time), the kind of file, and its lines if it is text."""
    kind = status.st_mode & ~0o7677
    with contextlib.suppress(OSError):
        if stat.S_ISLNK(status.st_mode):
            return hashlib.sha256(os.fsencode(os.readlink(path))).hexdigest(), kind, 1
        if status.st_size <= _LARGEST_READ:
            with open(path, "rb") as file:
                data = file.read()
            lines = data.count(b"\n") + (data[-1:] not in b"\n")
            return hashlib.sha256(data).hexdigest(), kind, None if b"\0" in data[:8_000] else lines
    return f"{status.st_size}@{status.st_mtime_ns}", kind, None


def main(memory: str, skipped: list[str]) -> None:
    known, found, settled = {}, {}, time.time_ns() - _TICK_NS
    with contextlib.suppress(OSError, ValueError), open(memory) as file:
        known = json.load(file)
    for path in {*_paths(".", skipped), *known}:  # a file that becomes ignored has not been deleted
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                stamp = [status.st_ino, status.st_size, status.st_ctime_ns] if status.st_ctime_ns < settled else None
                unchanged = stamp and path in known and known[path][0] == stamp
                found[path] = known[path] if unchanged else (stamp, _fingerprint(path, status))
    with open(memory, "w") as file:
        json.dump(found, file)
    print(json.dumps({path: fingerprint for path, (_, fingerprint) in found.items()}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
