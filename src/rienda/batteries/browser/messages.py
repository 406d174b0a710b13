"""What the host and the driver say to each other, as lines of JSON."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

HOST = r"^[a-z0-9_.:-]{1,253}\Z"

Action = Literal[
    "open", "snapshot", "click", "type", "select", "press", "upload", "back", "wait", "console", "screenshot", "close"
]


class Launch(Struct, tag=True):
    """The host's first line. `proxied` says that $https_proxy is the sandbox's own; `confined`, that there is one."""

    program: str
    proxied: bool
    confined: bool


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
    """Whether a connection may be made. Unless it `may_ask` the person, the rules alone decide, off the record."""

    number: int
    host: Annotated[str, Meta(pattern=HOST)]
    port: Annotated[int, Meta(ge=1, le=65535)]
    may_ask: bool


class Ruling(Struct, tag=True):
    number: int
    allowed: bool
    refusal: str = ""  # for the model, if the gate was asked
