"""What search has worked out before. Any of it may be deleted at any time.

A file is named after what it was made from and appears whole or not at all, so processes need no lock, and one
that is killed leaves nothing half done.
"""

import contextlib
from pathlib import Path
from typing import TypeVar

import msgspec

from rienda import write_private

VERSION = 2  # of the files, and of how reading, passages and terms work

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
                path.unlink(missing_ok=True)

    def write(self, name: str, data: bytes) -> None:
        """Or does not, on a full disk or in another agent's sandbox: a search is then slower, and as right."""
        with contextlib.suppress(OSError):
            write_private(str(self.folder / name), data)
