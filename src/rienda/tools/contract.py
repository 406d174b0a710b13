"""What a tool is. It describes its effects and returns whole data; the engine decides, times and bounds."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, get_args

import msgspec

from rienda.core.boundary import Boundary
from rienda.core.effects import Connect, Effect, Target
from rienda.core.errors import UsageError, did_you_mean
from rienda.core.events import Value
from rienda.core.globs import display
from rienda.core.messages import ToolSpec
from rienda.environment.worker.paths import resolve
from rienda.policy.limits import Limits
from rienda.tools.schemas import json_schema

if TYPE_CHECKING:
    from rienda.environment.link import Sink, Worker
    from rienda.environment.sandbox import Sandbox

Args = TypeVar("Args")
T = TypeVar("T")

# The lethal trifecta: an agent that joins all three can be talked into giving its data away.
Label = Literal["private_data", "untrusted_content", "way_out"]
TRIFECTA: tuple[Label, ...] = get_args(Label)
LONGEST_PATH = 4096
READS_FILES: tuple[Label, ...] = ("private_data", "untrusted_content")


class ToolError(Exception):
    """Raise it in a tool to give the model an error result with just this message."""


class Arguments(Value, forbid_unknown_fields=True):
    """The base of a tool's arguments. Their fields are its schema."""


class Excerpt(Value):
    """Says that a text is a file's lines from `line` on, so that a cut can tell the model where to resume."""

    path: str
    line: int
    byte: int
    lines: int | None  # in the whole file, if they were counted
    more: bool  # whether the file goes on after the text
    note: str = ""  # follows the text, however it is cut
    cut: bool = False  # whether the lines that were asked for are more than the caller has room for


class Picture(Value):
    data: bytes
    media_type: str


class Replaced(Value):
    path: str
    before: bytes | None
    after: bytes


class Output(Value):
    """`text` follows whatever the call's commands printed."""

    text: str = ""
    error: bool = False
    excerpt: Excerpt | None = None
    pictures: tuple[Picture, ...] = ()
    seen: tuple[tuple[str, str], ...] = ()
    replaced: tuple[Replaced, ...] = ()
    survivors: int = 0  # the process group that a command left running


class Place(Value):
    """Where a session works. An agent without a workspace has no sandbox."""

    cwd: str
    own_sandbox: Sandbox | None

    @property
    def sandbox(self) -> Sandbox:
        if self.own_sandbox is None:
            raise ToolError("This agent has no workspace.")
        return self.own_sandbox

    def target(self, path: str, *, start: str | None = None, follow: bool = True) -> Target:
        """Resolves a path as the shell would, from `start`. Nothing in it is special but a leading `~/`."""
        if "\0" in path:
            raise ToolError("A path cannot hold a NUL character.")
        if len(path) > LONGEST_PATH:
            raise ToolError(f"A path cannot be longer than {LONGEST_PATH:,} characters.")
        if path == "~" or path.startswith("~/"):
            path = self.sandbox.boundary.home + path[1:]
        joined = os.path.join(start or self.cwd, path)
        name = os.path.basename(joined.rstrip("/"))
        through_link = follow or name in ("", ".", "..") or joined.endswith("/")
        return Target(os.path.normpath(joined), *self.resolve(joined, through_link))

    def resolve(self, path: str, through_link: bool) -> tuple[str, str]:
        """Where `path` leads, and the nearest part of that which exists."""
        return resolve(path, through_link)

    async def describe(self, effects: Callable[[Place], T]) -> T:
        """Calls `effects`, which may resolve paths. On another machine that takes a round trip."""
        return effects(self)

    async def lacks(self, folder: str) -> bool:
        return not os.path.isdir(folder)

    def show(self, path: str) -> str:
        return display(path, self.cwd)

    def verdict_on(self, connection: Connect) -> str:
        """Whether the gate would "allow" it, "ask" or "deny" it. Nobody is asked, and nothing is recorded."""
        return self.sandbox.supervisor.foresee(connection)


class CallContext(Value):
    """What one call runs with. `effects` are those that the gate passed, and `boundary` is what it may touch."""

    effects: Sequence[Effect]
    limits: Limits
    room: int  # bytes of output that the caller can use. Fetching much more is wasted
    output: Sink  # for what commands print, so that it survives a timeout or an abort
    seen: Mapping[str, str]
    run_started: float
    place: Place
    widened: Boundary | None = None  # if the call was granted more than the session's boundary

    @property
    def boundary(self) -> Boundary:
        return self.widened or self.place.sandbox.boundary

    def files(self) -> AbstractAsyncContextManager[Worker]:
        return self.place.sandbox.worker(self.boundary)


class Tool(ABC, Generic[Args]):
    name: str
    description: str
    arguments: type[Args]
    needs_workspace = True
    read_only = False  # whatever its arguments
    forwards = False  # it only calls other tools, so it is judged by those calls, and takes its turn as one that writes
    labels: tuple[Label, ...] = TRIFECTA  # what it brings to an agent; the worst, unless it says otherwise
    aliases: Mapping[str, str] = {}  # argument names that other harnesses have taught models; never declared

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, json_schema(self.arguments))

    def parse(self, given: dict[str, Any]) -> Args:
        """Raises msgspec.ValidationError. A null stands for an argument that is left out."""
        return msgspec.convert(rename(given, self.aliases), self.arguments, strict=False)

    def subject(self, args: Args) -> str:
        """What a view shows beside the tool's name."""
        return str(getattr(args, "path", ""))

    def change(self, args: Args, current: str | None) -> tuple[str, str] | None:
        """For a person who is asked: a file's text before and after the call. `current` is None if it is unknown."""
        return None

    def seconds(self, args: Args) -> float | None:
        """The time that the call asks for, if less than the limit."""
        return None

    @abstractmethod
    def effects(self, args: Args, place: Place) -> Sequence[Effect]:
        """At least one."""

    @abstractmethod
    async def run(self, args: Args, call: CallContext) -> Output: ...


def labelled(given: Iterable[Label]) -> tuple[Label, ...]:
    """In their usual order. A misspelt label would make a tool look safer than it is, so it raises UsageError."""
    names = {given} if isinstance(given, str) else set(given)
    for name in names.difference(TRIFECTA):
        raise UsageError(f"{name!r} is no label; {did_you_mean(name, TRIFECTA)}")
    return tuple(label for label in TRIFECTA if label in names)


def rename(given: dict[str, Any], aliases: Mapping[str, str]) -> dict[str, Any]:
    return {aliases.get(name, name): value for name, value in given.items() if value is not None}
