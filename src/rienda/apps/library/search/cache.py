"""What search has worked out before. Any of it may be deleted at any time.

A file is named after what it was made from and appears whole or not at all, so processes need no lock, and one
that is killed leaves nothing half done.
"""

import contextlib
import os
from pathlib import Path
from typing import TypeVar

import msgspec

VERSION = 1  # of the files, and of how reading, passages and terms work

T = TypeVar("T")


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder / f"v{VERSION}"

    def get(self, name: str, kind: type[T]) -> T | None:
        """None for what is missing or damaged."""
        try:
            with open(f"{self.folder}/{name}", "rb") as file:
                return msgspec.msgpack.decode(file.read(), type=kind)
        except (OSError, ValueError):
            return None

    def put(self, name: str, value: object) -> None:
        self.write(name, msgspec.msgpack.encode(value))

    def forget(self, digest: str) -> None:
        """Removes what was made from the original that has this hash."""
        with contextlib.suppress(OSError):
            for path in self.folder.glob(f"{digest}.*"):
                path.unlink()

    def write(self, name: str, data: bytes) -> None:
        """Or does not, on a full disk or in another agent's sandbox: a search is then slower, and as right."""
        draft = self.folder / f".{os.urandom(8).hex()}"
        with contextlib.suppress(OSError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                draft.write_bytes(data)
                os.replace(draft, self.folder / name)
            finally:
                draft.unlink(missing_ok=True)
