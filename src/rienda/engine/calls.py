"""Sends each call down its path, through admission and execution, and settles which calls run together."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rienda.core.messages import PERSON, AssistantMessage, Call, ToolResult
from rienda.core.text import to_json
from rienda.engine.admission import Admitted, admit
from rienda.engine.approvals import Approvals
from rienda.engine.nesting import MOST_DEPTH, WHOLE_BYTES, Caller, Children
from rienda.engine.output import Bounds
from rienda.engine.setup import Setup
from rienda.engine.stopping import raise_if_stopped
from rienda.policy.limits import Budget
from rienda.state.changes import Changes
from rienda.state.journal import new_id
from rienda.state.standing import standing
from rienda.tools.contract import Output, Tool, ToolError

if TYPE_CHECKING:
    from rienda.engine.execution import Executor

_MOST_CALLS = 500
_CUT_OFF = "Not run: the reply hit the output limit, so this call may be incomplete. Send it again, in smaller pieces."
_OVERTAKEN = "Not run: an earlier call is still running, and the user has sent a message."

Reach = Callable[[str], Awaitable[Mapping[str, Tool[Any]]]]

_acting: ContextVar[Calls | None] = ContextVar("calls", default=None)


class Calls:
    """For one run. Every call that is handed to `run` gets exactly one result, unless the run itself ends."""

    def __init__(
        self, setup: Setup, approvals: Approvals, bounds: Bounds, changes: Changes | None, budget: Budget | None = None
    ) -> None:
        """Between runs there is no `budget`, so a command gets what the next run would."""
        self.setup = setup
        self.approvals, self._bounds, self.changes = approvals, bounds, changes
        self.in_a_run = budget is not None
        self.budget = budget or Budget(setup.limits, standing(setup.session.journal, None).spent)
        parent = setup.parent.calls if setup.parent else None
        self._sharing = parent if parent and changes is parent.changes else None  # its workspace
        self.being_copied: set[asyncio.Task[None]] = self._sharing.being_copied if self._sharing else set()
        self.children = Children(setup.limits.subagents)
        self._started = time.time()
        self.obstacles: dict[str, None] = {}  # what the sandbox seems to have blocked, for the person
        self._extensions = Caller("extension")  # makes the calls of hooks and commands
        self._person = Caller(PERSON)

    @contextlib.contextmanager
    def open_to_extensions(self) -> Iterator[None]:
        """Their calls come this way, and their handlers' clocks stand still with those of the calls."""
        registry = self.setup.registry
        registry.calls, registry.hooks.clocks = self, self.approvals.clocks
        token = _acting.set(self)
        try:
            yield
        finally:
            registry.calls = None
            _acting.reset(token)

    @property
    def is_open(self) -> bool:
        return self.setup.registry.calls is self

    @property
    def acting(self) -> Calls:
        """A child borrows tools and guards that hold the parent's API. What they do for it takes the child's path."""
        calls = inner = _acting.get()
        while calls and calls is not self:
            calls = calls.setup.parent.calls if calls.setup.parent else None
        return inner if calls and inner and inner.is_open else self

    def child(self, name: str, choices: Mapping[str, Any]) -> contextlib.AbstractAsyncContextManager[Any]:
        return self.acting.setup.make_child(self.acting, name, choices)

    def attributed(self, question: str) -> str:
        """Names the child that asks it, if one does."""
        parent = self.acting.setup.parent
        return f"The subagent {parent.name} asks: {question}" if parent else question

    async def run(self, reply: AssistantMessage) -> list[tuple[Call, ToolResult]]:
        """Calls that only read run together. One that may write waits for those before it, and holds up the rest."""
        results: dict[str, ToolResult] = {}
        reading: list[asyncio.Task[None]] = []

        async def execute(admitted: Admitted) -> None:
            call = admitted.call
            with Caller(call.id).acting():
                results[call.id] = self._executor.record(call.id, call.name, await self._executor.execute(admitted))
            raise_if_stopped()

        calls, self._executor.foreground.gave_way = reply.calls, False
        if (parent := self.setup.parent) and parent.copying:
            await asyncio.shield(parent.copying())
        try:
            for number, call in enumerate(calls):
                try:
                    if reply.stop == "truncated":
                        raise ToolError(_CUT_OFF)
                    if number >= _MOST_CALLS:
                        raise ToolError(f"Not run: only the first {_MOST_CALLS} calls of a reply are.")
                    self._require_not_overtaken()
                    admitted = await admit(call, self.setup, self.approvals, self.setup.tools)
                    if not admitted.read_only:
                        await _all(reading)
                        self._require_not_overtaken()
                except ToolError as refusal:
                    results[call.id] = self._executor.record(call.id, call.name, Output(str(refusal), error=True))
                    continue
                raise_if_stopped()
                if admitted.read_only and len(calls) > 1:
                    reading.append(asyncio.create_task(execute(admitted)))
                else:
                    await execute(admitted)
            await _all(reading)
        except BaseException:
            for task in reading:
                task.cancel()
            await asyncio.gather(*reading, return_exceptions=True)
            raise
        return [(call, results[call.id]) for call in calls]

    async def nested(self, name: str, arguments: Mapping[str, Any], reach: Reach, *, by_person: bool = False) -> Output:
        """A call that code makes. It takes the same path, but its result goes to the caller, whole."""
        if (acting := self.acting) is not self:
            own = acting.setup.registry.reach if reach == self.setup.registry.reach else reach
            return await acting.nested(name, arguments, own)
        # Inside another call it is the model that has chosen, whatever the extension says.
        caller = Caller.current() or (self._person if by_person else self._extensions)
        call = Call(new_id(), name, to_json(dict(arguments)).decode())
        try:
            if caller.depth >= MOST_DEPTH:
                raise ToolError(f"Not run: calls are nested more than {MOST_DEPTH} deep.")
            with Caller(call.id, caller.depth + 1).acting():
                output = await self._in_order(call, caller, reach)
        except ToolError as refusal:
            output = Output(str(refusal), error=True)
        self._executor.record(call.id, name, output, caller.call_id)
        raise_if_stopped()
        caller.seen.update(output.seen)
        # Code would take a note on a file for part of it, so it gets one only if the text is not all there anyway.
        text = self._whole.bound(output.text, output.excerpt if output.excerpt and output.excerpt.cut else None)
        return Output(text, output.error, output.excerpt, output.pictures)

    async def _in_order(self, call: Call, caller: Caller, reach: Reach) -> Output:
        async with caller.turn:
            tools = await reach(call.name)
            admitted = await admit(call, self.setup, self.approvals, tools, chosen_by_person=caller is self._person)
            raise_if_stopped()
            if not admitted.read_only:
                await caller.done_reading()
                return await self._executor.execute(admitted, caller)
        with caller.reading():
            return await self._executor.execute(admitted, caller)

    def take_touched(self) -> list[str]:
        """The paths that calls have read or written since the last time."""
        touched, self._executor.touched = self._executor.touched, []
        return touched

    @cached_property
    def _executor(self) -> Executor:
        from rienda.engine.execution import Executor

        clocks, sharing = self.approvals.clocks, self._sharing._executor if self._sharing else None
        return Executor(self.setup, clocks, self._bounds, self.changes, self._started, self.obstacles, sharing)

    @cached_property
    def _whole(self) -> Bounds:
        bounds = Bounds(self.setup)
        bounds.room = WHOLE_BYTES
        return bounds

    def _require_not_overtaken(self) -> None:
        if self._executor.foreground.gave_way:
            raise ToolError(_OVERTAKEN)


async def _all(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        await asyncio.shield(task)
    tasks.clear()
