"""Snapshots of the workspace, in a git folder of our own. The user's repository is only ever read.

Only plumbing runs here, with no configuration but ours, so no hook, filter or monitor of any repository can start.
"""

from __future__ import annotations

import asyncio
import contextlib
import io
import os
import stat
import subprocess
import time
from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from rienda.core.boundary import Boundary
from rienda.core.entries import FileChange
from rienda.core.errors import RiendaError
from rienda.core.history import Checkpoint, Kind, Version
from rienda.core.private import make_private_folders, write_private
from rienda.environment.repository import Repository

_FORMAT = "1"
_LARGEST_FILE = 10 << 20
_MOST_BYTES = 1 << 30  # newly stored by one snapshot
_MANY = 100  # files; one pack is far quicker to write than as many loose objects
_BATCH, _MOST_BATCHES = 1_000, 16  # each rewrites the whole index
_MOST_CORES = 6  # with more, the one process that fills the index is the slower
_GIT_SECONDS = 300
_VERBATIM = b"* -text -crlf -eol -filter -ident -working-tree-encoding !diff\n"
_NEVER_TRACKED = """
    __pycache__/ *.pyc node_modules/ .venv/ .pytest_cache/ .mypy_cache/ .ruff_cache/ .import_linter_cache/ .tox/ .nox/
    .hypothesis/ .DS_Store
""".split()
_KINDS: dict[str, Literal["added", "modified", "deleted"]] = {"A": "added", "D": "deleted"}
_MODES: dict[str, Kind] = {"100644": "file", "100755": "executable", "120000": "link"}

Difference = tuple[Version | None, Version | None]


class CheckpointError(RiendaError):
    pass


