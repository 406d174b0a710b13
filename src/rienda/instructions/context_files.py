"""AGENTS.md and CLAUDE.md, with their `@imports`. Each is loaded once, and one that is not loaded is named."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Final, Protocol

from rienda.core.boundary import Boundary
from rienda.core.events import Value
from rienda.core.globs import is_under
from rienda.environment.host import ancestors, read_regular

_NAMES = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", ".omp/AGENTS.md")
_OF_OTHER_AGENTS = (".claude", ".codex", ".pi/agent", ".omp/agent")  # the user's folders, from the home folder
_LARGEST = 256 << 10
_DEEPEST_IMPORT = 5
_ANYWHERE: Final = None  # the reach of the user's own file
_FENCED_CODE = r"(?ms:^[ \t]*+(```++(?![^\n]*`)|~~~++).*?(?:^[ \t]*+\1|\Z))"
_CODE_SPAN = r"(?<!`)(`++)[^\n]{0,1000}?(?<!`)\2(?!`)"


class ContextFile(Value):
    path: str
    text: str


class UsersFolders(Protocol):
    @property
    def config(self) -> str: ...

    def workspace_around(self, path: str) -> str | None: ...


class ContextFiles:
    """For one run. `notify` is told of each file that is left out, and why.

    An import can name any file that the model may read, such as .git/config, so each text passes `redact`.
    """

    def __init__(
        self,
        boundary: Boundary,
        user: UsersFolders | None,
        notify: Callable[[str], None],
        redact: Callable[[str], str],
    ) -> None:
        self._boundary, self._user, self._notify, self._redact = boundary, user, notify, redact
        self._visited: set[str] = set()
        self._paths: set[str] = set()
        self._given: set[str] = set()
        self._scopes: dict[str, list[str]] = {}  # for each text, the folders that it has been given for

    def above(self, cwd: str) -> list[ContextFile]:
        """The user's own, for rienda and for other agents, then those from the file system's root down to `cwd`."""
        others = (os.path.join(self._boundary.home, name) for name in _OF_OTHER_AGENTS)
        folders = (self._user.config, *filter(os.path.isdir, others)) if self._user else ()
        own = [file for folder in folders for file in self._folder(folder, "/", _ANYWHERE)]
        return own + [file for folder in reversed(ancestors(cwd)) for file in self._folder(folder, folder, folder)]

    def already_given(self, paths: Iterable[str]) -> None:
        """By an earlier run of the session. They are still read, so that their copies and imports are known."""
        self._given.update(paths)

    def deeper(self, path: str) -> list[ContextFile]:
        """Those that apply to a path in the workspace, and have not been loaded."""
        workspace = self._boundary.workspace
        folder = path if os.path.isdir(path) else os.path.dirname(path)
        if folder in self._visited or not is_under(folder, workspace):
            return []
        folders = [above for above in reversed(ancestors(folder)) if is_under(above, workspace)]
        files = [file for above in folders for file in self._folder(above, above, workspace)]
        return [file for file in files if file.path not in self._given]

    def _folder(self, folder: str, scope: str, reach: str | None) -> Iterator[ContextFile]:
        if folder not in self._visited and not is_under(folder, os.path.join(self._boundary.workspace, ".git")):
            self._visited.add(folder)
            for name in _NAMES:
                if os.path.lexists(path := os.path.join(folder, name)):
                    yield from self._load(path, scope, reach, 0)

    def _load(self, named: str, scope: str, reach: str | None, depth: int) -> Iterator[ContextFile]:
        """The file applies to the folder `scope`. Besides what the model may read, it may be Markdown in `reach`."""
        if (path := os.path.realpath(named)) in self._paths:
            return
        # What a project ships or links to gains nothing from who imported it.
        if self._is_the_projects(named):
            reach = self._boundary.workspace
        elif reach is _ANYWHERE and named != path:
            from rienda.core.links import links_on_the_way  # rare, and this is before the first request

            reach = self._reach_from(links_on_the_way(named))
        try:
            if depth > _DEEPEST_IMPORT:
                raise ValueError(f"imports are nested more than {_DEEPEST_IMPORT} deep")
            self._require_reachable(named, path, reach)
            text = self._redact(_read(path))
        except (OSError, ValueError) as error:
            self._notify(f"{named} was not loaded: {getattr(error, 'strerror', error)}")
            return
        self._paths.add(path)
        scopes = self._scopes.setdefault(text, [])
        if text and not any(is_under(scope, earlier) for earlier in scopes):
            scopes.append(scope)
            yield ContextFile(path, text)
        if self._is_the_projects(path):
            reach = self._boundary.workspace
        elif reach is _ANYWHERE:
            reach = self._reach_from([path])
        for mention in _mentions(text):
            start = self._boundary.home if mention.startswith("~/") else os.path.dirname(path)
            target = os.path.normpath(os.path.join(start, mention.removeprefix("~/")))
            if os.path.lexists(target) and not os.path.isdir(target):
                yield from self._load(target, scope, reach, depth + 1)
            elif mention.endswith(".md"):
                self._notify(f"{named} imports {mention}, which does not exist")

    def _reach_from(self, places: Iterable[str]) -> str | None:
        """A file or link of the user's that lies in a workspace, this or an earlier one, may be a command's work."""
        assert self._user
        for place in sorted(places):
            if self._is_the_projects(place):
                return self._boundary.workspace
            if found := self._user.workspace_around(place):
                return found
        return _ANYWHERE

    def _is_the_projects(self, path: str) -> bool:
        """The user's own folder may lie in the workspace, where the model cannot reach it."""
        boundary, folder = self._boundary, os.path.realpath(os.path.dirname(path))
        user = self._user and self._user.config
        own = user and is_under(folder, user) and not is_under(boundary.workspace, user)
        return any(is_under(spelling, boundary.workspace) for spelling in (path, folder)) and not own

    def _require_reachable(self, named: str, path: str, reach: str | None) -> None:
        """These files are read by the host, which can see what the sandbox cannot."""
        boundary = self._boundary
        if reach is _ANYWHERE:
            return
        if any(shield and shield.access == "none" for shield in map(boundary.shield, (named, path))):
            raise ValueError("it is hidden from the model")
        if is_under(path, boundary.workspace):
            reachable = boundary.access(path) != "none"
        else:
            readable = boundary.enforced and boundary.access(path) != "none"
            reachable = readable or (is_under(path, reach) and path.endswith(".md"))
        if not reachable:
            doubt = "" if is_under(boundary.workspace, reach) else f", and a command in {reach} could have named it"
            raise ValueError(f"it lies outside the boundary{doubt}; add it to sandbox.readable to load it")


