"""A scripted model, for testing harnesses, tools and extensions offline.

model = ScriptedModel(call("read", path="cart.py"), "The coupon is applied twice.")
async with Agent(model, workspace=folder) as agent:
    await agent.run("What is wrong?")
assert "def total" in model.requests[-1].results[0].text
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec.structs import replace

from rienda.core.events import Value
from rienda.core.messages import Call, Message, Part, Text, ToolResult
from rienda.core.text import to_json
from rienda.core.usage import Usage
from rienda.models.contract import Draft, ModelError, Request
from rienda.models.prices import FREE, Price, Tariff

__all__ = ["ModelError", "Price", "Reply", "ScriptedModel", "Seen", "Usage", "call"]


class Seen(Value):
    """A request as the model got it."""

    system: str
    tools: list[str]
    messages: list[Message]

    @property
    def results(self) -> list[ToolResult]:
        return [message for message in self.messages if isinstance(message, ToolResult)]


class Reply(Value):
    """A reply in full. Without `usage`, the engine estimates it. With `piece`, it streams that many characters
    at a time."""

    text: str = ""
    calls: Sequence[Call] = ()
    usage: Usage | None = None
    truncated: bool = False
    piece: int | None = None


Step = str | Call | Sequence[Call] | Reply | ModelError


def call(name: str, /, **arguments: Any) -> Call:
    return Call("", name, to_json(arguments).decode())


class ScriptedModel:
    """Plays one step for each request: text, a call, a list of calls, a Reply, or a ModelError to fail with.

    A step may also be a function, plain or async, from what was Seen to one of those. When the script has run out,
    the run ends with an error.
    """

    name = "scripted"
    context: int | None = None

    def __init__(self, *steps: Step | Callable[[Seen], Step | Awaitable[Step]], price: Price | None = None) -> None:
        self.steps = list(steps)
        self.requests: list[Seen] = []
        self.tariff: Tariff | None = Tariff.flat(price) if price else FREE

    async def respond(self, request: Request, draft: Draft) -> None:
        seen = Seen(request.prefix.system, [t.name for t in request.prefix.tools], list(request.messages))
        self.requests.append(seen)
        draft.on_sent()
        await asyncio.sleep(0)
        if not self.steps:
            raise ModelError(f"the script has run out at request {len(self.requests)}")
        step = self.steps.pop(0)
        chosen = step(seen) if callable(step) else step
        reply = _as_reply(await chosen if inspect.isawaitable(chosen) else chosen)
        parts: list[Part] = [Text(reply.text)] if reply.text else []
        for piece in _pieces(reply.text, reply.piece):
            draft.received += len(piece)
            draft.on_text(piece)
        for index, made in enumerate(reply.calls):
            for piece in _pieces(made.arguments, reply.piece):
                draft.received += len(piece)
                draft.on_arguments(index, made.name, piece)
        draft.parts = (*parts, *reply.calls)
        draft.usage = reply.usage and replace(reply.usage, cost=None)
        draft.stop = "truncated" if reply.truncated else "done"

    async def close(self) -> None:
        pass


def _pieces(text: str, size: int | None) -> list[str]:
    size = size or len(text) or 1
    return [text[at : at + size] for at in range(0, len(text), size)]


def _as_reply(step: Step) -> Reply:
    if isinstance(step, ModelError):
        raise step
    if isinstance(step, Reply | str):
        return step if isinstance(step, Reply) else Reply(step)
    return Reply(calls=[step] if isinstance(step, Call) else step)
