"""The wire between host and worker: two lengths, a JSON header, and raw bytes. Any byte stream can carry it."""

from __future__ import annotations

import json
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Header = dict[str, Any]

_LENGTHS = struct.Struct("<II")
_LARGEST_FRAME = 1 << 30


def pack(header: Header, payload: bytes = b"") -> bytes:
    encoded = json.dumps(header).encode()
    return _LENGTHS.pack(len(encoded), len(payload)) + encoded + payload


class Unpacker:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[Header, bytes]]:
        """Each frame that `data` completes. Raises ValueError if the stream is not frames."""
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _LENGTHS.size:
            header_size, payload_size = _LENGTHS.unpack_from(buffer)
            middle = _LENGTHS.size + header_size
            if (end := middle + payload_size) > _LARGEST_FRAME:
                raise ValueError("an oversized frame")
            if len(buffer) < end:
                return
            header, payload = json.loads(buffer[_LENGTHS.size : middle].decode()), bytes(buffer[middle:end])
            del buffer[:end]
            yield header, payload
