"""Where skills, templates and types of subagent are kept, in order of precedence, and how the host reads them."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from rienda.core import front_matter

if TYPE_CHECKING:
    from rienda import ExtensionAPI

Kind = Literal["skills", "prompts", "agents", "rules"]
Admits = Callable[[str, str], bool]

_LARGEST = 256 << 10
_DEEPEST = 4
# Each agent's folder in a project and in the home folder. rienda's own comes before them.
_OTHERS = {".agents": ".agents", ".claude": ".claude", ".codex": ".codex", ".pi": ".pi/agent", ".omp": ".omp/agent"}
_TEMPLATES = {".claude": ("commands",), ".omp": ("commands", "prompts")}  # the others have `prompts`


class Document(NamedTuple):
    path: str  # resolved
    fields: dict[str, str]
    body: str

    @property
    def description(self) -> str:
        return self.fields.get("description") or self.body.partition("\n")[0].lstrip("# ").strip()


class Folder(NamedTuple):
    named: str
    path: str  # resolved
    subfolders: list[str]
    files: list[str]


class Shelf(NamedTuple):
    """`admits(named, resolved)` says where its files may lead. The host can see what the sandbox cannot."""

    folder: str
    admits: Admits

    def read(self, named: str, parent: str = "") -> Document:
        """Raises ValueError, with the cause."""
        path = self._reach(named, parent)
        if not path.lower().endswith(".md"):
            raise ValueError("it links to a file that is not Markdown")
        try:
            if not stat.S_ISREG((status := os.stat(path)).st_mode):
                raise ValueError("it is not a regular file")
            if status.st_size > _LARGEST:
                raise ValueError(f"it is larger than {_LARGEST >> 10} KB")
            with open(path, encoding="utf-8-sig") as file:
                if "\0" in (text := file.read()):
                    raise UnicodeError
        except UnicodeError:
            raise ValueError("it is not UTF-8 text; save it as UTF-8") from None
        except OSError as error:
            raise ValueError(error.strerror) from None
        return Document(path, *front_matter.split(text))

    def walk(self, complain: Callable[[str, object], None]) -> Iterator[Folder]:
        """Like os.walk, in order of name and through links, but to no place twice and to none that is not admitted."""
        pending, seen = [(self.folder, "", 0)], set()
        while pending:
            named, parent, depth = pending.pop()
            try:
                if (path := self._reach(named, parent)) in seen:
                    continue
                seen.add(path)
                with os.scandir(path) as listing:
                    entries = sorted((entry.name, entry.is_dir()) for entry in listing)
            except (OSError, ValueError) as error:
                complain(named, getattr(error, "strerror", error))
                continue
            folders = [name for name, is_folder in entries if is_folder and name[0] != "." and name != "node_modules"]
            yield Folder(named, path, folders, [name for name, is_folder in entries if not is_folder])
            if depth < _DEEPEST:
                pending += [(f"{named}/{name}", path, depth + 1) for name in reversed(folders)]

    def _reach(self, named: str, parent: str) -> str:
        """Resolving is most of the cost of a skill, so it is left out where the resolved `parent` is known."""
        path = f"{parent}/{named.rpartition('/')[2]}"
        direct = parent and not os.path.islink(path)
        if not self.admits(path if direct else named, path := path if direct else os.path.realpath(named)):
            how = "" if path == named else ", by a link that a command could have made"
            problem = f"it leads outside the boundary, or to what is hidden from the model{how}"
            raise ValueError(f"{problem}; see sandbox.readable")
        return path


def shelves(api: ExtensionAPI, kind: Kind) -> list[Shelf]:
    """The project's, from the working folder up; then the user's; then those of packages."""
    assert api.project
    project, workspace = api.project, api.project.workspace

    def of_the_project(_: str, path: str) -> bool:
        return api.may_read(path)

    def of_the_user(named: str, path: str) -> bool:
        """The user's own links lead anywhere. What a command may have made leads only where the model may read.

        If that was in another workspace, it may also lead to another of the user's shelves.
        """
        links = _links(named) if named != path else set()
        ours = (step for step in (path, *links) if workspace and is_within(step, workspace))
        if any(not is_within(step, project.config) for step in ours):
            return api.may_read(path)
        if not any(map(project.workspace_around, links)):
            return True
        sound = (s.folder for s in users if not any(map(project.workspace_around, _links(s.folder))))
        return api.may_read(path) or any(is_within(path, os.path.realpath(folder)) for folder in sound)

    def of_package(package: str) -> Admits:
        real = os.path.realpath(package)
        return lambda _, path: is_within(path, real)

    def within(folder: str, agent: str, admits: Admits) -> list[Shelf]:
        names = _TEMPLATES.get(agent, (kind,)) if kind == "prompts" else (kind,)
        return [Shelf(f"{folder}/{name}", admits) for name in names]

    # omp's types of subagent name tools and models of its own.
    others = {own: users for own, users in _OTHERS.items() if (kind, own) != ("agents", ".omp")}
    found, folder = [], project.cwd
    while workspace and is_within(folder, workspace) and folder != "/":
        found += [shelf for name in (".rienda", *others) for shelf in within(f"{folder}/{name}", name, of_the_project)]
        folder = os.path.dirname(folder)
    users = within(project.config, ".rienda", of_the_user)
    for agent, name in others.items() if project.home != workspace else ():
        users += within(f"{project.home}/{name}", agent, of_the_user)
    found += users
    names = ("prompts", "commands") if kind == "prompts" else (kind,)
    found += [Shelf(f"{package}/{name}", of_package(package)) for package in project.packages for name in names]
    return [shelf for shelf in found if os.path.isdir(shelf.folder)]


def open_packages_files(api: ExtensionAPI) -> None:
    """Lets the sandbox read what was installed because a text names it under ${CLAUDE_PLUGIN_ROOT}."""
    assert api.project
    for package in api.project.packages:
        for name in sorted(set(os.listdir(package)) - {"extensions", "skills", "prompts", "commands", "agents"}):
            if not os.path.islink(path := f"{package}/{name}"):
                api.add_readable(path)


def _links(path: str) -> set[str]:
    from rienda.core.links import links_on_the_way  # most shelves have none, and this is before the first request

    return links_on_the_way(path)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def command_name(text: str) -> str:
    """Raises ValueError if nothing is left of `text`."""
    if not (name := re.sub(r"[^\w:.-]+", "-", text).strip(":.-")[:64]):
        raise ValueError(f"{text!r} cannot be a name: use letters, digits and hyphens")
    return name
