"""rienda's own files and folders, which are the user's alone."""

import contextlib
import os
from typing import TypeVar

import msgspec

from rienda.core.errors import UsageError
from rienda.core.events import Value


class Versioned(Value):
    """The base of a record that is kept as one JSON file."""

    version: int


R = TypeVar("R", bound=Versioned)


def make_private_folders(path: str) -> None:
    """Like makedirs, but every folder that it makes is the user's alone."""
    if path and not os.path.isdir(path):
        make_private_folders(os.path.dirname(path))
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)


def write_private(path: str, data: bytes) -> None:
    """Writes the whole file or nothing."""
    make_private_folders(os.path.dirname(path))
    temporary = f"{path}.{os.urandom(8).hex()}.part"
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
        os.rename(temporary, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def read_record(path: str, kind: type[R], version: int, remedy: str = "delete it") -> R | None:
    """None if there is no such file. Raises UsageError, with the `remedy` for one that is damaged."""
    try:
        with open(path, "rb") as file:
            record = msgspec.json.decode(file.read(), type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    except ValueError:
        raise UsageError(f"{path} is damaged; {remedy}") from None
    if record.version != version:
        raise UsageError(f"{path} was written by another version of rienda")
    return record
