"""What the engine asks of a model. It knows no vendor and no wire."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.core.messages import Image, Message, Part, Prefix, Stop
from rienda.core.usage import Usage
from rienda.models.prices import Tariff

Failure = Literal["transient", "unreachable", "overflow", "rejected", "quota", "fatal"]


class ModelError(RiendaError):
    """`transient` and `unreachable` failures are worth a retry; `rejected` is a fault in the request's content."""

    def __init__(self, message: str, kind: Failure = "fatal", retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


class Request(Value):
    """`messages` only ever grows while `memo` lasts, so a wire keeps its encoding of them there."""

    prefix: Prefix
    messages: Sequence[Message]
    memo: dict[object, Any]
    session: str
    load_image: Callable[[Image], bytes | None]
    idle_seconds: float
    max_output: int | None = None


class Draft(Struct):
    """A reply as it arrives. The engine keeps hold of it, to account for one that is cut short."""

    on_sent: Callable[[], None]
    on_text: Callable[[str], None]
    on_reasoning: Callable[[str], None]
    on_notice: Callable[[str], None] = lambda text: None  # for the person
    on_arguments: Callable[[int, str, str], None] = lambda index, tool, text: None  # as they stream, where they do
    parts: tuple[Part, ...] = ()
    stop: Stop = "interrupted"
    usage: Usage | None = None
    received: int = 0  # characters of text, reasoning and arguments


class Model(Protocol):
    name: str
    tariff: Tariff | None
    context: int | None

    async def respond(self, request: Request, draft: Draft) -> None:
        """Completes `draft` or raises ModelError. Cancelling it ends the request at once."""

    async def close(self) -> None: ...
