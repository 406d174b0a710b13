"""The text files of a repository, as the host reads and writes them: never through a link."""

import errno
import os
from importlib.resources import files

from rienda.core.errors import RiendaError, UsageError
from rienda.environment.host import parent_folder, read_regular
from rienda.harness.inspection import host_boundary
from rienda.harness.project import Project
from rienda.state import disk

_LARGEST = 4 << 20


def root_of(project: Project) -> str:
    """Raises UsageError unless the project has a workspace on this machine."""
    if project.settings.sandbox.command:
        raise UsageError("the workspace is on another machine (sandbox.command); run this command there")
    return host_boundary(project).workspace


def read_text(root: str, name: str) -> str | None:
    """None if there is no such file. Line ends and a byte order mark stay, so that writing it back changes neither."""
    try:
        return read_regular(f"{root}/{name}", _LARGEST).decode()
    except FileNotFoundError:
        return None
    except OSError as error:
        cause = "it is a symbolic link" if error.errno == errno.ELOOP else error.strerror
        raise UsageError(f"{name} cannot be read: {cause}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 text; save it as UTF-8") from None


def write_text(root: str, name: str, text: str) -> None:
    """Whole or not at all."""
    try:
        disk.write(f"{root}/{name}", disk.File(text.encode(errors="replace")), private=False)
    except OSError as error:
        raise RiendaError(f"{name} cannot be written: {error.strerror}") from None


def create(root: str, name: str, text: str) -> bool:
    """False if anything has that name, even a link that leads nowhere. A script is made executable."""
    mode = 0o777 if text.startswith("#!") else 0o666
    try:
        with parent_folder(f"{root}/{name}") as folder:
            descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
        with open(descriptor, "wb") as file:
            file.write(text.encode(errors="replace"))
    except FileExistsError:
        return False
    except OSError as error:
        raise RiendaError(f"{name} cannot be written: {error.strerror}") from None
    return True


def template(name: str) -> str:
    return files(__package__).joinpath("templates", f"{name}.txt").read_text(encoding="utf-8")
