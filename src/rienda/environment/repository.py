"""Finds the git repository around a folder, without running git."""

import contextlib
import os
import re
from collections.abc import Iterable

from rienda.core.events import Value
from rienda.core.globs import is_under
from rienda.environment.host import ancestors, read_regular


class Repository(Value):
    """In a linked worktree, `git_dir` is the worktree's own folder inside `common_dir`; otherwise they are one."""

    root: str
    git_dir: str
    common_dir: str

    @property
    def objects(self) -> str:
        return os.path.join(self.common_dir, "objects")

    def hooks_folder(self) -> str | None:
        """The folder in the working tree that the repository's own `core.hooksPath` names, if it does."""
        try:
            config = os.fsdecode(read_regular(os.path.realpath(f"{self.common_dir}/config"), 1 << 24))
        except OSError:
            return None
        if not (named := re.findall(r'(?im)^\s*hookspath\s*=\s*"?([^"#;\n\0]+)', config)):
            return None
        folder = os.path.normpath(os.path.join(self.root, os.path.expanduser(named[-1].strip())))
        inside = is_under(folder, self.root) and folder != self.root and not is_under(folder, self.common_dir)
        return folder if inside else None


ByCheckout = dict[Repository | None, list[str]]  # paths, under None if they lie in no checkout


def find_root(folder: str) -> str | None:
    return next((f for f in ancestors(folder) if os.path.lexists(os.path.join(f, ".git"))), None)


def find_repository(folder: str) -> Repository | None:
    """None also if `.git` points somewhere that does not point back: following it would open that place."""
    if (root := find_root(folder)) is None:
        return None
    marker = os.path.join(root, ".git")
    if os.path.isdir(marker) and not os.path.islink(marker):
        return Repository(root, marker, marker)
    try:
        git_dir = _pointed_at(marker, "gitdir:")
        if not os.path.isfile(os.path.join(git_dir, "HEAD")):
            return None
        submodule_homes = (os.path.join(above, ".git") for above in ancestors(root)[1:])
        nearby = is_under(git_dir, root) or any(is_under(git_dir, home) and git_dir != home for home in submodule_homes)
        if nearby and not os.path.exists(os.path.join(git_dir, "gitdir")):
            return Repository(root, git_dir, git_dir)
        worktrees = os.path.dirname(git_dir)
        if os.path.basename(worktrees) == "worktrees" and _pointed_at(os.path.join(git_dir, "gitdir"), "") == marker:
            return Repository(root, git_dir, os.path.dirname(worktrees))
    except OSError:
        pass
    return None


def by_checkout(paths: Iterable[str]) -> ByCheckout:
    found: ByCheckout = {}
    for path in paths:
        found.setdefault(find_repository(os.path.dirname(path)), []).append(path)
    return found


def worktree_markers(common_dir: str) -> list[str]:
    """The `.git` file of each linked worktree that is still there."""
    markers = []
    with contextlib.suppress(OSError):
        for name in os.listdir(f"{common_dir}/worktrees"):
            with contextlib.suppress(OSError):
                markers.append(_pointed_at(f"{common_dir}/worktrees/{name}/gitdir", ""))
    return [marker for marker in markers if marker.endswith("/.git") and os.path.isfile(marker)]


def _pointed_at(path: str, label: str) -> str:
    target = os.fsdecode(read_regular(path, 1 << 16)).removeprefix(label).strip()
    return os.path.realpath(os.path.join(os.path.dirname(path), target.replace("\0", "")))
