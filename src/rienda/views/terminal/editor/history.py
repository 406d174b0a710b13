"""What was sent before. On disk it is a private file of JSON lines, which terminals share under a lock."""

import fcntl
import os
from typing import NamedTuple

from rienda.views.terminal.editor.clips import Clip

_VERSION = 1
_LARGEST_FILE = 4 << 20  # past this, the older half goes
_LARGEST_LINE = _LARGEST_FILE // 4  # a larger entry lasts only as long as the editor


class Entry(NamedTuple):
    text: str
    clips: dict[str, Clip]


class History:
    """`path` may be None, or be so until the engine has loaded. Both methods may raise OSError."""

    def __init__(self) -> None:
        self.own: list[Entry] = []
        self._saved = 0

    def add(self, entry: Entry, path: str | None) -> None:
        if entry not in self.own[-1:]:
            self.own.append(entry)
        if path:
            unsaved, self._saved = self.own[self._saved :], len(self.own)
            _append(path, b"".join(line for line in map(_encode, unsaved) if len(line) <= _LARGEST_LINE))

    def newest_first(self, path: str | None) -> list[Entry]:
        """This terminal's entries, then those of others, each once."""
        own = {_encode(entry): entry for entry in reversed(self.own)}
        others = (line for line in dict.fromkeys(reversed(_lines(path))) if line not in own)
        return [*own.values(), *filter(None, map(_decode, others))]


def _encode(entry: Entry) -> bytes:
    from rienda.core.text import to_json

    clips = {label: clip if isinstance(clip, str) else None for label, clip in entry.clips.items()}
    return to_json({"version": _VERSION, "text": entry.text, "clips": clips}) + b"\n"


def _decode(line: bytes) -> Entry | None:
    """None for a line that is torn, or of another version."""
    from rienda.core.text import from_json

    try:
        record = from_json(line)
    except ValueError:
        return None
    match record:
        case {"version": version, "text": str(text), "clips": dict(clips)} if version == _VERSION:
            return Entry(text, {label: clip if isinstance(clip, str) else None for label, clip in clips.items()})
    return None


def _lines(path: str | None) -> list[bytes]:
    if not path or not os.path.exists(path):
        return []
    with open(path, "rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        return file.readlines()


def _append(path: str, lines: bytes) -> None:
    os.makedirs(os.path.dirname(path) or ".", mode=0o700, exist_ok=True)
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size = file.seek(0, os.SEEK_END)
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            lines = b"\n" + lines  # a writer died in mid-line
        if size + len(lines) > _LARGEST_FILE:
            file.seek(max(0, size - _LARGEST_FILE // 2))
            file.readline()
            lines = file.read() + lines
            file.truncate(0)
        file.write(lines)
