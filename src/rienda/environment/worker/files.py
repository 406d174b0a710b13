"""The worker's file operations. Each takes a resolved path, and fails with OSError."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import time
from zlib import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .frames import Header

_CHUNK = 1 << 20
_LOCK_TRIES = 400
# Up to this size a file is read to its end, which gives its line count and a signature of its content.
_SMALL = 8 << 20
# The folder is closed to us, the file is a mount point, or its owner or attributes cannot be given to a new one.
_CANNOT_REPLACE = (errno.EACCES, errno.EBUSY, errno.EINVAL, errno.ENOTSUP, errno.EPERM, errno.EROFS, errno.EXDEV)


def _require_resolved(path: str) -> None:
    """The host judged this very path. A link that has appeared since, or only exists in here, would mislead it."""
    if (real := os.path.realpath(path)) != path:
        raise OSError(errno.ELOOP, f"it is a link to {real}; name that path instead")


def read(path: str, line: int, count: int | None, most: int) -> tuple[Header, bytes]:
    """At most `count` lines and `most` bytes, from `line` on."""
    _require_resolved(path)
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EISDIR if stat.S_ISDIR(status.st_mode) else errno.EINVAL, "it is not a regular file")
        window, facts = _scan(fd, line - 1, most)
    finally:
        os.close(fd)
    if count is not None:
        window = window[: _after_lines(window, count)]
    if facts["lines"] is None or status.st_size > _SMALL:
        facts["signature"] = f"{status.st_size}@{status.st_mtime_ns}"
    return {**facts, "size": max(status.st_size, facts["size"]), "modified": status.st_mtime}, window


def _scan(fd: int, skip: int, most: int) -> tuple[bytes, Header]:
    window, start = bytearray(), 0
    size = breaks = checksum = 0
    last, whole = b"\n", True
    while chunk := os.read(fd, _CHUNK):
        found = chunk.count(b"\n")
        cut = len(chunk) if breaks + found < skip else _after_lines(chunk, skip - breaks)
        start += cut
        window += chunk[cut : cut + most - len(window)]
        size, breaks, last = size + len(chunk), breaks + found, chunk[-1:]
        if size <= _SMALL:
            checksum = crc32(chunk, checksum)
        elif len(window) >= most:
            whole = False
            break
    lines = breaks + (last != b"\n") if whole else None
    return bytes(window), {"size": size, "start": start, "lines": lines, "signature": f"{size}#{checksum:x}"}


def _after_lines(data: bytes, count: int) -> int:
    """The offset that follows `count` lines, or the end."""
    if count <= 0:
        return 0
    pieces = data.split(b"\n", min(count, len(data)))
    return len(data) - len(pieces[-1]) if len(pieces) > count else len(data)


def _signature(path: str) -> str | None:
    try:
        return str(read(path, 1, None, 0)[0]["signature"])
    except FileNotFoundError:
        return None


def write(path: str, expect: str | None, content: bytes) -> Header:
    """Replaces the content alone, whole or not at all, provided that the file still has the signature `expect`."""
    _require_resolved(path)
    if expect is None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    folder = os.open(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY)
    try:
        _wait_for_turn(folder)
        return _write_if_unchanged(path, expect, content)
    finally:
        os.close(folder)


def _wait_for_turn(folder: int) -> None:
    """Keeps another session's worker from writing between our check and our write. Nobody can hold us up for long."""
    for _ in range(_LOCK_TRIES):
        try:
            return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.005)
        except OSError:  # this file system has no locks
            return None
    return None


def _write_if_unchanged(path: str, expect: str | None, content: bytes) -> Header:
    if _signature(path) != expect:
        raise OSError(errno.ESTALE, "it changed a moment ago; read it again")
    if expect is None:
        _replace(path, content, None)
        return {"signature": _signature(path)}
    os.close(os.open(path, os.O_WRONLY))  # a rename would get past the mode of a read-only file
    status = os.stat(path)
    try:
        if status.st_nlink > 1:
            raise OSError(errno.EXDEV, "a rename would part it from its other names")
        _replace(path, content, status)
    except OSError as error:
        if error.errno not in _CANNOT_REPLACE:
            raise
        _overwrite(path, content)
    return {"signature": _signature(path)}


def _replace(path: str, content: bytes, like: os.stat_result | None) -> None:
    temporary = os.path.join(os.path.dirname(path), f".rienda-{os.urandom(6).hex()}")
    fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if like else 0o666)
    try:
        with open(fd, "wb") as file:
            file.write(content)
            if like:
                os.fchown(fd, like.st_uid, like.st_gid)
                os.fchmod(fd, stat.S_IMODE(like.st_mode))
                _copy_attributes(path, fd)
        os.rename(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def _copy_attributes(path: str, fd: int) -> None:
    try:
        names = os.listxattr(path)
    except (OSError, AttributeError):
        return
    for name in names:
        if not name.startswith("security."):
            os.setxattr(fd, name, os.getxattr(path, name))


def _overwrite(path: str, content: bytes) -> None:
    """Claims the space first, so that a full disk stops the write before any old byte is gone."""
    with open(path, "r+b", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        try:
            _write_at(file.fileno(), content[size:], size)
        except OSError:
            file.truncate(size)
            raise
        _write_at(file.fileno(), content[:size], 0)
        file.truncate(len(content))


def _write_at(fd: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(fd, data, offset)
        data, offset = data[written:], offset + written


def list_folder(path: str) -> Header:
    _require_resolved(path)
    with os.scandir(path) as entries:
        return {"names": sorted(entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries)}
