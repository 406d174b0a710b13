"""Splits a stream into payloads: the data of each server-sent event, or each line."""

from rienda.models.contract import ModelError

_LARGEST_EVENT = 64 << 20


class EventSplitter:
    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """The data of each event that `data` completes. Empty `data` marks the end of the stream."""
        searched = max(0, len(self._pending) - 2)
        # A carriage return can only be part of a line ending: JSON escapes its own.
        self._pending += data.replace(b"\r", b"") if data else b"\n\n"
        end = self._pending.rfind(b"\n\n", searched)
        if end < 0:
            _require_bounded(len(self._pending))
            return []
        events = bytes(self._pending[:end]).split(b"\n\n")
        del self._pending[: end + 2]
        payloads = [e[6:] if e.startswith(b"data: ") and e.find(b"\n") < 0 else _data_lines(e) for e in events]
        return list(filter(None, payloads))


def _data_lines(event: bytes) -> bytes:
    lines = event.removeprefix(b"\xef\xbb\xbf").split(b"\n")
    return b"\n".join(line[5:].removeprefix(b" ") for line in lines if line.startswith(b"data:"))


class LineSplitter:
    """For a stream of one JSON value to a line."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        *lines, rest = (data or b"\n").split(b"\n")
        if lines:
            lines[0], self._pending = bytes(self._pending) + lines[0], bytearray()
        self._pending += rest
        _require_bounded(len(self._pending))
        return [line for line in lines if line.strip()]


def _require_bounded(size: int) -> None:
    if size > _LARGEST_EVENT:
        raise ModelError(f"the provider sent an event of more than {_LARGEST_EVENT >> 20} MB")
