"""The other sessions that work in the same folder, and what each may be writing.

They share a log, of which a line says how one of them stands. A shared lock on it says that a session is there, and
dies with its process. The last one to leave removes the log.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from rienda.core.effects import Effect, Execute, Read, Write, only_reads
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.core.globs import display
from rienda.core.private import make_private_folders
from rienda.core.text import scrub
from rienda.state.journal import new_id

ANYWHERE = "*"  # in place of a path: a command may write any file
_ARRIVED = (
    "Another rienda is working in this folder. Neither writes over an edit of the other's without reading it, and undo "
    "leaves the other's work alone. For a checkout of your own, start with --worktree."
)


class _Line(Value):
    who: str
    pid: int
    writing: list[str]  # until its next line
    changed: list[str]


_read_line = msgspec.json.Decoder(_Line).decode


class Mark(Value):
    """A moment: how much had been heard, and what was being written."""

    heard: int
    reported: int
    writing: frozenset[str]


class Company:
    """`unseen` holds the files that another session has changed, and that this one has not read since."""

    def __init__(self, path: str | None = None, notify: Callable[[str], object] = str) -> None:
        """With no `path` for the log, the session is alone. Raises OSError if the log cannot be kept."""
        self._path, self._notify, self._who = path, notify, new_id()
        self._fd, self._read_to = _join(path) if path else None, 0
        self._others: dict[str, _Line] = {}
        self._writing: list[str] = []
        self._lingering = False
        self._heard: list[str] = []  # where the others were about to write
        self._reported: list[str] = []  # what they found that they had changed
        self.unseen: set[str] = set()
        self.tell()
        self.listen()
        self._heard, self._reported = [], []  # no mark can point to what came before this session

    @property
    def present(self) -> bool:
        """Whether another session has been here while this one was."""
        self.listen()
        return bool(self._others)

    def listen(self) -> None:
        if self._fd is None:
            return
        news = os.pread(self._fd, os.fstat(self._fd).st_size - self._read_to, self._read_to)
        self._read_to += news.rfind(b"\n") + 1
        for text in news.split(b"\n")[:-1]:
            with contextlib.suppress(ValueError):  # a full disk has torn it
                if (line := _read_line(text)).who != self._who:
                    self._hear(line)

    def _hear(self, line: _Line) -> None:
        if line.pid != os.getpid() and all(other.pid == os.getpid() for other in self._others.values()):
            self._notify(_ARRIVED)
        self._others[line.who] = line
        self._heard += line.writing
        self._reported += line.changed
        self.unseen.update(line.changed)

    def mark(self) -> Mark:
        self.listen()
        living = (line for line in self._others.values() if line.writing and _is_alive(line.pid))
        return Mark(len(self._heard), len(self._reported), frozenset(path for line in living for path in line.writing))

    def since(self, mark: Mark) -> set[str]:
        """Where the others may have written."""
        self.listen()
        return {*mark.writing, *self._heard[mark.heard :]}

    def changed_since(self, mark: Mark) -> set[str]:
        """The files that the others have changed, by a tool or by a command."""
        return (self.since(mark) - {ANYWHERE}).union(self._reported[mark.reported :])

    @contextlib.contextmanager
    def around_call(self, effects: Sequence[Effect]) -> Iterator[None]:
        """Raises RiendaError if the call would write over a change that this session has not read."""
        self.listen()
        if all(map(only_reads, effects)):
            self.unseen.difference_update(effect.target.path for effect in effects if isinstance(effect, Read))
            yield
            return
        targets = [effect.target for effect in effects if isinstance(effect, Write)]
        if unread := [target.named for target in targets if target.path in self.unseen]:
            raise RiendaError(f"Not run: another agent in this folder has changed {', '.join(unread)}. Read it first.")
        runs_a_command = any(isinstance(effect, Execute) for effect in effects)
        with self.writing([ANYWHERE] if runs_a_command else [target.path for target in targets]):
            yield

    @contextlib.contextmanager
    def writing(self, paths: Sequence[str]) -> Iterator[None]:
        """The others know before the first byte changes."""
        self._writing += paths
        self.tell()
        try:
            yield
        finally:
            for path in paths:
                self._writing.remove(path)
            self.tell()

    def acknowledge(self, changed: set[str], workspace: str) -> None:
        """A command's writes are known only afterwards, so the person is told if they met another session's."""
        if met := sorted(display(path, workspace) for path in changed & self.unseen):
            self._notify(f"A command changed {', '.join(met)} over another rienda's edit. /undo puts that back.")

    def linger(self, has_jobs: bool) -> None:
        """A background job may write at any time."""
        if has_jobs != self._lingering:
            self._lingering = has_jobs
            self.tell()

    def tell(self, changed: Iterable[str] = ()) -> None:
        if self._fd is None:
            return
        writing = [*self._writing, *[ANYWHERE] * self._lingering]
        line = _Line(self._who, os.getpid(), scrub(writing), scrub(list(changed)))
        with contextlib.suppress(OSError):  # the journal says when the disk is full, and stops the call
            os.write(self._fd, msgspec.json.encode(line) + b"\n")

    def close(self) -> None:
        self.linger(False)
        if self._path and self._fd is not None:
            with contextlib.suppress(OSError):
                fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.unlink(self._path)
            os.close(self._fd)
            self._fd = None


def _join(path: str) -> int:
    """Whoever finds nobody there empties the log, which a crash may have left."""
    make_private_folders(os.path.dirname(path))
    while True:
        fd = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.ftruncate(fd, 0)
        fcntl.flock(fd, fcntl.LOCK_SH)
        if os.fstat(fd).st_nlink:
            return fd
        os.close(fd)  # the last one has just left, and removed it


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
