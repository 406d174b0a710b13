"""Removes sessions, and with them whatever no remaining session refers to. Only the person asks for this."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from rienda.core.errors import RiendaError
from rienda.core.locks import try_lock
from rienda.environment.host import files_under
from rienda.environment.host_git import HostGit
from rienda.state.store import Store

_BY_NAME = ("artifacts", "blobs", "children", "names")  # each entry is named by a session's id, or by a hash
_NAME = re.compile(rb"[0-9a-f]{12,}")


def size_on_disk(store: Store) -> int:
    """Of the sessions and of what they refer to, in bytes."""
    total = 0
    for part in ("sessions", "checkpoints", *_BY_NAME):
        for path in files_under(os.path.join(store.folder, part)):
            with contextlib.suppress(FileNotFoundError):
                total += os.lstat(path).st_blocks * 512
    return total


def older_than(store: Store, days: float) -> list[str]:
    """The journals that have not been written for so long."""
    return [path for path in store.sessions() if os.path.getmtime(path) < time.time() - days * 86_400]


def prune(store: Store, journals: Collection[str], company: str, git: HostGit) -> None:
    """The journals go first. So an interruption leaves no session incomplete, and the next call finishes the work.

    `company` is the log that the workspace's sessions share.
    """
    began = time.time()
    stored = [path for part in _BY_NAME for path in Path(store.folder, part).glob("*")]
    sizes = _at_rest(store, company)
    needed = _mentioned(store, (Path(path) for path in sizes if path not in journals))
    if _at_rest(store, company) != sizes:  # reading may have taken a while
        raise RiendaError("a session was at work meanwhile, so nothing was removed; try again")
    for journal in journals:
        os.unlink(journal)
    for path in (path for path in stored if path.name not in needed):
        (shutil.rmtree if path.is_dir() else os.unlink)(path)
    if (snapshots := Path(store.checkpoints, "1")).joinpath("HEAD").exists():
        _collect_garbage(snapshots, needed, began, git)


def _at_rest(store: Store, company: str) -> dict[str, int]:
    """The size of each journal. No session may be open: it holds files that its journal does not name yet."""
    sizes = {}
    for path in (*store.sessions(), *store.guests()):
        with open(path, "rb") as journal:
            if not try_lock(journal.fileno(), shared=True):
                raise RiendaError(f"session {Path(path).resolve().stem} is open, so nothing was removed; end it first")
            sizes[path] = journal.seek(0, os.SEEK_END)
    with contextlib.suppress(FileNotFoundError), open(company, "rb") as log:  # a new session has no journal yet
        if not try_lock(log.fileno()):
            raise RiendaError("another rienda is working in this folder, so nothing was removed; end it first")
    return sizes


def _mentioned(store: Store, journals: Iterable[Path]) -> set[str]:
    """All that looks like an id or a hash, in these journals and in those of their subagents.

    No entry is decoded, so a damaged line or one of a later version keeps what it names too.
    """
    pending, found = list(journals), set[str]()
    parents = {folder.name: folder for folder in Path(store.folder, "children").glob("*")}
    while pending:
        with (path := pending.pop()).open("rb") as journal:
            names = {path.stem, *(name.decode() for line in journal for name in _NAME.findall(line))}
        found |= names
        pending += [child for name in names & parents.keys() for child in parents.pop(name).glob("*.jsonl")]
    return found


def _collect_garbage(folder: Path, needed: Iterable[str], began: float, git: HostGit) -> None:
    """Git keeps what the refs and the index lead to, and whatever a session has stored since this began."""

    def run(*arguments: str, stdin: str = "") -> str:
        env = {"GIT_DIR": str(folder), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        return git(str(folder), *arguments, stdin=stdin, env=env)

    asked = "".join(f"{name}\n" for name in sorted(needed) if len(name) == 40)
    present = re.findall(r"(?m)^\w+$", run("cat-file", "--batch-check=%(objectname)", stdin=asked))
    (folder / "packed-refs").write_text("".join(f"{name} refs/needed/{name}\n" for name in present))
    moment = f"@{int(began) - 1} +0000"
    run("repack", "-Adnq", "--no-write-bitmap-index", f"--unpack-unreachable={moment}")
    run("prune", f"--expire={moment}")
