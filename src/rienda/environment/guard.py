"""Keeps protected paths as they were across a command, where mounts cannot."""

import contextlib
from collections.abc import Iterator, Sequence

from rienda.core.boundary import Boundary
from rienda.core.globs import display, is_under
from rienda.environment.keeper import Keeper
from rienda.environment.survey import Hit, Survey


class Guard:
    """Covers a path that did not exist to be mounted over, a granted git folder, and the tiers without mounts."""

    def __init__(self, survey: Survey, git_folders: Sequence[str], copies: str, aside: str) -> None:
        self._survey = survey
        self._git_folders = git_folders
        self._keeper = Keeper(copies, aside)
        self._aside = aside
        self._own_repositories: set[str] = set()

    def hits(self) -> list[Hit]:
        """What is shielded now. A repository that a command made stays the session's own to write."""
        return [hit for hit in self._survey.hits() if hit.path not in self._own_repositories]

    @contextlib.contextmanager
    def around(self, boundary: Boundary, hits: Sequence[Hit], mounted: bool, notes: list[str]) -> Iterator[None]:
        """Adds a note for each thing that it had to undo."""
        writing = [grant.path for grant in boundary.grants if grant.access == "write"]
        exempt = [path for path in writing if path not in self._git_folders]
        protected = [hit for hit in hits if not hit.hidden]
        # A link cannot be mounted over, so it is kept on every tier.
        paths = {hit.path for hit in protected if hit.path != hit.real or not mounted}
        paths |= {hit.real for hit in protected if not mounted and boundary.access(hit.real) == "write"}
        git_folders = {path for path in paths if path.endswith("/.git") or path in self._git_folders}
        git_folders |= set(writing) & set(self._git_folders)
        if keeping := bool(paths or git_folders):
            self._keeper.remember(paths, git_folders)
        try:
            yield
        finally:
            undone = self._keeper.restore(paths, git_folders, exempt) if keeping else []
            undone += self._remove_new(boundary, {hit.path for hit in hits}, exempt, notes)
            if undone:
                names = [display(path, boundary.workspace) for path in undone]
                listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
                notes.append(f"A command's changes to protected paths were moved to {self._aside}: {listed}.")

    def _remove_new(self, boundary: Boundary, before: set[str], exempt: list[str], notes: list[str]) -> list[str]:
        removed = []
        for hit in self.hits():
            if hit.hidden or hit.path in before or any(is_under(path, hit.path) for path in exempt):
                continue
            if hit.path.endswith("/.git"):
                self._own_repositories.add(hit.path)
                shown = display(hit.path, boundary.workspace)
                notes.append(
                    f"A command created {shown}. Its hooks and configuration are not protected in this session."
                )
            elif is_under(hit.path, boundary.workspace):
                with contextlib.suppress(OSError):
                    self._keeper.set_aside(hit.path)
                removed.append(hit.path)
        return removed
