"""A look at a repository's files that runs nothing, follows no link, and sees nothing that is hidden from the model."""

from __future__ import annotations

import contextlib
import os
from fnmatch import filter as matching
from functools import cached_property
from typing import Any

from rienda.core.boundary import Boundary
from rienda.core.errors import UsageError
from rienda.core.nesting import from_toml
from rienda.core.text import from_json
from rienda.environment.generated import GENERATED
from rienda.harness.inspection import host_boundary
from rienda.harness.project import Project
from rienda.repo.files import read_text, root_of

_NOT_THE_PROJECTS = (*GENERATED, "venv", "vendor", "third_party", "target", "dist", "_build")


class Tree:
    """`folder` is a path from the root, and names are relative to it."""

    def __init__(self, boundary: Boundary, folder: str = "") -> None:
        self._boundary, self.root, self.folder = boundary, boundary.workspace, folder

    @classmethod
    def of(cls, project: Project) -> Tree:
        root_of(project)
        return cls(host_boundary(project))

    def __truediv__(self, name: str) -> Tree:
        return Tree(self._boundary, os.path.join(self.folder, name))

    @cached_property
    def top(self) -> Tree:
        return Tree(self._boundary)

    def has(self, *patterns: str) -> bool:
        return any(matching(self._entries, pattern) for pattern in patterns)

    def exists(self, name: str) -> bool:
        return os.path.lexists(self._path(name))

    @cached_property
    def folders(self) -> list[str]:
        """Those that hold the project's own work."""
        ignored = {line.strip().strip("/") for line in self.top.text(".gitignore").splitlines()}
        names = (name for name, is_folder in self._entries.items() if is_folder and name[0] != ".")
        return [n for n in names if n not in (*_NOT_THE_PROJECTS, *ignored) and not n.endswith(".egg-info")]

    @cached_property
    def files(self) -> list[str]:
        return [name for name, is_folder in self._entries.items() if not is_folder]

    def text(self, *names: str) -> str:
        """Of the first that can be read."""
        for name in names:
            with contextlib.suppress(UsageError):
                if not self._boundary.hides(self._path(name)) and (text := read_text(self._path(), name)):
                    return text.removeprefix("\ufeff")
        return ""

    def value(self, name: str, *keys: str) -> Any:
        """What a JSON or TOML file has under `keys`, or None."""
        with contextlib.suppress(ValueError, LookupError, TypeError):
            found = (from_toml if name.endswith(".toml") else from_json)(self.text(name))
            for key in keys:
                found = found[key]
            return found
        return None

    def _path(self, name: str = "") -> str:
        return os.path.normpath(os.path.join(self.root, self.folder, name))

    @cached_property
    def _entries(self) -> dict[str, bool]:
        """Whether each is a folder. A name that could not be quoted in a page is left out."""
        with contextlib.suppress(OSError), os.scandir(self._path()) as entries:
            shown = (e for e in entries if e.name.isprintable() and not self._boundary.hides(e.path))
            return {entry.name: entry.is_dir(follow_symlinks=False) for entry in sorted(shown, key=lambda e: e.name)}
        return {}
