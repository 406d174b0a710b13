"""The worker's loop: requests on standard input, replies on standard output, until the host goes away."""

from __future__ import annotations

import errno
import os
import select
import signal
import sys
import time

from . import files
from .commands import Command
from .frames import Unpacker, pack
from .processes import end_descendants, signal_groups

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .frames import Header

_STOPPING_POLL_SECONDS = 0.02


def _send(header: Header, payload: bytes = b"") -> None:
    data = memoryview(pack(header, payload))
    while data:
        data = data[os.write(1, data) :]


class Server:
    def __init__(self) -> None:
        self._env: dict[str, str] = {}
        self._seal: int | None = None
        self._commands: list[Command] = []
        self._handlers: dict[int, Callable[[], None]] = {}
        self._poll = select.poll()
        self._poll.register(0, select.POLLIN)
        self._wakeups, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        self._poll.register(self._wakeups, select.POLLIN)

    def run(self) -> None:
        unpacker = Unpacker()
        while True:
            for fd, _ in self._poll.poll(self._patience()):
                if fd == self._wakeups:
                    os.read(fd, 4096)
                    self._reap()
                elif fd in self._handlers:
                    self._handlers[fd]()
                elif fd:
                    self._read_output(fd)
                elif data := os.read(0, 1 << 18):
                    for request, payload in unpacker.feed(data):
                        self._answer(request, payload)
                else:
                    return
            for command in self._commands:
                command.settle(self._commands)
            for command in [c for c in self._commands if not c.output_open and c.output >= 0]:
                self._poll.unregister(command.output)
                os.close(command.output)
                command.output = -1
            self._commands = [c for c in self._commands if c.output_open or not c.answered]

    def _patience(self) -> float | None:
        deadlines = [command.deadline for command in self._commands if command.deadline]
        return 1000 * max(0.001, min(_STOPPING_POLL_SECONDS, min(deadlines) - time.monotonic())) if deadlines else None

    def _read_output(self, fd: int) -> None:
        next(command for command in self._commands if command.output == fd).read()

    def _reap(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            for command in self._commands:
                if command.pid == pid and command.code is None:
                    command.exited(status)

    def _answer(self, request: Header, payload: bytes) -> None:
        try:
            if (reply := self._perform(request, payload)) is None:
                return
        except OSError as error:
            reply = {"errno": error.errno or errno.EIO, "error": error.strerror or str(error)}, b""
        except (ValueError, OverflowError) as error:
            reply = {"errno": errno.EINVAL, "error": str(error)}, b""
        _send({"id": request["id"], **reply[0]}, reply[1])

    def _perform(self, request: Header, payload: bytes) -> tuple[Header, bytes] | None:
        op = request["op"]
        if op == "read":
            return files.read(request["path"], request["line"], request["count"], request["most"])
        if op == "write":
            return files.write(request["path"], request["expect"], payload), b""
        if op == "list":
            return files.list_folder(request["path"]), b""
        if op == "signal":
            return {"alive": bool(signal_groups({request["group"]}, request["number"]))}, b""
        if op == "confine":
            self._env = request["env"]
            return self._confine(request), b""
        if op == "run":
            seal = self._seal if request.get("sealed") else None
            self._commands.append(command := Command(request, self._env, _send, seal))
            self._poll.register(command.output, select.POLLIN)
        elif op == "stop":
            for command in self._commands:
                if command.id == request["id"] and not command.answered:
                    command.stop({other.pid for other in self._commands if other is not command})
        return None

    def _confine(self, request: Header) -> Header:
        tier, rules = request["tier"], [(path, use) for path, use in request["rules"] if use != "sealed"]
        if sys.platform != "linux":
            if tier in ("bubblewrap", "landlock"):
                raise OSError(errno.ENOSYS, "it needs Linux")
            return {"abi": 0}
        from . import confine

        confine.adopt_orphans()
        if tier not in ("bubblewrap", "landlock"):
            return {"abi": confine.landlock_abi()}
        from .doorbell import Doorbell

        held = (
            confine.inside_namespaces(rules, request["hold"]) if tier == "bubblewrap" else confine.with_landlock(rules)
        )
        self._handlers = Doorbell(request["hatch"], held, namespaced=tier == "bubblewrap").handlers
        for fd in self._handlers:
            self._poll.register(fd, select.POLLIN)
        self._seal = confine.make_seal([path for path, use in request["rules"] if use == "sealed"])
        return {"abi": confine.landlock_abi(), "doorbell": held is not None, "seals": self._seal is not None}

    def close(self) -> None:
        end_descendants({command.pid for command in self._commands if command.code is None})


def main() -> None:
    server = Server()
    try:
        server.run()
    except ConnectionError:
        pass  # the host has gone
    finally:
        if os.getpid() != 1:  # when a namespace's first process ends, the kernel ends the rest
            server.close()
    os._exit(0)
