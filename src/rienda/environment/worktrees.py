"""A lasting git worktree beside the repository, for an agent that is to have a checkout of its own."""

import os

from rienda.core.errors import UsageError
from rienda.environment.host_git import HostGit
from rienda.environment.repository import Repository, find_repository


def open_worktree(git: HostGit, repository: Repository, name: str) -> tuple[str, bool]:
    """The folder of the worktree with this name, on the branch `rienda/NAME`, and whether it is new."""
    main = os.path.dirname(repository.common_dir) if repository.common_dir.endswith("/.git") else repository.root
    folder, branch = f"{main}.worktrees/{name}", f"rienda/{name}"
    if "/" in name or not git(repository.root, "check-ref-format", "--branch", branch, may_fail=True):
        raise UsageError(f"{name!r} cannot name a worktree: use letters, digits, - and _")
    if os.path.lexists(folder):
        found = find_repository(folder)
        if found is None or (found.root, found.common_dir) != (folder, repository.common_dir):
            raise UsageError(f"{folder} exists, and is no worktree of this repository")
        return folder, False
    if not git(repository.root, "rev-parse", "--quiet", "--verify", "HEAD", may_fail=True):
        raise UsageError("a worktree needs a commit to start from, and this repository has none")
    exists = git(repository.root, "rev-parse", "--quiet", "--verify", f"refs/heads/{branch}", may_fail=True)
    place = (folder, branch) if exists else ("-b", branch, folder)
    git(repository.root, "worktree", "add", "--quiet", "--no-checkout", *place)
    git(folder, "reset", "--quiet", "--hard", "--no-recurse-submodules", env=git.without_filters(folder))
    return folder, True
