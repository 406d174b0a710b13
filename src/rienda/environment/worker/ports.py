"""Which ports have a server, as the kernel lists them. Binding or connecting to find out would disturb that server."""

from __future__ import annotations

import _socket
import os
import struct

_SOCK_DIAG, _BY_FAMILY, _DUMP, _LISTENING = 4, 20, 0x301, 1 << 10
_HEADER = struct.Struct("=IHH8x")
# Every address, or the loopback's, as IPv6 and IPv4 pad them.
_LOCAL = (bytes(16), bytes(15) + b"\1", b"\x7f\0\0\1" + bytes(12), bytes(10) + b"\xff\xff\x7f\0\0\1")


def listening() -> set[int]:
    """The TCP ports that `localhost` answers on, in this process's network. /proc/net/tcp takes milliseconds to say."""
    return {port for family in (_socket.AF_INET, _socket.AF_INET6) for port in _listed(family)}


def _listed(family: int) -> list[int]:
    request, ports = struct.pack("=BBxxI48x", family, _socket.IPPROTO_TCP, _LISTENING), list[int]()
    kernel = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_DGRAM, _SOCK_DIAG)
    try:
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP) + request)
        data = b""
        while True:
            data = data or kernel.recv(1 << 15)
            size, kind, _ = _HEADER.unpack_from(data)
            message, data = data[_HEADER.size : size], data[size:]
            if kind != _BY_FAMILY:  # the end, or an error
                if code := -struct.unpack_from("i", message)[0]:
                    raise OSError(code, os.strerror(code))
                return ports
            if message[8:24] in _LOCAL:
                ports.append(int.from_bytes(message[4:6], "big"))
    finally:
        kernel.close()
