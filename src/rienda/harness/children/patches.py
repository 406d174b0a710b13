"""What an isolated child has changed: file by file, and as a text that `git apply` takes."""

from __future__ import annotations

import os
import subprocess

from rienda.core.errors import RiendaError
from rienda.harness.patching import Patch
from rienda.state import disk
from rienda.state.changes import Changes


async def collect(changes: Changes, folder: str) -> Patch:
    """Raises RiendaError or OSError if some change cannot be told in full."""
    if changes.untouched:
        return {}
    await changes.look()
    patch = {}
    for name, before in sorted((await changes.originals()).items()):
        if (after := disk.read(os.path.join(folder, name))) != before:
            patch[name] = before, after
    return patch


def as_text(patch: Patch, git: str, scratch: str) -> bytes:
    """Blocks. Git compares two trees that the host has written, so binary files and odd names come out exactly."""
    for index, side in enumerate("ab"):
        os.mkdir(top := os.path.join(scratch, side))
        for name, versions in patch.items():
            if file := versions[index]:
                disk.write(os.path.join(top, name), file, private=False)
    env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": os.path.join(scratch, "none")}
    command = [git, "diff", "--no-index", "--binary", "--no-prefix", "--no-renames", "a", "b"]
    done = subprocess.run(command, cwd=scratch, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if not done.stdout:
        raise RiendaError(f"git made no patch: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
