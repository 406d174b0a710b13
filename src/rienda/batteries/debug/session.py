"""One program under a debug adapter: its launch, its breakpoints, and letting it run until it stops."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from rienda import ToolError
from rienda.batteries.debug.printed import Printed
from rienda.batteries.debug.protocol import HELLO, Abilities, Exit, Printing, Stop, Threads, Verdict, Verdicts
from rienda.batteries.servers.channel import Channel, Message

if TYPE_CHECKING:
    from rienda import CallContext, Piped
    from rienda.batteries.debug.launching import Launch

T = TypeVar("T")

PAUSE_SECONDS = 3
_NO_FAILURE = re.compile(r"(\w+\.)*(SystemExit|GeneratorExit|Stop(Async)?Iteration|CancelledError|Skipped|SkipTest)\b")
_LEAVES_THE_PROJECT = "userUnhandled"  # as a failed assertion does, which the test runner then catches


class Breakpoint(msgspec.Struct, frozen=True):
    path: str
    line: int
    condition: str = ""


class Session:
    """`stop` is None while the program runs."""

    def __init__(self, launch: Launch, adapter: AbstractAsyncContextManager[Piped], call: CallContext) -> None:
        self.launch, self.place, self.printed = launch, call.place, Printed(call)
        self.stop: Stop | None = None
        self.exit_code: int | None = None
        self.is_over = False
        self.turn = asyncio.Lock()
        self._configurable = False
        self._launched: Message | None = None
        self._marked: set[str] = set()  # the files with breakpoints
        self.channel = Channel(launch.name, adapter, self._receive)

    async def begin(self, breakpoints: Sequence[Breakpoint]) -> list[tuple[Breakpoint, Verdict]]:
        """Some adapters answer a launch before they are configured, and some only after."""
        abilities = await self.request("initialize", HELLO | {"adapterID": self.launch.name}, Abilities)
        self.channel.send(self._message(next(self.channel.numbers), "launch", self.launch.request))
        await self.channel.until(lambda: self._configurable or (self._launched and not self._launched.get("success")))
        if self._launched:
            self._body(self._launched)
        for command, arguments in self.launch.preparations:
            await self.request(command, arguments, object)
        verdicts = await self.set_breakpoints(breakpoints)
        if offered := abilities.exception_breakpoint_filters:
            filters = [each.filter for each in offered if each.default or each.filter == _LEAVES_THE_PROJECT]
            await self.request("setExceptionBreakpoints", {"filters": filters}, object)
        if abilities.supports_configuration_done_request:
            await self.request("configurationDone", {}, object)
        self._body(await self.channel.until(lambda: self._launched))
        return verdicts

    async def set_breakpoints(self, breakpoints: Sequence[Breakpoint]) -> list[tuple[Breakpoint, Verdict]]:
        """They replace all earlier ones."""
        files, verdicts = {each.path for each in breakpoints}, list[tuple[Breakpoint, Verdict]]()
        for path in sorted(files | self._marked):
            here = [each for each in breakpoints if each.path == path]
            points = [{"line": each.line} | ({"condition": each.condition} if each.condition else {}) for each in here]
            answer = await self.request("setBreakpoints", {"source": {"path": path}, "breakpoints": points}, Verdicts)
            verdicts += zip(here, answer.breakpoints, strict=False)
        self._marked = files
        return verdicts

    async def resume(self, command: str) -> None:
        if stop := self.stop:
            self.stop = None
            try:
                await self.request(command, {"threadId": stop.thread_id}, object)
            except ToolError:
                self.stop = stop
                raise

    async def settle(self, pause_after: float) -> None:
        """Returns when the program has stopped or ended, or is waiting where it cannot be paused."""
        await self._let_it_run(pause_after)
        if not (self.stop or self.is_over):
            for thread in (await self.request("threads", {}, Threads)).threads[:1]:
                await self.request("pause", {"threadId": thread.id}, object)
            await self._let_it_run(PAUSE_SECONDS)

    async def request(self, command: str, arguments: Message, shape: type[T]) -> T:
        number = next(self.channel.numbers)
        reply = await self.channel.exchange(number, self._message(number, command, arguments))
        return self.channel.shaped(self._body(reply), shape)

    async def close(self) -> None:
        """An adapter that hears no more goes by itself, and its sandbox ends whatever it leaves."""
        self.channel.send(self._message(next(self.channel.numbers), "disconnect", {"terminateDebuggee": True}))
        await self.channel.close()

    async def _let_it_run(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while await self.channel.until(lambda: self.stop or self.is_over):
                    if not (self.stop and self.stop.reason == "exception" and _NO_FAILURE.match(self.stop.text or "")):
                        return
                    await self.resume("continue")

    def _message(self, number: int, command: str, arguments: Message) -> Message:
        return {"seq": number, "type": "request", "command": command, "arguments": arguments}

    def _body(self, reply: Message) -> Any:
        if not reply.get("success"):
            raise ToolError(str(reply.get("message") or f"{self.launch.name} refused {reply.get('command')}.").strip())
        return reply.get("body") or {}

    def _receive(self, message: Message) -> None:
        match message:
            case {"type": "response", "command": "launch"}:
                self._launched = message
            case {"type": "response", "request_seq": number}:
                self.channel.answer(number, message)
            case {"type": "request", "seq": number, "command": command}:  # such as runInTerminal
                refusal = {"success": False, "message": "not supported", "request_seq": number, "command": command}
                self.channel.send({"seq": next(self.channel.numbers), "type": "response", **refusal})
            case {"event": "initialized"}:
                self._configurable = True
            case {"event": "stopped", "body": body}:
                stop = msgspec.convert(body, Stop)
                self.stop = self.stop or stop  # other threads may follow the one that had a reason
            case {"event": "exited", "body": body}:
                self.exit_code = msgspec.convert(body, Exit).exit_code
            case {"event": "terminated"}:
                self.is_over = True
            case {"event": "output", "body": body}:
                if (printing := msgspec.convert(body, Printing)).category != "telemetry":
                    self.printed.add(printing.output)
