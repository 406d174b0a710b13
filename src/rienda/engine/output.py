"""The one place where output is cleaned, redacted and bounded."""

import asyncio
import os
from collections.abc import Callable, Mapping

from rienda.core.events import Event, OutputDelta
from rienda.core.private import write_private
from rienda.core.text import inert, scrub
from rienda.engine.setup import Setup
from rienda.policy.limits import Limits
from rienda.state.journal import new_id
from rienda.tools.contract import Excerpt
from rienda.tools.files import REDACTED

_ROOM_FOR_NOTE = 500
_HEAD_SHARE = 0.3  # the end of an output says how things turned out
_LIVE_SECONDS, _LIVE_BYTES = 0.1, 4096


class Capture:
    """What a command prints. Its memory is bounded, because the worker drops the middle of a flood."""

    def __init__(self, limits: Limits, on_lines: Callable[[str], None]) -> None:
        self.keep = limits.artifact_mb << 20
        self.tail = max(limits.output_kb << 10, 256 << 10)
        self._on_lines = on_lines
        self._data = bytearray()
        self._announced = 0
        self._timer: asyncio.TimerHandle | None = None

    def feed(self, data: bytes) -> None:
        self._data += data
        if data and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_LIVE_SECONDS, self._announce)

    def skip(self, count: int) -> None:
        if count:
            self._data += f"\n[{count:,} bytes were not kept: the output passed limits.artifact_mb]\n".encode()

    def _announce(self) -> None:
        """Only whole lines, so that no character, escape sequence or secret is split."""
        data, self._timer = self._data, None
        end = max(data.rfind(b"\n", self._announced), data.rfind(b"\r", self._announced)) + 1
        start = self._announced if end - self._announced <= _LIVE_BYTES else data.find(b"\n", end - _LIVE_BYTES) + 1
        if self._announced <= start < end:
            self._on_lines(inert(data[start:end].decode(errors="replace")))
        self._announced = max(end, self._announced)

    def so_far(self) -> str:
        return inert(self._data.decode(errors="replace"))

    def finish(self, ending: str) -> str:
        """All that was kept, and then `ending` on a line of its own."""
        if self._timer:
            self._timer.cancel()
        return _then(self.so_far(), ending)


def redactor(secrets: Mapping[str, str]) -> Callable[[str], str]:
    """The function that puts each secret's name in its place."""
    longest_first = sorted(secrets.items(), key=lambda secret: -len(secret[0]))

    def redact(text: str) -> str:
        for value, name in longest_first:
            text = text.replace(value, f"{REDACTED} {name}]")
        return text

    return redact


class Bounds:
    def __init__(self, setup: Setup) -> None:
        session = setup.session
        self.room = setup.limits.result_bytes(setup.model.context)
        self._limits = setup.limits
        self.redact = redactor(setup.secrets)
        self._artifacts = session.store.artifacts(session.journal.id) if setup.boundary else None

    def capture(self, call_id: str, emit: Callable[[Event], None]) -> Capture:
        """Collects a command's output, and announces its lines as they come."""
        return Capture(self._limits, lambda text: emit(OutputDelta(call_id=call_id, text=self.redact(text))))

    def bound(self, text: str, excerpt: Excerpt | None = None) -> str:
        data = self.redact(scrub(text)).encode()
        room = max(self.room - _ROOM_FOR_NOTE, self.room // 2)
        if excerpt:
            return _then(_start_of_file(data, room, excerpt), excerpt.note)
        if len(data) <= self.room:
            return data.decode()
        head, tail = data[: int(room * _HEAD_SHARE)], data[-int(room * (1 - _HEAD_SHARE)) :]
        # Cut between lines, unless that would lose most of the room.
        if (end := head.rfind(b"\n") + 1) > len(head) // 2:
            head = head[:end]
        if (start := tail.find(b"\n") + 1) < len(tail) // 2:
            tail = tail[start:]
        first, last = head.count(b"\n") + 1, data.count(b"\n", 0, len(data) - len(tail) - 1) + 1
        cut = f"Lines {first}-{last} ({len(data) - len(head) - len(tail):,} bytes) are left out here"
        note = f"[{cut}. {self._save(data)}]\n"
        return head.decode(errors="ignore").removesuffix("\n") + "\n" + note + tail.decode(errors="ignore")

    def set_aside(self, result: str) -> str:
        """The note that takes the place of a result which is pruned."""
        return f"[This result was removed to make room. {self._save(result.encode(errors='replace'))}]"

    def _save(self, data: bytes) -> str:
        if self._artifacts is None:
            return "The lines were not saved: there is no workspace to read them from."
        try:
            write_private(path := os.path.join(self._artifacts, f"{new_id()}.txt"), data)
        except OSError as error:
            return f"The lines could not be saved: {error.strerror}."
        lost = b"bytes were not kept: the output passed" in data
        return f"{'Its start and end, all that was kept, are' if lost else 'The whole output is'} in {path}"


def _then(text: str, line: str) -> str:
    return text + "\n" * bool(text and line and not text.endswith("\n")) + line


def _start_of_file(data: bytes, room: int, excerpt: Excerpt) -> str:
    """The rest of a file needs no artifact: the model is told where to go on reading."""
    if len(data) <= room and not excerpt.more and excerpt.line == 1:
        return data.decode()
    shown = data if len(data) <= room else data[: data.rfind(b"\n", 0, room) + 1]
    if not shown:
        from shlex import quote

        start = data[:room].decode(errors="ignore")
        size = len(start.encode()) - 2 * start.count("\ufffd")  # each stands for one byte of the file
        rest = f"tail -c +{excerpt.byte + size + 1} {quote(excerpt.path)} | head -c {room}"
        onward = "" if excerpt.line == excerpt.lines else f" Continue with offset={excerpt.line + 1}."
        return f"{start}\n[Line {excerpt.line} is cut here. For more of it, run `{rest}`.{onward}]"
    last = excerpt.line + shown.count(b"\n") - shown.endswith(b"\n")
    total = "a very large file" if excerpt.lines is None else excerpt.lines
    onward = f" Continue with offset={last + 1}." if excerpt.more or len(shown) < len(data) else ""
    return shown.decode().removesuffix("\n") + f"\n[Lines {excerpt.line}-{last} of {total}.{onward}]"