class Checkpoints:
    def __init__(self, git: str, folder: str, boundary: Boundary, repository: Repository | None) -> None:
        self._git, self._boundary, self._repository = git, boundary, repository
        self._folder = os.path.join(folder, _FORMAT)
        self._shared_index = os.path.join(self._folder, "index")
        self._private = os.path.join(self._folder, "private")
        self._index = ""  # of the snapshot that is being taken
        self._last: tuple[object, str] | None = None  # the stamps of the indexes after the last snapshot, and its tree
        self._forced: set[str] = set()  # what the user's repository tracks though it is ignored
        self._forced_out: set[str] = set()  # those of them that our index lacks

    async def take(self) -> Checkpoint:
        """Costs a stat for each file, and a read of those that have changed since any session's last snapshot.

        If nothing has changed since this object's last one, git writes nothing.
        """
        # Sessions start from the shared index and publish theirs by a rename, so none ever waits for a lock.
        try:
            self._prepare()
            with self._scratch() as scratch:
                self._index = os.path.join(scratch, "index")
                with contextlib.suppress(OSError):
                    os.link(self._shared_index, self._index)
                return await self._snapshot()
        except OSError as error:
            raise CheckpointError(f"{error.filename or self._folder}: {error.strerror}") from None

    def _scratch(self) -> contextlib.AbstractContextManager[str]:
        from rienda.environment.scratch import Scratch

        return Scratch(within=self._folder)

    def _prepare(self) -> None:
        if not os.path.exists(os.path.join(self._folder, "HEAD")):
            for name in ("objects", "refs"):
                make_private_folders(os.path.join(self._folder, name))
            write_private(os.path.join(self._folder, "info/attributes"), _VERBATIM)
            write_private(os.path.join(self._folder, "HEAD"), b"ref: refs/heads/none\n")

    async def _snapshot(self) -> Checkpoint:
        theirs = self._repository and _stamp(os.path.join(self._repository.git_dir, "index"))
        tree = self._last[1] if self._last and self._last[0] == (_stamp(self._index), theirs) else None
        if tree:
            (new, modified), forced = await self._changed_paths(), self._forced_out
        else:
            (new, modified), forced = await asyncio.gather(self._changed_paths(), self._tracked_though_ignored())
            self._forced = forced
        stored, left_out, unstored = await asyncio.to_thread(self._sort_out, new | modified | forced)
        if dropped := [path for path in left_out if path in modified or not tree]:
            await self._run("update-index", "--force-remove", "-z", "--stdin", paths=dropped)
        if stored:
            await self._store(stored)
        if stored or dropped or not tree:
            tree = (await self._run("write-tree")).decode().strip()
        self._last, self._forced_out = ((_stamp(self._index), theirs), tree), self._forced.intersection(left_out)
        with contextlib.suppress(FileNotFoundError):
            os.rename(self._index, self._shared_index)
        now = os.stat(os.path.dirname(self._index)).st_ctime  # by the clock that stamps files, which lags
        return Checkpoint(workspace=self._boundary.workspace, tree=tree, unstored=unstored, time=now)

    async def _store(self, paths: list[str]) -> None:
        """Many files go in batches, and each is published. So a run that ends first leaves its work to the next.

        Compressing is most of that work, so other cores do it ahead, with indexes that are thrown away. A batch then
        needs only hashing, and a file that has changed meanwhile is stored as any other.
        """
        if many := len(paths) > _MANY:
            self._remove_unfinished_packs()
        size = max(_BATCH, len(paths) // _MOST_BATCHES)
        first, *others = (paths[start : start + size] for start in range(0, len(paths), size))
        cores = asyncio.Semaphore(min(os.cpu_count() or 1, _MOST_CORES))

        async def compress(batch: list[str], index: str) -> None:
            async with cores:
                await self._add(batch, packed=True, index=index)

        ahead = [asyncio.create_task(compress(batch, f"{self._index}-{n}")) for n, batch in enumerate(others)]
        try:
            await self._add(first, packed=many)
            for batch, compressed in zip(others, ahead, strict=True):
                with contextlib.suppress(OSError):
                    os.link(self._index, so_far := f"{self._index}-so-far")
                    os.rename(so_far, self._shared_index)
                await compressed
                await self._add(batch)
        finally:
            for task in ahead:
                task.cancel()
            await asyncio.gather(*ahead, return_exceptions=True)

    async def _add(self, paths: list[str], *, packed: bool = False, index: str = "") -> None:
        adding = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        await self._run(*("-c", "core.bigFileThreshold=1") * packed, *adding, paths=paths, index=index)

    def _remove_unfinished_packs(self) -> None:
        """A git that is stopped leaves one. A newer one may be another session's, still being written."""
        with contextlib.suppress(OSError), os.scandir(os.path.join(self._folder, "objects/pack")) as packs:
            for pack in packs:
                if pack.name.startswith("tmp_") and pack.stat().st_mtime < time.time() - _GIT_SECONDS:
                    os.unlink(pack)

    async def _changed_paths(self) -> tuple[set[str], set[str]]:
        """The files that the index lacks, and those that may differ from it.

        Git stops at a nested repository, unless its index has a file there. So each gets one, for a moment.
        """
        new, touched = await asyncio.gather(self._unindexed(), self._touched())
        if len(touched) > _MANY:  # after a switch of branch and back, say, most are as they were
            await self._run("update-index", "-q", "--refresh")
            touched = await self._touched()
        # Nor does it list one that has taken the place of a file.
        new |= {f"{path}/" for path in touched if os.path.lexists(f"{self._boundary.workspace}/{path}/.git")}
        while seeds := {f"{path}.rienda-seed" for path in new if path.endswith("/")} - touched:
            entries = (f"100644 {'1' * 40}\t{seed}" for seed in seeds)
            await self._run("update-index", "--replace", "-z", "--index-info", paths=entries)
            new, touched = await self._unindexed(), touched | seeds
        return {path for path in new if not path.endswith("/")}, touched

    async def _unindexed(self) -> set[str]:
        return set(_split(await self._run("ls-files", "-z", "--others", *self._ignoring())))

    async def _touched(self) -> set[str]:
        return set(_split(await self._run("diff-files", "-z", "--name-only")))

    async def _tracked_though_ignored(self) -> set[str]:
        if self._repository is None or self._repository.root != self._boundary.workspace:
            return set()
        try:
            return await self._ignored_in(os.path.join(self._repository.git_dir, "index"))
        except CheckpointError:
            return set()  # an index in a format that needs its own repository's settings

    async def _ignored_in(self, index: str, work_tree: str = "") -> set[str]:
        listing = ("ls-files", "-z", "--cached", "--ignored", *self._ignoring())
        return set(_split(await self._run(*listing, index=index, work_tree=work_tree)))

    def _ignoring(self) -> list[str]:
        # A .gitignore is always seen, or one that ignores itself could hide any new file.
        options = ["--exclude-standard", *(f"--exclude={pattern}" for pattern in (*_NEVER_TRACKED, "!.gitignore"))]
        if self._repository and os.path.isfile(own := os.path.join(self._repository.common_dir, "info/exclude")):
            options.append(f"--exclude-from={own}")
        return options

    def _sort_out(self, paths: Iterable[str]) -> tuple[list[str], list[str], dict[str, str]]:
        """The paths to store, those to take out of the index, and the signatures of files too large to store."""
        stored, dropped, private, unstored, room = [], [], set(), {}, _MOST_BYTES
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
                if not status.st_mode & stat.S_IROTH:
                    private.add(full)
        if private and not private <= (known := self.private_files()):
            write_private(self._private, _join(known | private))
        return stored, dropped, unstored

    def private_files(self) -> set[str]:
        """Those that others could not read when they were stored. Git's trees do not say, and a restore must know."""
        try:
            with open(self._private, "rb") as file:
                return set(_split(file.read()))
        except OSError:
            return set()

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

    async def differences(self, before: Checkpoint, after: Checkpoint) -> dict[str, Difference]:
        """Both versions of each file that differs, by absolute path."""
        found: dict[str, Difference] = {}
        if before.tree != after.tree:
            fields = _split(await self._run("diff-tree", "-r", "-z", "--raw", before.tree, after.tree))
            for status, path in zip(fields[::2], fields[1::2], strict=True):
                old_mode, new_mode, old, new, _ = status[1:].split()
                found[path] = _version(old, old_mode), _version(new, new_mode)
        for path in {*before.unstored, *after.unstored}:
            if (was := before.unstored.get(path)) != (now := after.unstored.get(path)):
                stored = found.get(path, (None, None))
                found[path] = Version(was, "large") if was else stored[0], Version(now, "large") if now else stored[1]
        added = {path for path, (old_version, _) in found.items() if old_version is None}
        if added and any(map(_is_ignore_file, found)):  # what has only come into sight is not new, and must not go
            for path in added & await self._ignored_before(before, after):
                found[path] = Version("", "ignored"), found[path][1]
        absolute = ((os.path.join(self._boundary.workspace, path), pair) for path, pair in found.items())
        return {path: pair for path, pair in absolute if not self._boundary.hides(path)}

    async def differences_to_undo(self, before: Checkpoint, latest: Checkpoint) -> dict[str, Difference]:
        """The same, but an ignored file that `git add -f` or a rename has brought into sight does not count as new."""
        found, top = await self.differences(before, latest), self._boundary.workspace
        if not (added := {path for path, (old, _) in found.items() if old is None}):
            return found
        from rienda.state.arrivals import renamed_into_sight

        older = await asyncio.to_thread(renamed_into_sight, found, before.time)
        older |= added.intersection(os.path.join(top, path) for path in self._forced)
        return found | {path: (Version("", "ignored"), found[path][1]) for path in older}

    async def _ignored_before(self, before: Checkpoint, after: Checkpoint) -> set[str]:
        """The files of `after` that the ignore files of `before` cover."""
        with self._scratch() as scratch:
            index, work_tree = os.path.join(scratch, "index"), os.path.join(scratch, "tree")
            os.mkdir(work_tree)
            await self._run("read-tree", before.tree, index=index)
            rules = filter(_is_ignore_file, _split(await self._run("ls-files", "-z", index=index)))
            await self._run("checkout-index", "-z", "--stdin", paths=rules, index=index, work_tree=work_tree)
            await self._run("read-tree", after.tree, index=index)
            return await self._ignored_in(index, work_tree)

    async def read(self, objects: Collection[str]) -> dict[str, bytes]:
        """The content of those objects that are still there."""
        if not os.path.isdir(self._folder):
            return {}
        return dict(_batch(await self._run("cat-file", "--batch", given="\n".join([*objects, ""]).encode())))

    async def holds(self, checkpoint: Checkpoint, paths: Iterable[str]) -> set[str]:
        """Those of `paths` that the checkpoint covers."""
        wanted = set(paths)
        stored = _split(await self._run("ls-tree", "-r", "-z", "--name-only", checkpoint.tree, "--", *wanted))
        return wanted & {*stored, *checkpoint.unstored}

    async def _run(
        self, *arguments: str, paths: Iterable[str] = (), given: bytes = b"", index: str = "", work_tree: str = ""
    ) -> bytes:
        given, work_tree = given or _join(paths), work_tree or self._boundary.workspace
        env = {
            "GIT_DIR": self._folder,
            "GIT_WORK_TREE": work_tree,
            "GIT_INDEX_FILE": index or self._index or self._shared_index,
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_LITERAL_PATHSPECS": "1",
            "HOME": self._boundary.home,  # for the user's own list of ignored files
            "MALLOC_TOP_PAD_": str(4 << 20),  # or glibc returns zlib's memory after each file, which doubles the time
        }
        settings = ("-c", "core.compression=1", "-c", "core.fsync=none", "-c", "core.protectNTFS=false")
        try:
            process = subprocess.Popen(
                (self._git, *settings, *arguments),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=env,
                cwd=work_tree,
                umask=0o077,
                start_new_session=True,
            )
        except OSError as error:
            raise CheckpointError(f"git did not start: {error.strerror}") from None
        talk = asyncio.get_running_loop().run_in_executor(None, process.communicate, given)
        try:  # shielded, since `communicate` is what closes the pipes, and a cancellation could keep it from starting
            output, complaint = await asyncio.wait_for(asyncio.shield(talk), _GIT_SECONDS)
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


def _join(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def _batch(output: bytes) -> Iterator[tuple[str, bytes]]:
    """Each object has a line with its name, type and size, and then its content. A missing one has no size."""
    stream = io.BytesIO(output)
    for name, _, *size in map(bytes.split, stream):
        if size:
            yield name.decode(), stream.read(int(size[0]) + 1)[:-1]


def _version(name: str, mode: str) -> Version | None:
    return Version(name, _MODES[mode]) if mode in _MODES else None


def _stamp(path: str) -> tuple[int, int, int] | None:
    """Git replaces an index whole, so this changes whenever the index does."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _is_ignore_file(path: str) -> bool:
    return os.path.basename(path) == ".gitignore"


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
