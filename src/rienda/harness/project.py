"""A project as the command line finds it: its workspace, its layers of settings, and its sessions."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from rienda.core.errors import UsageError
from rienda.core.events import Value
from rienda.core.globs import is_under
from rienda.environment.repository import find_root
from rienda.harness.folders import Folders, home_folder
from rienda.harness.settings import FILE_NAME, Settings, combine, read_layer, validated
from rienda.state.store import Store


class Project(Value):
    """`workspace` is None in a folder that is too wide to be one. `loosening` are the keys that need trust."""

    workspace: str | None
    cwd: str
    folders: Folders
    settings: Settings
    loosening: dict[str, Any]
    trusted: bool
    config: str | None

    @classmethod
    def find(
        cls,
        folder: str | os.PathLike[str] = ".",
        *,
        workspace: str | os.PathLike[str] | None = None,
        config: str | os.PathLike[str] | None = None,
        overrides: Mapping[str, Any] | None = None,
        trust: bool = False,
    ) -> Project:
        cwd, folders = existing_folder(folder), Folders.of_user()
        root = existing_folder(workspace) if workspace else _default_workspace(cwd)
        cwd = cwd if root is None or is_under(cwd, root) else root
        user = read_layer(os.path.join(folders.config, FILE_NAME))
        project = read_layer(os.path.join(root, FILE_NAME)) if root and root != folders.config else {}
        later = [read_layer(os.fspath(config), required=True) if config else {}, validated(overrides or {}, "options")]
        loosening: dict[str, Any] = {}
        if project and root:
            from rienda.harness.trust import Trust, split

            parts = split(project, combine([user]), sandboxed=combine([user, *later]).sandbox.tier != "off")
            loosening = parts.loosening
            trust = trust or not loosening or Trust(folders.project_data(root)).covers(loosening)
            project = project if trust else parts.tightening
        given = os.path.realpath(config) if config else None
        return cls(root, cwd, folders, combine([user, project, *later]), loosening, trust or not loosening, given)

    @property
    def data(self) -> str:
        return self.folders.project_data(self.workspace or self.cwd)

    @property
    def store(self) -> Store:
        return Store(self.data)


def existing_folder(folder: str | os.PathLike[str]) -> str:
    try:
        if os.path.isdir(path := os.path.realpath(os.path.expanduser(folder))):
            return path
    except OSError:
        raise UsageError("the current folder no longer exists") from None
    raise UsageError(f"{os.fspath(folder)} is not a folder")


def _default_workspace(cwd: str) -> str | None:
    """The git root, else the current folder; never one that holds the home folder."""
    home = home_folder()
    return next((folder for folder in (find_root(cwd), cwd) if folder and not is_under(home, folder)), None)
