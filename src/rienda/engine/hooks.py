"""The extension contract: where other code may attach to a run, and what it may do there."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from typing import Any, Literal, get_args

import msgspec

from rienda.core.entries import Custom
from rienda.core.errors import UsageError, did_you_mean
from rienda.core.events import Value
from rienda.core.messages import AssistantMessage, UserMessage
from rienda.engine.inbox import Inbox
from rienda.engine.session import Session
from rienda.tools.contract import Output, Tool

Hook = Literal["run_start", "request", "tool_call", "tool_result", "finish", "event"]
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

    async def notes(self, hook: Literal["run_start", "request"], *arguments: object) -> list[str]:
        """What the handlers want the model to be told."""
        answers = [await self._contained(hook, handler, *arguments) for handler in self.handlers[hook]]
        return [answer for answer in answers if isinstance(answer, str) and answer]

    async def tool_call(self, call: ToolCall) -> ToolCall | Block:
        for handler in self.handlers["tool_call"]:
            try:
                answer = await _invoke(handler, call)
            except Exception as error:
                self._report("tool_call", handler, error)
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

    async def _contained(self, hook: Hook, handler: Handler, *arguments: object) -> object:
        try:
            return await _invoke(handler, *arguments)
        except Exception as error:
            self._report(hook, handler, error)
            return None

    def _report(self, hook: Hook, handler: Handler, error: Exception) -> None:
        self._session.notify(f"The {hook} handler {getattr(handler, '__qualname__', handler)} failed: {error!r}")


async def _invoke(handler: Handler, *arguments: object) -> object:
    answer = handler(*arguments)
    return await asyncio.wait_for(answer, _HANDLER_SECONDS) if inspect.isawaitable(answer) else answer


class ExtensionAPI:
    """What an extension's set-up function is given. docs/python.md describes each hook."""

    def __init__(self, session: Session, hooks: Hooks, inbox: Inbox, tools: list[Tool[Any]]) -> None:
        self._session, self._hooks, self._inbox, self._tools = session, hooks, inbox, tools

    def on(self, hook: Hook, handler: Handler) -> None:
        if hook not in self._hooks.handlers:
            raise UsageError(f"there is no hook named {hook!r}; {did_you_mean(hook, self._hooks.handlers)}")
        if hook == "event" and inspect.iscoroutinefunction(handler):
            raise UsageError("an event handler cannot be async: the run never waits for an observer")
        (self._session.listeners if hook == "event" else self._hooks.handlers[hook]).append(handler)

    def add_tool(self, tool: Tool[Any]) -> None:
        """Its calls pass the gate and the limits like any other's."""
        self._tools.append(tool)

    def record(self, name: str, data: Any) -> None:
        """Keeps JSON-like `data` in the journal, on the active branch."""
        self._session.record(Custom(name=name, data=data))

    def records(self, name: str) -> list[Any]:
        """What was recorded under `name` on the active branch. State folded from this survives resume and fork."""
        return [entry.data for entry in self._session.journal.branch(Custom) if entry.name == name]

    def steer(self, text: str) -> None:
        self._inbox.steer(UserMessage(text=text, source="harness"))

    def notify(self, text: str) -> None:
        self._session.notify(text)


Extension = Callable[[ExtensionAPI], object]
