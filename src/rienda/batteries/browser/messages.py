"""What the host and the driver say to each other, as lines of JSON."""

from typing import Literal

from msgspec import Struct

Action = Literal[
    "open", "snapshot", "click", "type", "select", "press", "upload", "back", "wait", "console", "screenshot", "close"
]


class Launch(Struct, tag=True):
    """The host's first line. `proxied` says that $https_proxy is the sandbox's own."""

    program: str
    proxied: bool


class Step(Struct, tag=True):
    action: Action
    url: str = ""
    ref: str = ""
    text: str = ""
    path: str = ""
    hosts: tuple[str, ...] = ()
    accept: bool = False


class Report(Struct, tag=True):
    """The answer to a step. If it is `fatal`, the browser is of no more use."""

    text: str
    error: bool = False
    fatal: bool = False
    screenshot: bytes = b""


class Enquiry(Struct, tag=True):
    """Whether the rules allow a connection, so that nobody would be asked."""

    number: int
    host: str
    port: int


class Ruling(Struct, tag=True):
    number: int
    allowed: bool
