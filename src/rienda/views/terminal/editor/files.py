"""The project's files, and the ones that a few typed letters most likely mean."""

from __future__ import annotations

import heapq
import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from rienda.core.errors import RiendaError

if TYPE_CHECKING:
    from rienda.core.boundary import Boundary

_MOST_FILES = 200_000
_FRESH_SECONDS = 5
_GIT_SECONDS = 10
_LS_FILES = "ls-files -z --cached --others --exclude-standard".split()
_NOT_SOURCE = {".git", ".hg", ".svn", ".venv", ".tox", ".cache", ".mypy_cache", "__pycache__", "node_modules"}
_UNTYPABLE = re.compile(r"[\0-\x1f\x7f-\x9f\ud800-\udfff]")


def project_files(cwd: str, boundary: Boundary | None, hides: Callable[[str], bool]) -> list[str]:
    """The files under `cwd`, relative to it, without those that git ignores or `hides` holds for. It blocks."""
    names = (boundary and _known_to_git(cwd, boundary)) or _walk(cwd)
    return [
        name
        for name in islice(names, _MOST_FILES)
        if not _UNTYPABLE.search(name) and os.path.lexists(path := os.path.join(cwd, name)) and not hides(path)
    ]


def _known_to_git(cwd: str, boundary: Boundary) -> list[str]:
    from rienda.environment.host_git import HostGit

    try:
        return HostGit(boundary, seconds=_GIT_SECONDS)(cwd, *_LS_FILES).split("\0")[:-1]
    except (OSError, RiendaError):
        return []


def _walk(cwd: str) -> Iterator[str]:
    """Breadth first, so that a huge tree loses only its depths."""
    folders = deque([""])
    while folders:
        folder = folders.popleft()
        try:
            with os.scandir(os.path.join(cwd, folder)) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        yield folder + entry.name
                    elif entry.name not in _NOT_SOURCE:
                        folders.append(f"{folder}{entry.name}/")
        except OSError:
            continue


class FileIndex:
    """Files, and the folders that hold them. A folder's name ends in a slash."""

    def __init__(self, files: Iterable[str]) -> None:
        names = set(files)
        for folder in {name.rpartition("/")[0] for name in names}:
            while folder:
                names.add(folder + "/")
                folder = folder.rpartition("/")[0]
        self._names = sorted(sorted(names), key=lambda name: (name.count("/", 0, -1), len(name)))
        self._folded = [name.lower() for name in self._names]
        self._made = time.monotonic()

    @property
    def is_stale(self) -> bool:
        return not self._names or time.monotonic() - self._made > _FRESH_SECONDS

    def find(self, query: str, limit: int) -> list[str]:
        """The names that hold the letters of `query` in order: the closest first, then the shallowest."""
        query = query.lower().removeprefix("./")
        if not query:
            return self._names[:limit]
        in_order = re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, query))).match

        def distance(name: str) -> int:
            base = name.rfind("/", 0, -1) + 1
            if query not in name:
                return 4 if in_order(name, base) else 5
            if name.startswith(query, base):
                return 0
            return 1 if name.startswith(query) else 2 if query in name[base:] else 3

        ranked = ((distance(name), index) for index, name in enumerate(self._folded) if in_order(name))
        return [self._names[index] for _, index in heapq.nsmallest(limit, ranked)]
