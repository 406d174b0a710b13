"""Where other code may attach to a run, and what it may do there."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal, get_args

import msgspec

from rienda.core.events import Value
from rienda.core.messages import AssistantMessage
from rienda.engine.clocks import Clocks
from rienda.engine.session import Session
from rienda.tools.contract import Output

if TYPE_CHECKING:
    from rienda.engine.until import Until

Hook = Literal[
    "ready", "run_start", "request", "remind", "stream", "tool_call", "tool_result", "finish", "until", "event", "close"
]
Handler = Callable[..., Any]

_HANDLER_SECONDS = 30


class ToolCall(Value):
    """A call whose arguments are valid. A `tool_call` handler may return one with other arguments."""

    id: str
    name: str
    arguments: dict[str, Any]


class Block(Value):
    """Returned by a `tool_call` handler to stop the call. The model is told `reason`."""

    reason: str


class Hooks:
    """Handlers run in the order in which they were added. A guard that crashes blocks its call; any other is named."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.handlers: dict[Hook, list[Handler]] = {hook: [] for hook in get_args(Hook)}
        self.clocks = Clocks()
        self.running = False  # whether a run is under way
        self._background: list[asyncio.Task[object]] | None = None

    def ready(self) -> None:
        """The first time, starts the `ready` handlers. Nothing waits for them, and they have no time limit."""
        if self._background is None:
            handlers = self.handlers["ready"]
            self._background = [asyncio.create_task(self._contained("ready", h, seconds=None)) for h in handlers]

    async def close(self) -> None:
        """A second call does nothing."""
        for task in self._background or ():
            task.cancel()
        await asyncio.gather(*self._background or (), return_exceptions=True)
        while self.handlers["close"]:
            await self._contained("close", self.handlers["close"].pop())
        self._session.listeners[:] = [one for one in self._session.listeners if one not in self.handlers["event"]]

    async def notes(self, hook: Literal["run_start", "request"], *arguments: object) -> list[str]:
        """What the handlers want the model to be told."""
        answers = [await self._contained(hook, handler, *arguments) for handler in self.handlers[hook]]
        return [answer for answer in answers if isinstance(answer, str) and answer]

    async def tool_call(self, call: ToolCall) -> ToolCall | Block:
        for handler in self.handlers["tool_call"]:
            try:
                answer = await self._invoke(handler, (call,), _HANDLER_SECONDS)
            except (Exception, SystemExit) as error:
                self.report("tool_call", handler, error)
                return Block(f"a guard failed ({error!r})")
            if isinstance(answer, Block):
                return answer
            if isinstance(answer, ToolCall):
                call = msgspec.structs.replace(call, arguments=answer.arguments)
            elif answer is not None:
                return Block(f"a guard gave an answer that means nothing here ({answer!r})")
        return call

    async def tool_result(self, call: ToolCall, output: Output) -> Output:
        for handler in self.handlers["tool_result"]:
            answer = await self._contained("tool_result", handler, call, output)
            if isinstance(answer, str):
                output = msgspec.structs.replace(output, text=answer)
        return output

    async def finish(self, reply: AssistantMessage) -> str | None:
        """The first objection to ending the run."""
        for handler in self.handlers["finish"]:
            if isinstance(answer := await self._contained("finish", handler, reply), str) and answer:
                return answer
        return None

    def reminders(self) -> Iterator[str]:
        for handler in self.handlers["remind"]:
            try:
                answer = handler()
            except Exception as error:
                self.report("remind", handler, error)
            else:
                yield from [answer] if isinstance(answer, str) and answer else ()

    @contextlib.contextmanager
    def pursuing(self, until: Until | None) -> Iterator[None]:
        self.handlers["until"].append(handler := lambda: until)
        try:
            yield
        finally:
            self.handlers["until"].remove(handler)

    def until(self) -> Until | None:
        """What the run has to reach: the answer of the latest handler that has one. A failure here is the run's."""
        return next(filter(None, (handler() for handler in reversed(self.handlers["until"]))), None)

    async def _contained(
        self, hook: Hook, handler: Handler, *arguments: object, seconds: float | None = _HANDLER_SECONDS
    ) -> object:
        try:
            return await self._invoke(handler, arguments, seconds)
        except (Exception, SystemExit) as error:
            self.report(hook, handler, error)
            return None

    async def _invoke(self, handler: Handler, arguments: tuple[object, ...], seconds: float | None) -> object:
        if not inspect.isawaitable(answer := handler(*arguments)):
            return answer
        async with self.clocks.limit(seconds) if seconds else contextlib.nullcontext():
            return await answer

    def report(self, hook: Hook, handler: Handler, error: BaseException) -> None:
        name, file = getattr(handler, "__qualname__", handler), getattr(handler, "__globals__", {}).get("__file__")
        self._session.notify(f"The {hook} handler {name} failed: {error!r}" + (f" (in {file})" if file else ""))
