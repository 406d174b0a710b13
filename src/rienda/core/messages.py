"""The entries that the model sees."""

from typing import Any, Literal

from rienda.core.events import Entry, Value
from rienda.core.history import Written
from rienda.core.usage import Usage


class Image(Value):
    """An image by reference: its bytes are stored beside the journal, under their SHA-256."""

    digest: str
    media_type: str


class Text(Value, tag="text"):
    text: str


class Reasoning(Value, tag="reasoning"):
    """`opaque` is whatever the provider needs back. Only the model that wrote it ever gets it."""

    text: str
    opaque: dict[str, Any]


class Call(Value, tag="call"):
    """A tool call. `arguments` is the JSON text that the model wrote, which may be broken."""

    id: str
    name: str
    arguments: str


Part = Text | Reasoning | Call
Stop = Literal["done", "truncated", "refused", "interrupted"]
I_RAN = "I ran:\n$ "  # begins a message whose source is "shell"; the command follows, and then its output


class UserMessage(Entry, kw_only=True, tag="user"):
    """`source` tells the person's words from their commands and the harness's notes. `files`: context files in it."""

    text: str
    images: tuple[Image, ...] = ()
    source: Literal["person", "shell", "harness"] = "person"
    files: tuple[str, ...] = ()


class AssistantMessage(Entry, kw_only=True, tag="assistant"):
    parts: tuple[Part, ...]
    model: str
    stop: Stop
    usage: Usage
    estimated: bool = False  # the provider reported no usage, so it was worked out from sizes

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]


PERSON = "person"  # what `within` holds if an extension made the call because a person chose it


class ToolResult(Entry, kw_only=True, tag="tool_result"):
    """With `within`, it answers a call that code made, and the model never sees it."""

    call_id: str
    name: str
    text: str
    error: bool = False
    images: tuple[Image, ...] = ()
    seen: tuple[tuple[str, str], ...] = ()  # (path, signature) of the file content that the model now knows
    written: tuple[Written, ...] = ()
    within: str = ""  # the id of the call that made this one, or "extension", or PERSON


Message = UserMessage | AssistantMessage | ToolResult


class ToolSpec(Value):
    """A tool as it is declared to the model."""

    name: str
    description: str
    parameters: dict[str, Any]


class Prefix(Entry, kw_only=True, tag="prefix"):
    """What every request starts with. A second one in a branch is a reset, and says why."""

    system: str
    tools: tuple[ToolSpec, ...]
    files: tuple[str, ...] = ()
    reason: str = ""
