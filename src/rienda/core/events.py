"""What a session tells its views: entries, which the journal keeps, and deltas, which it does not."""

from collections.abc import Callable
from typing import dataclass_transform

import msgspec


@dataclass_transform(frozen_default=True)
class Value(msgspec.Struct, frozen=True):
    """An immutable, hashable record."""


class Event(Value, kw_only=True, tag_field="type", omit_defaults=True):
    @property
    def type(self) -> str:
        """The name that the event has in the journal and in JSON mode."""
        return str(self.__struct_config__.tag)


Listener = Callable[[Event], object]


class Entry(Event, kw_only=True):
    """An event that is recorded. The journal fills in these four fields."""

    seq: int = 0
    id: str = ""
    parent: str | None = None
    time: float = 0.0


class TextDelta(Event, kw_only=True, tag="text_delta"):
    text: str


class ReasoningDelta(Event, kw_only=True, tag="reasoning_delta"):
    text: str


class OutputDelta(Event, kw_only=True, tag="output_delta"):
    """The latest lines of a command that is still running. Lines in between may be left out."""

    call_id: str
    text: str


class StatusText(Event, kw_only=True, tag="status"):
    """An extension's few words for the footer. They replace its earlier ones."""

    extension: str
    text: str


CHECKING = "Checking: "  # begins the notice of a check that has started; its command follows


class Notice(Event, kw_only=True, tag="notice"):
    """Something that the person should know. The model does not see it."""

    text: str
    diff: bool = False  # the text is a unified diff, which a view may colour
