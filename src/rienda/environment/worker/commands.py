"""One running command: its output, its exit, and its stopping."""

from __future__ import annotations

import fcntl
import os
import signal
import time

from .processes import child_groups, groups_below, has_children_besides, note_started, signal_groups

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .frames import Header

_PIPE_SIZE = 1 << 20
_DRAIN_SECONDS = 0.1  # for the last output of children that outlive the shell
_GRACE_SECONDS = 0.5  # between SIGTERM and SIGKILL
_FLOOD_PAUSE_SECONDS = 0.0005
_DEFAULT_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)


class _Tail:
    """The last bytes of a flood. They go round one buffer: fresh memory for each read would cost more than the read."""

    def __init__(self, size: int) -> None:
        self._size, self._count = size, 0
        self._ring = memoryview(b"")

    def read(self, pipe: int) -> bool:
        """Returns whether the pipe is still open."""
        self._ring = self._ring or memoryview(bytearray(max(self._size, _PIPE_SIZE)))
        count = os.readv(pipe, self._oldest_first())
        self._count += count
        if 0 < count < _PIPE_SIZE // 2:
            time.sleep(_FLOOD_PAUSE_SECONDS)  # let the pipe fill: waking for every small write slows the writer
        return count > 0

    def end(self) -> tuple[int, bytes]:
        """How many bytes were dropped, and those that follow them."""
        held = min(self._count, self._size)
        return self._count - held, b"".join(self._oldest_first())[-held:] if held else b""

    def _oldest_first(self) -> tuple[memoryview, memoryview]:
        oldest = self._count % len(self._ring)
        return self._ring[oldest:], self._ring[:oldest]


class Command:
    """Sends the first `keep` bytes of output as they come. Of the rest it holds the last `tail` bytes, for the end.

    With a `seal` it can change nothing in the workspace, and what it leaves running ends with it.
    """

    def __init__(
        self, request: Header, env: dict[str, str], send: Callable[[Header, bytes], None], seal: int | None
    ) -> None:
        self.id: int = request["id"]
        self._send = send
        self._keep: int = request["keep"]
        self._tail = _Tail(request["tail"])
        self._stopping: set[int] = set()
        self.code: int | None = None
        self.deadline: float | None = None
        self.answered = False
        self._elders = child_groups()
        self._sealed = seal is not None
        launch = request["argv"], request["cwd"], env
        self.pid, self.output = _spawn(*launch) if seal is None else _spawn_sealed(seal, *launch)
        self.output_open = True
        note_started(self.pid)

    def read(self) -> None:
        """Takes the output that is waiting."""
        try:
            if self._keep > 0 and not self.answered:
                self.output_open = self._pass_on()
            else:  # also a survivor's later output, so that it neither blocks nor breaks
                self.output_open = self._tail.read(self.output)
        except BlockingIOError:
            pass

    def _pass_on(self) -> bool:
        if data := os.read(self.output, _PIPE_SIZE):
            self._keep -= len(data)
            self._send({"id": self.id, "output": True}, data)
        return bool(data)

    def exited(self, status: int) -> None:
        self.code = os.waitstatus_to_exitcode(status)
        if self._sealed:
            self._stopping.add(self.pid)
        self.deadline = self.deadline or time.monotonic() + _DRAIN_SECONDS

    def stop(self, others: set[int]) -> None:
        """The shell dies first, so that it starts nothing more; what it has started gets a moment to clean up.

        An orphan that has appeared since it began counts as its own, unless it belongs to one of the `others`.
        """
        self._stopping = {self.pid} | child_groups() - self._elders - others
        if self.code is None:
            self._stopping |= groups_below(self.pid)
            os.kill(self.pid, signal.SIGKILL)
        signal_groups(self._stopping, signal.SIGTERM)
        self.deadline = time.monotonic() + _GRACE_SECONDS

    def settle(self, commands: list[Command]) -> None:
        """Answers the host if the command is over. What it leaves running is safe from a stop of other `commands`."""
        if self.answered or self.code is None or self.deadline is None:
            return
        if time.monotonic() < self.deadline and (self.output_open or signal_groups(self._stopping, 0)):
            return
        if signal_groups(self._stopping, signal.SIGKILL) and time.monotonic() < self.deadline + _GRACE_SECONDS:
            return  # until they have gone
        if self.output_open:
            self.read()
        survivors = not self._stopping and (self.output_open or bool(signal_groups({self.pid}, 0)))
        self.answered, self.deadline = True, None
        for other in commands:
            if not other.answered:
                other._elders |= child_groups() - self._elders
        skipped, tail = self._tail.end()
        reply = {"id": self.id, "code": self.code, "skipped": skipped, "survivors": self.pid if survivors else 0}
        sealed = {other.pid for other in commands if other._sealed and other.code is None}
        self._send({**reply, "busy": has_children_besides(sealed)}, tail)


def _spawn_sealed(ruleset: int, argv: list[str], cwd: str, env: dict[str, str]) -> tuple[int, int]:
    """From a thread of its own, which takes the seal so that the worker does not."""
    from threading import Thread

    from .confine import seal

    outcome: list[tuple[int, int] | Exception] = []

    def start() -> None:
        try:
            seal(ruleset)
            outcome.append(_spawn(argv, cwd, env))
        except Exception as error:
            outcome.append(error)

    (thread := Thread(target=start)).start()
    thread.join()
    if isinstance(started := outcome[0], Exception):
        raise started
    return started


def _spawn(argv: list[str], cwd: str, env: dict[str, str]) -> tuple[int, int]:
    """Starts `argv` in a process group of its own, with no input. Returns its id and the pipe with its output."""
    os.chdir(cwd)  # posix_spawn cannot, and nothing else runs in this process meanwhile
    reading, writing = os.pipe()
    try:
        os.set_blocking(reading, False)
        try:
            fcntl.fcntl(reading, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        except (OSError, AttributeError):
            pass
        files = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, writing, 1),
            (os.POSIX_SPAWN_DUP2, writing, 2),
        ]
        env = {**env, "PWD": cwd}
        return os.posix_spawn(argv[0], argv, env, file_actions=files, setpgroup=0, setsigdef=_DEFAULT_SIGNALS), reading
    except BaseException:
        os.close(reading)
        raise
    finally:
        os.close(writing)
