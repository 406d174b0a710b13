"""The `data` of a response, for each command that has any."""

from typing import Literal

from rienda.core.entries import ApprovalRequest, Question
from rienda.core.events import Entry, Value
from rienda.core.messages import Message
from rienda.harness.history import Point
from rienda.harness.state import State

Disposition = Literal["started", "queued", "handled"]


class Taken(Value):
    """A slash command is "handled"."""

    disposition: Disposition


class Unsent(Value):
    """The messages that were queued."""

    unsent: list[str]


class SessionState(State, kw_only=True):
    """It is `busy` during a run, and during a command that takes time."""

    name: str
    busy: bool
    waiting: list[ApprovalRequest | Question]


class Entries(Value):
    entries: list[Entry]


class Messages(Value):
    messages: list[Message]


class Tree(Value):
    points: list[Point]


class SlashCommand(Value):
    name: str
    description: str


class SlashCommands(Value):
    commands: list[SlashCommand]


class Diff(Value):
    diff: str


class Forked(Value):
    """`text` is that of the message before which the new session ends."""

    session: str
    text: str | None


class Rewound(Value):
    """`text` is that of the prompt that was taken back."""

    text: str | None
    written: list[str]
    left: list[str]
    unrestorable: list[str]


class ChosenModel(Value):
    model: str


class ChosenMode(Value):
    mode: str
