"""The parts of the Debug Adapter Protocol that are used, as the shapes that an adapter's messages must have."""

from __future__ import annotations

from msgspec import Struct

HELLO = {
    "clientID": "rienda",
    "pathFormat": "path",
    "linesStartAt1": True,
    "columnsStartAt1": True,
    "supportsVariableType": True,
    "supportsRunInTerminalRequest": False,
}


class _Shape(Struct, frozen=True, rename="camel"):
    pass


class Filter(_Shape, frozen=True):
    filter: str
    default: bool = False


class Abilities(_Shape, frozen=True):
    supports_configuration_done_request: bool = False
    exception_breakpoint_filters: tuple[Filter, ...] = ()


class Stop(_Shape, frozen=True):
    reason: str
    thread_id: int = 0
    text: str | None = None
    description: str | None = None


class Exit(_Shape, frozen=True):
    exit_code: int


class Printing(_Shape, frozen=True):
    output: str
    category: str | None = None


class Verdict(_Shape, frozen=True):
    verified: bool
    line: int | None = None
    message: str | None = None


class Verdicts(_Shape, frozen=True):
    breakpoints: list[Verdict]


class Thread(_Shape, frozen=True):
    id: int


class Threads(_Shape, frozen=True):
    threads: list[Thread]


class File(_Shape, frozen=True):
    path: str | None = None


class Frame(_Shape, frozen=True):
    id: int
    name: str
    line: int
    source: File | None = None


class Stack(_Shape, frozen=True):
    stack_frames: list[Frame]


class Scope(_Shape, frozen=True):
    name: str
    variables_reference: int


class Scopes(_Shape, frozen=True):
    scopes: list[Scope]


class Variable(_Shape, frozen=True):
    name: str
    value: str
    type: str | None = None
    variables_reference: int = 0


class Variables(_Shape, frozen=True):
    variables: list[Variable]


class Evaluated(_Shape, frozen=True):
    result: str
    variables_reference: int = 0
