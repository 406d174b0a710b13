"""An append-only file of typed entries, which several processes share and a crash cannot spoil."""

import fcntl
import os
from typing import Any, Generic, TypeVar

import msgspec

from rienda.core.errors import RiendaError
from rienda.core.private import make_private_folders
from rienda.core.text import to_json

T = TypeVar("T")

_HEADER = b'{"version":1}'


class Log(Generic[T]):
    """A line for each entry. One that a crash has cut short was never acknowledged, and the next writer drops it."""

    def __init__(self, path: str, kinds: Any) -> None:
        self.path, self._decode = path, msgspec.json.Decoder(kinds).decode
        self._entries: list[T] = []
        self._read = 0

    def entries(self) -> list[T]:
        """With those that others have added since the last call."""
        try:
            with open(self.path, "rb") as file:
                file.seek(self._read)
                lines = file.read().split(b"\n")[:-1]
        except FileNotFoundError:
            lines = []
        except OSError as error:
            raise RiendaError(f"{self.path} cannot be read: {error.strerror}") from None
        for line in lines:
            if self._read:
                self._entries.append(self._entry(line))
            elif line != _HEADER:
                raise RiendaError(f"{self.path} is damaged, or was written by a newer rienda")
            self._read += len(line) + 1
        return self._entries

    def append(self, entry: T, *, sync: bool = True) -> None:
        try:
            make_private_folders(os.path.dirname(self.path))
            with open(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                self.entries()
                file.truncate(self._read)
                file.write((b"" if self._read else _HEADER + b"\n") + to_json(entry) + b"\n")
                file.flush()
                if sync:
                    os.fsync(file.fileno())
        except OSError as error:
            raise RiendaError(f"{self.path} cannot be written: {error.strerror}") from None

    def _entry(self, line: bytes) -> T:
        try:
            return self._decode(line)  # type: ignore[no-any-return]
        except ValueError as error:  # to skip it could be to skip a pause, or to repeat an action
            raise RiendaError(f"line {len(self._entries) + 2} of {self.path} is damaged: {error}") from None
