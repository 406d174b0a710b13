"""AGENTS.md and CLAUDE.md, with their `@imports`. Each is loaded once, and one that is not loaded is named."""

import os
import re
from collections.abc import Callable, Iterable, Iterator

from rienda.core.boundary import Boundary
from rienda.core.events import Value
from rienda.core.globs import is_under
from rienda.environment.host import read_regular
from rienda.environment.repository import ancestors

_NAMES = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_LARGEST = 256 << 10
_DEEPEST_IMPORT = 5


class ContextFile(Value):
    path: str
    text: str


class ContextFiles:
    """For one run. `notify` is told of each file that is left out, and why."""

    def __init__(self, boundary: Boundary, user_folder: str | None, notify: Callable[[str], None]) -> None:
        self._boundary, self._user_folder, self._notify = boundary, user_folder, notify
        self._visited: set[str] = set()
        self._paths: set[str] = set()
        self._texts: set[str] = set()

    def above(self, cwd: str) -> list[ContextFile]:
        """The user's own, then those from the file system's root down to `cwd`."""
        own = list(self._folder(self._user_folder, "/")) if self._user_folder else []
        return own + [file for folder in reversed(ancestors(cwd)) for file in self._folder(folder, folder)]

    def already_given(self, paths: Iterable[str]) -> None:
        self._paths.update(paths)

    def deeper(self, path: str) -> list[ContextFile]:
        """Those that apply to a path in the workspace, and have not been loaded."""
        workspace = self._boundary.workspace
        folder = path if os.path.isdir(path) else os.path.dirname(path)
        if folder in self._visited or not is_under(folder, workspace):
            return []
        folders = [above for above in reversed(ancestors(folder)) if is_under(above, workspace)]
        return [file for above in folders for file in self._folder(above, workspace)]

    def _folder(self, folder: str, reach: str) -> Iterator[ContextFile]:
        if folder not in self._visited and not is_under(folder, os.path.join(self._boundary.workspace, ".git")):
            self._visited.add(folder)
            for name in _NAMES:
                if os.path.lexists(path := os.path.join(folder, name)):
                    yield from self._load(path, reach, 0)

    def _load(self, named: str, reach: str, depth: int) -> Iterator[ContextFile]:
        """`reach` is the folder that the file and its imports may come from, besides what the project may read."""
        if (path := os.path.realpath(named)) in self._paths:
            return
        try:
            if depth > _DEEPEST_IMPORT:
                raise ValueError(f"imports are nested more than {_DEEPEST_IMPORT} deep")
            self._require_reachable(named, path, reach)
            text = read_regular(path, _LARGEST).decode("utf-8-sig").replace("\r\n", "\n").strip()
            if "\0" in text:
                raise UnicodeError
        except (OSError, ValueError) as error:
            cause = "it is not UTF-8 text" if isinstance(error, UnicodeError) else getattr(error, "strerror", error)
            self._notify(f"{named} was not loaded: {cause}")
            return
        self._paths.add(path)
        if text and (twin := f"{os.path.dirname(named)}\0{text}") not in self._texts:
            self._texts.add(twin)
            yield ContextFile(path, text)
        for mention in _mentions(text):
            start = self._boundary.home if mention.startswith("~/") else os.path.dirname(path)
            if os.path.isfile(target := os.path.normpath(os.path.join(start, mention.removeprefix("~/")))):
                yield from self._load(target, reach, depth + 1)
            elif mention.endswith(".md"):
                self._notify(f"{named} imports {mention}, which does not exist")

    def _require_reachable(self, named: str, path: str, reach: str) -> None:
        """These files are read by the host, which can see what the sandbox cannot."""
        boundary = self._boundary
        if reach == "/" and self._user_folder and not is_under(named, boundary.workspace):
            return
        if any(shield and shield.access == "none" for shield in map(boundary.shield, (named, path))):
            raise ValueError("it is hidden from the model")
        inside = is_under(path, boundary.workspace) or (boundary.enforced and boundary.access(path) != "none")
        if not inside and not (is_under(path, reach) and path.endswith(".md")):
            raise ValueError("it lies outside the boundary; add it to sandbox.readable to load it")


def _mentions(text: str) -> list[str]:
    """Each `@path` that starts a line or follows a blank, outside code."""
    if "@" not in text:
        return []
    prose = re.sub(r"(?ms)^ *(```+|~~~+).*?(?:^ *\1|\Z)|(`+)[^\n]*?\2", "", text)
    return [found.rstrip(".,;:!?)]}\"'") for found in re.findall(r"(?<!\S)@([^\s@\0]+)", prose)]
