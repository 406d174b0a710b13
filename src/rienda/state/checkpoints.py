"""Snapshots of the workspace, in a git folder of our own. The user's repository is only ever read.

Only plumbing runs here, with no configuration but ours, so no hook, filter or monitor of any repository can start.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import stat
import subprocess
from collections.abc import Iterable
from typing import Literal

from rienda.core.boundary import Boundary
from rienda.core.entries import FileChange
from rienda.core.errors import RiendaError
from rienda.core.history import Checkpoint
from rienda.environment.repository import Repository
from rienda.state.journal import new_id
from rienda.state.store import make_private_folders, write_private

_FORMAT = "1"
_LARGEST_FILE = 10 << 20
_MOST_BYTES = 1 << 30  # newly stored by one snapshot
_PACK_FROM = 100  # files; one pack is far quicker to write than as many loose objects
_GIT_SECONDS = 300
_VERBATIM = b"* -text -crlf -eol -filter -ident -working-tree-encoding !diff\n"
_NEVER_TRACKED = """
    __pycache__/ *.pyc node_modules/ .venv/ .pytest_cache/ .mypy_cache/ .ruff_cache/ .import_linter_cache/ .tox/ .nox/
    .hypothesis/ .DS_Store
""".split()
_KINDS: dict[str, Literal["added", "modified", "deleted"]] = {"A": "added", "D": "deleted"}


class CheckpointError(RiendaError):
    pass


class Checkpoints:
    def __init__(self, git: str, folder: str, boundary: Boundary, repository: Repository | None) -> None:
        self._git, self._boundary, self._repository = git, boundary, repository
        self._folder = os.path.join(folder, _FORMAT)
        self._shared_index = os.path.join(self._folder, "index")
        self._index = ""  # of the snapshot that is being taken

    async def take(self) -> Checkpoint:
        """Costs a stat for each file, and a read of those that have changed since any session's last snapshot."""
        # Sessions start from the shared index and publish theirs by a rename, so none ever waits for a lock.
        self._index = f"{self._shared_index}-{new_id()}"
        try:
            self._prepare()
            return await self._snapshot()
        except OSError as error:
            raise CheckpointError(f"{error.filename}: {error.strerror}") from None
        finally:
            for leftover in (self._index, f"{self._index}.lock"):
                with contextlib.suppress(OSError):
                    os.unlink(leftover)

    def _prepare(self) -> None:
        if not os.path.exists(os.path.join(self._folder, "HEAD")):
            for name in ("objects", "refs"):
                make_private_folders(os.path.join(self._folder, name))
            write_private(os.path.join(self._folder, "info/attributes"), _VERBATIM)
            write_private(os.path.join(self._folder, "HEAD"), b"ref: refs/heads/none\n")
        with contextlib.suppress(OSError):
            os.link(self._shared_index, self._index)

    async def _snapshot(self) -> Checkpoint:
        candidates, tracked_though_ignored = await asyncio.gather(self._changed_paths(), self._tracked_though_ignored())
        stored, dropped, unstored = await asyncio.to_thread(self._sort_out, {*candidates, *tracked_though_ignored})
        if dropped:
            await self._run("update-index", "--force-remove", "-z", "--stdin", paths=dropped)
        if stored:
            packing = ("-c", "core.bigFileThreshold=1") if len(stored) > _PACK_FROM else ()
            await self._run(*packing, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", paths=stored)
        tree = (await self._run("write-tree")).decode().strip()
        with contextlib.suppress(FileNotFoundError):
            os.rename(self._index, self._shared_index)
        return Checkpoint(workspace=self._boundary.workspace, tree=tree, unstored=unstored)

    async def _changed_paths(self) -> set[str]:
        """Git stops at a nested repository, unless its index has a file there. So each gets one, for a moment."""
        found: set[str] = set()
        while True:
            listed = set(_split(await self._run("ls-files", "-z", "--others", "--modified", *self._ignoring())))
            nested = [path for path in listed - found if path.endswith("/")]
            found |= listed
            if not nested:
                return {path for path in found if not path.endswith("/")}
            seeds = [f"100644 {'1' * 40}\t{folder}.rienda-seed" for folder in nested]
            await self._run("update-index", "--replace", "-z", "--index-info", paths=seeds)

    async def _tracked_though_ignored(self) -> list[str]:
        if self._repository is None or self._repository.root != self._boundary.workspace:
            return []
        try:
            index = os.path.join(self._repository.git_dir, "index")
            return _split(await self._run("ls-files", "-z", "--cached", "--ignored", *self._ignoring(), index=index))
        except CheckpointError:
            return []  # an index in a format that needs its own repository's settings

    def _ignoring(self) -> list[str]:
        # A .gitignore is always seen, or one that ignores itself could hide any new file.
        options = ["--exclude-standard", *(f"--exclude={pattern}" for pattern in (*_NEVER_TRACKED, "!.gitignore"))]
        if self._repository and os.path.isfile(own := os.path.join(self._repository.common_dir, "info/exclude")):
            options.append(f"--exclude-from={own}")
        return options

    def _sort_out(self, paths: Iterable[str]) -> tuple[list[str], list[str], dict[str, str]]:
        """The paths to store, those to take out of the index, and the signatures of files too large to store."""
        stored, dropped, unstored, room = [], [], {}, _MOST_BYTES
        behind_link: dict[str, bool] = {}
        ours = _own_output()
        for path in sorted(paths):
            full = os.path.join(self._boundary.workspace, path)
            if (folder := os.path.dirname(full)) not in behind_link:
                behind_link[folder] = os.path.realpath(folder) != folder
            try:
                status = None if behind_link[folder] or self._boundary.hides(full) else os.lstat(full)
            except OSError:
                status = None
            if status is None or not _is_content(status) or self._is_ours(full, status, ours):
                dropped.append(path)
            elif status.st_size > min(room, _LARGEST_FILE) or (status.st_mode & 0o444 != 0o444 and not _readable(full)):
                dropped.append(path)
                unstored[path] = f"{status.st_size}@{status.st_mtime_ns}"
            else:
                stored.append(path)
                room -= status.st_size
        return stored, dropped, unstored

    def _is_ours(self, path: str, status: os.stat_result, output: list[os.stat_result]) -> bool:
        """What rienda itself writes in the workspace, such as a log or a journal, is no change."""
        return path in self._boundary.own_files or any(os.path.samestat(status, own) for own in output)

    async def changes(self, before: Checkpoint, after: Checkpoint) -> list[FileChange]:
        changes: dict[str, FileChange] = {}
        if before.tree != after.tree:
            fields = _split(await self._run("diff-tree", "-r", "-z", "--raw", "--numstat", before.tree, after.tree))
            count = len(fields) // 3  # a status and a path for each file, and then its line counts
            for status, path, counts in zip(fields[0 : 2 * count : 2], fields[1::2], fields[2 * count :], strict=False):
                added, removed = (int(n) if n.isdigit() else None for n in counts.split("\t")[:2])
                changes[path] = FileChange(path, _KINDS.get(status[-1], "modified"), added, removed)
        for path in {*before.unstored, *after.unstored}:
            if before.unstored.get(path) != after.unstored.get(path):
                was = path in before.unstored or (path in changes and changes[path].kind == "deleted")
                now = path in after.unstored or (path in changes and changes[path].kind == "added")
                changes[path] = FileChange(
                    path, "modified" if was and now else "deleted" if was else "added", None, None
                )
        return [c for c in changes.values() if not self._boundary.hides(os.path.join(self._boundary.workspace, c.path))]

    async def holds(self, checkpoint: Checkpoint, paths: Iterable[str]) -> set[str]:
        """Those of `paths` that the checkpoint covers."""
        wanted = set(paths)
        stored = _split(await self._run("ls-tree", "-r", "-z", "--name-only", checkpoint.tree, "--", *wanted))
        return wanted & {*stored, *checkpoint.unstored}

    async def _run(self, *arguments: str, paths: Iterable[str] = (), index: str = "") -> bytes:
        env = {
            "GIT_DIR": self._folder,
            "GIT_WORK_TREE": self._boundary.workspace,
            "GIT_INDEX_FILE": index or self._index or self._shared_index,
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_LITERAL_PATHSPECS": "1",
            "HOME": self._boundary.home,  # for the user's own list of ignored files
        }
        given = b"".join(os.fsencode(path) + b"\0" for path in paths)
        settings = ("-c", "core.compression=1", "-c", "core.fsync=none", "-c", "core.protectNTFS=false")
        try:
            process = subprocess.Popen(
                (self._git, *settings, *arguments),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=env,
                cwd=self._boundary.workspace,
                umask=0o077,
                start_new_session=True,
            )
        except OSError as error:
            raise CheckpointError(f"git did not start: {error.strerror}") from None
        try:
            output, complaint = await asyncio.wait_for(asyncio.to_thread(process.communicate, given), _GIT_SECONDS)
        except TimeoutError:
            raise CheckpointError(f"git took more than {_GIT_SECONDS} s") from None
        finally:
            process.kill()
            process.wait()
        if process.returncode:
            raise CheckpointError(f"git failed: {complaint.decode(errors='replace').strip()[-300:]}")
        return output


def _split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _is_content(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)


def _own_output() -> list[os.stat_result]:
    found = []
    for fd in (1, 2):
        with contextlib.suppress(OSError):
            found.append(os.fstat(fd))
    return found


def _readable(path: str) -> bool:
    return os.path.islink(path) or os.access(path, os.R_OK)
