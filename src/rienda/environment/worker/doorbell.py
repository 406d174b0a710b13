"""Tells the host when a command reaches for something outside, and holds that system call until the host answers.

In a network namespace this grants nothing: a call that slips past meets a closed port or a missing file. So it does not
matter that a command can change an address after it has been read here.
"""

from __future__ import annotations

import _socket
import fcntl
import json
import os
import struct

from .confine import borrow_descriptor
from .ports import listening

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .frames import Header

_RECEIVE, _RESPOND, _GO_ON = 0xC0502100, 0xC0182101, 1
_CALL, _RESPONSE = struct.Struct("=QII16x6Q"), struct.Struct("=QqiI")
_LOOPBACK = {
    "127.0.0.1": "127.0.0.1",
    "0.0.0.0": "127.0.0.1",
    "::ffff:127.0.0.1": "127.0.0.1",
    "::1": "::1",
    "::": "::1",
}
# The C library and desktop toolkits try these unbidden, and do well without them.
_CHATTER = ("/nscd/", "/run/systemd/", "/dbus/", "/sss/pipes/", "/avahi-daemon/", "/.X11-unix/", "/dev/log")


class Doorbell:
    """`hatch` leads to the host. `calls` yields the held system calls, or is None if this kernel cannot hold any."""

    def __init__(self, hatch: int, calls: int | None, namespaced: bool) -> None:
        os.set_inheritable(hatch, False)
        self._hatch, self._calls, self._namespaced = _socket.socket(fileno=hatch), calls, namespaced
        self.handlers = {hatch: self._hear_host} | ({} if calls is None else {calls: self._hear_command})

    def _hear_host(self) -> None:
        if not (data := self._hatch.recv(4096)):
            raise ConnectionResetError
        message = json.loads(data)
        if "call" in message:
            self._release(message["call"], message["errno"])
            return
        try:
            self._tell({"type": "made"}, _socket.socket(message["family"]))
        except OSError:
            self._tell({"type": "made"})

    def _hear_command(self) -> None:
        assert self._calls is not None
        try:
            fcntl.ioctl(self._calls, _RECEIVE, held := bytearray(_CALL.size))
        except OSError:
            return  # its process has gone
        call, thread, _, fd, address, length, *_ = _CALL.unpack(held)
        if not self._namespaced:
            self._tell({"type": "knock", "call": call})
            return
        try:
            if place := _outside(_read_memory(thread, address, min(length & 0xFFFF, 128))):
                own = _socket.socket(fileno=borrow_descriptor(_process_of(thread), fd & 0xFFFFFFFF))
                if own.type == _socket.SOCK_STREAM:
                    self._tell({"type": "knock", "call": call, **place}, own)
                    return
                own.close()
        except (OSError, ValueError, OverflowError, struct.error):
            pass  # the kernel has its own answer to a bad call
        self._release(call, None)

    def _tell(self, message: Header, attached: _socket.socket | None = None) -> None:
        rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", attached.fileno()))] if attached else []
        self._hatch.sendmsg([json.dumps(message).encode()], rights)
        if attached:
            attached.close()

    def _release(self, call: int, error: int | None) -> None:
        """With None the kernel carries the call out. Otherwise that is its result, and 0 is success."""
        assert self._calls is not None
        try:
            fcntl.ioctl(self._calls, _RESPOND, _RESPONSE.pack(call, 0, -(error or 0), _GO_ON * (error is None)))
        except OSError:
            pass  # its process has gone


def _outside(address: bytes) -> Header | None:
    """The local port or Unix socket that `address` names, unless the sandbox has its own there."""
    (family,) = struct.unpack_from("H", address)
    if family == _socket.AF_UNIX:
        path = address[2:].partition(b"\0")[0].decode()
        own = os.path.exists(path) and os.access(os.path.dirname(path), os.W_OK)
        return {"host": path} if path.startswith("/") and not own and not any(c in path for c in _CHATTER) else None
    if family not in (_socket.AF_INET, _socket.AF_INET6):
        return None
    host = _LOOPBACK.get(_socket.inet_ntop(family, address[4:8] if family == _socket.AF_INET else address[8:24]))
    port = int.from_bytes(address[2:4], "big")
    return {"host": host, "port": port} if host and port and port not in listening() else None


def _read_memory(thread: int, address: int, length: int) -> bytes:
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(memory, length, address)
    finally:
        os.close(memory)


def _process_of(thread: int) -> int:
    with open(f"/proc/{thread}/status", "rb") as status:
        return int(status.read().partition(b"\nTgid:")[2].partition(b"\n")[0])