def _read(path: str) -> str:
    try:
        text = read_regular(path, _LARGEST).decode("utf-8-sig")
        if "\0" not in text:
            return re.sub(r"\r\n?", "\n", text).strip()
    except UnicodeError:
        pass
    raise ValueError("it is not UTF-8 text; save it as UTF-8")


def _mentions(text: str) -> list[str]:
    """Each `@path` that starts a line or follows a blank, outside code."""
    if "@" not in text:
        return []
    prose = re.sub(f"{_FENCED_CODE}|{_CODE_SPAN}", "`", text)
    found = (mention.rstrip(".,;:!?)]}\"'") for mention in re.findall(r"(?<!\S)@([^\s@]+)", prose))
    return list(dict.fromkeys(found))


class MovedContextFiles(ContextFiles):
    """For an agent that works `there`, in a copy or on another machine. The files are still those of `host`."""

    def __init__(
        self,
        host: Boundary,
        user: UsersFolders,
        notify: Callable[[str], None],
        redact: Callable[[str], str],
        there: str,
    ) -> None:
        super().__init__(host, user, notify, redact)
        self._here, self._there = host.workspace, there

    def _at_home(self, path: str) -> str:
        return self._here + path[len(self._there) :] if is_under(path, self._there) else self._here

    def above(self, cwd: str) -> list[ContextFile]:
        return super().above(self._at_home(cwd))

    def deeper(self, path: str) -> list[ContextFile]:
        return super().deeper(self._at_home(path))
