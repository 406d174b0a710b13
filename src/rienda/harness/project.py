"""A project as the command line finds it: its workspace, its layers of settings, and its sessions."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from rienda.core.errors import UsageError
from rienda.core.events import Value
from rienda.core.globs import is_under, moved
from rienda.environment.host import ancestors
from rienda.harness.extensions.files import PACKAGES, read_starters
from rienda.harness.folders import Folders, home_folder
from rienda.harness.layers import Layer, combine, read_layer, validated
from rienda.harness.settings import FILE_NAME, Settings
from rienda.harness.workspaces import default_workspace, existing_folder
from rienda.policy.rules import Rule
from rienda.state.store import Store

OPTIONS = "options"


class Project(Value):
    """`workspace` is None in a folder that is too wide to be one.

    `loosening` is what needs trust: keys of harness.toml with their values, and paths with the digests of `files`.
    `layers` are what `settings` is made of, first to last, each by the path of its file or as `OPTIONS`.
    """

    workspace: str | None
    cwd: str
    folders: Folders
    settings: Settings
    loosening: dict[str, Any]
    trusted: bool
    config: str | None
    files: dict[str, bytes]
    layers: tuple[tuple[str, Layer], ...]

    @classmethod
    def find(
        cls,
        folder: str | os.PathLike[str] = ".",
        *,
        workspace: str | os.PathLike[str] | None = None,
        config: str | os.PathLike[str] | None = None,
        overrides: Mapping[str, Any] | None = None,
        trust: bool = False,
        committed: Layer | None = None,
    ) -> Project:
        """`committed` is a harness.toml from git's history. With it, the workspace's own files have no say."""
        cwd, folders = existing_folder(folder), Folders.of_user()
        root = default_workspace(cwd, folders) if workspace is None else existing_folder(workspace)
        cwd = cwd if root is None or is_under(cwd, root) else root
        user = read_layer(users_file := os.path.join(folders.config, FILE_NAME))
        on_disk = committed is None and root != folders.config
        project = read_layer(os.path.join(root, FILE_NAME)) if root and on_disk else committed or {}
        given = None if config is None else os.path.abspath(os.path.expanduser(config))
        later = [read_layer(given, required=True) if given else {}, validated(overrides or {}, OPTIONS)]
        if "secrets" in project.get("sandbox", {}):
            raise UsageError(
                f"{root}/{FILE_NAME}: only your own settings can bind a secret to a host (sandbox.secrets)"
            )
        files, loosening = read_starters(root) if root and committed is None else ({}, {})
        if root and (project or loosening):
            from rienda.harness.trust import Trust, split

            either_way = [combine([user, own, *later]).sandbox for own in ({}, project)]
            sandboxed = all(sandbox.tier != "off" and not sandbox.command for sandbox in either_way)
            parts = split(project, combine([user]), sandboxed)
            loosening = parts.loosening | loosening
            trust = trust or not loosening or Trust(folders.project_data(root)).covers(loosening)
            project = project if trust else parts.tightening
        ours = f"{root}/{FILE_NAME}", project
        layers = ((users_file, user), *_inherited(root), ours, *zip((given or "", OPTIONS), later, strict=True))
        settings = combine(layer for _, layer in layers)
        if root:
            _require_no_link_out(settings, root)
        trusted = trust or not loosening
        return cls(root, cwd, folders, settings, loosening, trusted, given and os.path.realpath(given), files, layers)

    def notices(self) -> Iterator[str]:
        """What is not in force, so that nothing is ignored in silence."""
        if not self.trusted:
            yield (
                f"This project is not trusted, so these settings and files are ignored: "
                f"{', '.join(self.loosening)}. `rienda trust` shows and accepts them; --trust does for one run."
            )

    @property
    def packages(self) -> tuple[str, ...]:
        """The folders of those that the user has installed."""
        with contextlib.suppress(OSError):
            names = sorted(os.listdir(folder := f"{self.folders.data}/{PACKAGES}"))
            return tuple(f"{folder}/{name}" for name in names if not name.startswith("."))
        return ()

    @property
    def data(self) -> str:
        return self.folders.project_data(self.workspace or self.cwd)

    @property
    def store(self) -> Store:
        return Store(self.data)


def _inherited(workspace: str | None) -> Iterator[tuple[str, Layer]]:
    """The restrictions of the repositories around this one. Else `git init` in a subfolder would shed them there."""
    for outer in ancestors(workspace or "/")[1:]:
        if os.path.lexists(os.path.join(outer, ".git")) and not is_under(home_folder(), outer):
            policy = combine([read_layer(path := os.path.join(outer, FILE_NAME))]).policy
            up = os.path.relpath(outer, workspace)
            rules = {key: [_moved_rule(text, up) for text in getattr(policy, key)] for key in ("deny", "ask")}
            yield path, {"policy": {**rules, "protected": [moved(pattern, up) for pattern in policy.protected]}}


def _moved_rule(text: str, up: str) -> str:
    rule = Rule.parse(text, "/", "/")
    return f"{rule.name}({moved(text.strip()[len(rule.name) + 1 : -1].strip(), up)})" if rule.glob else text


def _require_no_link_out(settings: Settings, workspace: str) -> None:
    """A command could put a link on the way to a listed path, and so choose what the next session opens."""

    def absolute(path: str) -> str:
        return os.path.join(workspace, os.path.expanduser(path))

    sandbox = settings.sandbox
    writable = sandbox.open_to_writing(workspace)
    for path in (*sandbox.readable, *sandbox.writable):
        for step in ancestors(absolute(path)):
            holder = os.path.realpath(os.path.dirname(step))
            if os.path.islink(step) and any(is_under(holder, folder) for folder in writable):
                real = os.path.realpath(absolute(path))
                if not is_under(real, workspace):
                    raise UsageError(
                        f"the sandbox setting {path!r} leads to {real} through a link that commands can change; "
                        "if you mean that place, name it instead"
                    )
