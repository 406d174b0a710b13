"""A trial's git repository: its files as one commit and, if the task asks, what lay behind HEAD. No other branch."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from rienda.core.errors import RiendaError, UsageError
from rienda.lab.experiment import History

IDENTITY = {f"GIT_{who}_{what}": "rienda" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
# One pack is far quicker to write, copy and remove than an object for each file.
_QUICK = ("-c", "core.bigFileThreshold=1", "-c", "core.fsync=none", "-c", "maintenance.auto=false")
_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    **IDENTITY,
}


def read_history(git: str, copy: str, answers: Sequence[str]) -> History:
    """Of a fresh copy, in which nothing has run. It is refused if it ever held one of the paths `answers`."""
    if not Path(copy, ".git").is_dir() or not (head := _run(git, copy, "rev-list", "--ignore-missing", "-1", "HEAD")):
        raise UsageError("`history` needs a `repo` that is the top of a git repository, with a commit")
    for path in answers:
        if _run(git, copy, "rev-list", "--full-history", "-1", "HEAD", "--", path):
            raise UsageError(f"`history` would show {path} to the agent; keep that outside the repository's commits")
    shallow = Path(copy, ".git/shallow")
    pack = _run(git, copy, "pack-objects", "--revs", "--stdout", "-q", stdin=head)
    return History(head.decode().strip(), pack, shallow.read_bytes() if shallow.exists() else b"")


def commit_files(git: str, folder: str, history: History | None) -> None:
    """Makes the files a repository, in which they are the last commit. Only before anything has run there."""
    hashing = "sha256" if history and len(history.head) == 64 else "sha1"
    _run(git, folder, "init", "-q", "--template=", "-b", "main", f"--object-format={hashing}")
    if history:
        if history.shallow:
            Path(folder, ".git/shallow").write_bytes(history.shallow)
        _run(git, folder, "index-pack", "--stdin", stdin=history.pack)
        _run(git, folder, "update-ref", "HEAD", history.head)
    _run(git, folder, "add", "-A", "--force")
    _run(git, folder, "commit", "-q", "--allow-empty", "-m", "Start")


def _run(git: str, folder: str, *arguments: str, stdin: bytes = b"") -> bytes:
    done = subprocess.run([git, *_QUICK, *arguments], cwd=folder, env=_ENVIRONMENT, input=stdin, capture_output=True)
    if done.returncode:
        raise RiendaError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace')}")
    return done.stdout
