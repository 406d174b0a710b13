"""Which folder is the workspace. Finding it takes no settings, so a command that needs none imports none."""

import os

from rienda.core.errors import UsageError
from rienda.core.globs import is_under
from rienda.environment.repository import find_root
from rienda.harness.folders import Folders, home_folder


def existing_folder(folder: str | os.PathLike[str]) -> str:
    try:
        if folder and os.path.isdir(path := os.path.realpath(os.path.expanduser(folder))):
            return path
    except OSError:
        raise UsageError("the current folder no longer exists") from None
    raise UsageError(f"{os.fspath(folder)!r} is not a folder")


def default_workspace(cwd: str, folders: Folders) -> str | None:
    """The git root, else the current folder; never one that holds the home folder."""
    home = home_folder()
    root = next((folder for folder in (find_root(cwd), cwd) if folder and not is_under(home, folder)), None)
    if root and (root == folders.data or is_under(root, folders.projects)):
        raise UsageError(f"{root} holds rienda's sessions and what you have trusted; pass --workspace . if you mean it")
    return root
