"""The hosts, ports and unix sockets that a `network(…)` rule names."""

from __future__ import annotations

import re

from rienda.core.effects import LOOPBACK, Connect
from rienda.core.events import Value

_WEB_PORTS = (80, 443)
_ENDPOINT = re.compile(r"(\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*\.?|\[[\da-fA-F:.]+\])(?::(\*|\d{1,5}))?", re.ASCII)
_ADDRESS = re.compile(r"[\d.]+|.*:.*")


class Endpoint(Value):
    """`host` is a folded host, `*.` before one, `*`, or a socket's path. No `ports` means any."""

    host: str
    ports: tuple[int, ...]

    @classmethod
    def parse(cls, text: str) -> Endpoint:
        if text.startswith("/") and "*" not in text:
            return cls(text, ())
        found = _ENDPOINT.fullmatch(text)
        if not found or (found[2] not in (None, "*") and not 0 < int(found[2]) < 1 << 16):
            raise ValueError(f"{text!r} is not HOST, HOST:PORT, *.HOST, [IPv6]:PORT or the path of a socket")
        host, port = found.groups()
        return cls(_folded(host), _WEB_PORTS if port is None else () if port == "*" else (int(port),))

    @property
    def is_local(self) -> bool:
        return self.host == "localhost" or self.host.startswith("/")

    def covers(self, connection: Connect) -> bool:
        """A wildcard stands for names only: an address, this machine and a socket must be spelled out."""
        host = _folded(connection.host)
        if self.ports and connection.port not in self.ports:
            return False
        if not self.host.startswith("*"):
            return host == self.host
        named = host != "localhost" and not host.startswith("/") and not _ADDRESS.fullmatch(host)
        return named and host.endswith(self.host[1:])

    def catches(self, connection: Connect) -> bool:
        """For `deny` and `ask`, `*` is everything."""
        return (self.host == "*" and (not self.ports or connection.port in self.ports)) or self.covers(connection)


def spelled(connection: Connect) -> str:
    """As a person writes it, with the port."""
    host = _folded(connection.host)
    if host.startswith("/"):
        return host
    return f"[{host}]:{connection.port}" if ":" in host else f"{host}:{connection.port}"


def rule_for_connection(connection: Connect) -> str:
    """Empty if no rule can say it and nothing more."""
    text = spelled(connection)
    host_and_port = connection.port and "*" not in text and _ENDPOINT.fullmatch(text)
    if not (host_and_port or re.fullmatch(r"/[^*,()]*\w", text)):
        return ""
    web = connection.port in _WEB_PORTS and not text.startswith("localhost:")
    return f"network({text.rpartition(':')[0] if web else text})"


def _folded(host: str) -> str:
    if host.startswith("/"):
        return host
    host = host.strip("[]").lower().removesuffix(".")
    return "localhost" if host in LOOPBACK else host
