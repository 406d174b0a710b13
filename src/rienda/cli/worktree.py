"""`--worktree`: moves this process into a git worktree of its own, before the session opens."""

import argparse
import os
import sys
import time

from rienda.core.errors import UsageError
from rienda.environment.host_git import ON_ALL_CORES, HostGit
from rienda.environment.repository import find_repository
from rienda.environment.worktrees import open_worktree
from rienda.harness.boundaries import repository_boundary
from rienda.harness.project import Project
from rienda.harness.trust import Trust


def enter(args: argparse.Namespace) -> None:
    """The paths among `args` go on naming the same files, and what was trusted here is trusted there."""
    if args.workspace:
        raise UsageError("--worktree chooses the workspace, so it cannot go with --workspace")
    here = Project.find()
    if here.workspace is None or (repository := find_repository(here.workspace)) is None:
        raise UsageError("--worktree needs a git repository")
    sandbox = Project.find(config=args.config, trust=args.trust).settings.sandbox
    if sandbox.command and sandbox.workspace:
        raise UsageError("--worktree cannot go with sandbox.workspace, which names the folder that the work is done in")
    root, name = repository.root, args.worktree or f"{time.strftime('%m%d-%H%M')}-{os.urandom(2).hex()}"
    boundary = repository_boundary(here.settings, repository)
    folder, is_new = open_worktree(HostGit(boundary, ON_ALL_CORES), repository, name)
    if is_new and here.trusted and here.loosening:
        Trust(here.folders.project_data(folder)).grant(here.loosening)
    made = " It starts from your last commit, without uncommitted or ignored files." * is_new
    print(f"Working in {folder}, on the branch rienda/{name}.{made}", file=sys.stderr)
    _anchor_paths(args)
    same_place = os.path.join(folder, os.path.relpath(here.cwd, root))
    os.chdir(same_place if os.path.isdir(same_place) else folder)


def _anchor_paths(args: argparse.Namespace) -> None:
    def anchored(path: str | None) -> str | None:
        return os.path.abspath(path) if path and os.path.isfile(path) else path

    for option in ("config", "system_prompt", "append_system_prompt"):
        setattr(args, option, anchored(getattr(args, option)))
    args.extension = list(map(anchored, args.extension))
    args.words = [f"@{anchored(word[1:])}" if word.startswith("@") else word for word in args.words]
