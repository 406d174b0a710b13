"""Keeps protected paths as they were, where mounts cannot.

That is a path that did not exist to be mounted over, a link, a granted git folder, and all of them on the lesser tiers.
"""

import contextlib
import os
from collections.abc import Collection, Sequence

from rienda.core.boundary import Boundary, Grant
from rienda.core.globs import display, is_under
from rienda.core.text import first_few
from rienda.environment.gitfolder import index_escapes, index_stamp
from rienda.environment.host import find_program, first_link, read_regular
from rienda.environment.keeper import Keeper
from rienda.environment.survey import Hit, Survey

_MOST_NAMED, _MOST_SHOWN, _MOST_SHOWN_BYTES = 5, 20, 1 << 16


class Guard:
    """`remember` comes before the sandbox gets to run, and `undo` after, as often as needed."""

    def __init__(self, survey: Survey, workspace: str, git_folders: Sequence[str], copies: str, aside: str) -> None:
        self._survey, self._workspace, self._git_folders = survey, workspace, git_folders
        self._keeper = Keeper(copies, aside)
        self._existing: set[str] = set()
        self._granted: list[str] = []
        self._own_repositories: set[str] = set()
        self._git: str | None = None
        self._indexes: dict[str, object] = {}  # by git folder
        self.reverted = False  # whether the last `undo` found something to put back

    def hits(self) -> list[Hit]:
        """What is shielded now. A repository that a command made stays the session's own to write."""
        return [hit for hit in self._survey.hits() if hit.path not in self._own_repositories]

    def remember(self, boundary: Boundary, hits: Sequence[Hit], *, mounted: bool) -> None:
        writing = [grant for grant in boundary.grants if grant.access == "write"]
        # A link cannot be mounted over, and without it nothing would say that its target is shielded.
        kept = {link for hit in hits if hit.path != hit.real and (link := first_link(hit.path))}
        git_folders = {*self._git_folders, *(hit.path for hit in hits if writing and hit.is_git_folder)}
        kept |= {folder for folder in git_folders if any(is_under(grant.path, folder) for grant in writing)}
        if not mounted:
            kept |= {hit.real for hit in hits if not hit.hidden and boundary.access(hit.real) == "write"}
        self._keeper.remember(kept, [path for path in kept if path.endswith("/.git") or path in self._git_folders])
        self._indexes = {folder: index_stamp(folder) for folder in self._keeper.git_folders}
        if self._indexes and not self._git:
            self._git = find_program("git", boundary)
        self._existing = {hit.path for hit in hits}
        self._granted = [grant.path for grant in writing if not _is_gits_own(grant, git_folders)]

    def changes(self) -> list[str]:
        """The paths that `undo` would put back. Nothing is touched."""
        new = (path for path in self._new_protected_paths() if not path.endswith("/.git"))
        return sorted({*self._keeper.changes(self._granted), *new})

    def describe(self, paths: Sequence[str]) -> tuple[str, str]:
        """Their names, and what they now hold."""
        pending, shown = list(paths), list[str]()
        while pending and len(shown) < _MOST_SHOWN:
            shown.append(self._content(path := pending.pop(0)))
            with contextlib.suppress(OSError):
                pending += [] if first_link(path) else [f"{path}/{name}" for name in os.listdir(path)]
        return self._names(paths), "\n".join([*shown, *["[There is more, which is not shown.]"] * bool(pending)])

    def accept(self, paths: Sequence[str]) -> None:
        """They stay as they are."""
        self._granted += paths

    def undo(self) -> list[str]:
        """Returns what the model and the person are to be told about it."""
        self._keeper.destinations.clear()
        changed, notes = self._keeper.restore(self._granted), []
        checked_out = any(index_stamp(folder) != stamp for folder, stamp in self._indexes.items())
        for folder, stamp in self._indexes.items():  # git may look only now that its configuration is the person's
            self._indexes[folder] = index_stamp(folder)
            if self._git and self._indexes[folder] != stamp and index_escapes(self._git, folder):
                changed[f"{folder}/index"] = self._keeper.revert(f"{folder}/index")
        for path in self._new_protected_paths():
            if path.endswith("/.git"):
                self._own_repositories.add(path)
                shown = display(path, self._workspace)
                notes.append(
                    f"A command created {shown}. Its hooks and configuration are not protected in this session."
                )
            else:
                changed[path] = self._keeper.revert(path)
        self.reverted = bool(changed)
        if undone := [path for path, reverted in changed.items() if reverted]:
            notes.append(f"Changes to protected paths were undone: {self._names(undone)}.")
        if left := [path for path, reverted in changed.items() if not reverted]:
            notes.append(f"Changes to protected paths could not be undone: {self._names(left)}.")
        if changed and (moved := list(self._keeper.destinations.values())):
            notes[-1] += f" What was there is kept in {os.path.commonpath(moved)}"
        if checked_out and any("/.git/" not in f"{path}/" for path in undone):
            notes.append("If git checked them out, it now lists them as changed: keep that out of commits.")
        return notes

    def _new_protected_paths(self) -> list[str]:
        new = {hit.path for hit in self.hits() if not hit.hidden} - self._existing
        return sorted(
            path
            for path in new
            if is_under(path, self._workspace) and not any(is_under(granted, path) for granted in self._granted)
        )

    def _content(self, path: str) -> str:
        name = display(path, self._workspace)
        try:
            if link := first_link(path):
                return f"[{name}: {display(link, self._workspace)} is a link to {os.readlink(link)}]"
            if os.path.isdir(path):
                return f"[{name}/]"
            return f"[{name}]\n{read_regular(path, _MOST_SHOWN_BYTES).decode(errors='replace')}"
        except OSError as error:
            return f"[{name}: {error.strerror}]"

    def _names(self, paths: Sequence[str]) -> str:
        return first_few([display(path, self._workspace) for path in sorted(paths)], _MOST_NAMED)


def _is_gits_own(grant: Grant, git_folders: Collection[str]) -> bool:
    """A grant to a git command opens a whole git folder, and still only what git should write there may stay."""
    return grant.opens in git_folders and grant.path in (grant.opens, f"{grant.opens}/config")
