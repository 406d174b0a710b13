"""What has changed on disk, whoever changed it. Only names and times are looked at, and no link is followed."""

from __future__ import annotations

import contextlib
import os
from glob import escape, glob
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rienda import LanguageServer

Stamps = dict[str, tuple[int, int, int]]

DEPENDENCIES = ("node_modules", ".venv", "venv")
CREATED, CHANGED, DELETED = 1, 2, 3


def scan(workspace: str, entry: LanguageServer) -> tuple[Stamps, Stamps]:
    """Blocks. The server's sources, and what it reads only once: its markers, and the folders of installed packages."""
    sources: Stamps = {}
    surroundings: Stamps = {}
    endings, folders = tuple(entry.files), [workspace]
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as found:
            for item in found:
                name = item.name
                if name in entry.markers:
                    _stamp(item.path, surroundings)
                elif name in DEPENDENCIES:
                    for packages in glob(f"{escape(item.path)}/lib/*/site-packages") or [item.path]:
                        _stamp(packages, surroundings)
                elif item.is_dir(follow_symlinks=False):
                    if name not in (".git", "__pycache__") and not os.access(f"{item.path}/CACHEDIR.TAG", os.F_OK):
                        folders.append(item.path)
                elif name.endswith(endings):
                    _stamp(item.path, sources)
    return sources, surroundings


def differences(before: Stamps, after: Stamps) -> dict[str, int]:
    """Each path that differs, with the protocol's number for how."""
    changed = {path: CHANGED if path in before else CREATED for path, now in after.items() if before.get(path) != now}
    return changed | dict.fromkeys(before.keys() - after.keys(), DELETED)


def _stamp(path: str, stamps: Stamps) -> None:
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        stamps[path] = status.st_ctime_ns, status.st_size, status.st_ino
