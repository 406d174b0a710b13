"""The second half of a call's path: execute, bound the output, record. And the order in which a reply's calls run."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections import ChainMap
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from rienda.core.effects import Execute, Read, Write
from rienda.core.entries import CallStart
from rienda.core.errors import Disconnected, RiendaError
from rienda.core.messages import PERSON, AssistantMessage, Call, Image, ToolResult
from rienda.core.text import one_line, to_json
from rienda.engine.admission import Admitted, admit
from rienda.engine.approvals import Approvals
from rienda.engine.foreground import Foreground
from rienda.engine.nesting import MOST_DEPTH, WHOLE_BYTES, Caller, Children
from rienda.engine.output import Bounds, Capture
from rienda.engine.setup import Setup
from rienda.engine.stopping import is_stopped, raise_if_stopped
from rienda.feedback.blocked import recognise
from rienda.policy.limits import Budget
from rienda.state.changes import Changes
from rienda.state.journal import JournalError, new_id
from rienda.state.standing import standing
from rienda.tools.contract import CallContext, Output, Tool, ToolError

_MOST_CALLS = 500
_CUT_OFF = "Not run: the reply hit the output limit, so this call may be incomplete. Send it again, in smaller pieces."
_OVERTAKEN = "Not run: an earlier call is still running, and the user has sent a message."

Reach = Callable[[str], Awaitable[Mapping[str, Tool[Any]]]]

_acting: ContextVar[Calls | None] = ContextVar("calls", default=None)
_turn_held: ContextVar[asyncio.Lock | None] = ContextVar("turn", default=None)


class Calls:
    """For one run. Every call that is handed to `run` gets exactly one result, unless the run itself ends."""

    def __init__(
        self, setup: Setup, approvals: Approvals, bounds: Bounds, changes: Changes | None, budget: Budget | None = None
    ) -> None:
        """Between runs there is no `budget`, so a command gets what the next run would."""
        self.setup, self._session = setup, setup.session
        self.approvals, self._bounds, self.changes = approvals, bounds, changes
        self.in_a_run = budget is not None
        self.budget = budget or Budget(setup.limits, standing(setup.session.journal, None).spent)
        parent = setup.parent.calls if setup.parent else None
        self._sharing = parent if parent and changes is parent.changes else None  # its workspace
        self._turn_to_write: asyncio.Lock = self._sharing._turn_to_write if self._sharing else asyncio.Lock()
        self.being_copied: set[asyncio.Task[None]] = self._sharing.being_copied if self._sharing else set()
        self.children = Children(setup.limits.subagents)
        self._started = time.time()
        self._foreground = Foreground(setup, bounds)
        self.touched: list[str] = []  # paths, for the context files of their folders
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
                results[call.id] = self._record(call.id, call.name, await self._execute(admitted))
            raise_if_stopped()

        calls, self._foreground.gave_way = reply.calls, False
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
                    results[call.id] = self._record(call.id, call.name, Output(str(refusal), error=True))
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
        self._record(call.id, name, output, caller.call_id)
        raise_if_stopped()
        caller.seen.update(output.seen)
        return Output(self._whole.bound(output.text, output.excerpt), output.error, pictures=output.pictures)

    async def _in_order(self, call: Call, caller: Caller, reach: Reach) -> Output:
        async with caller.turn:
            tools = await reach(call.name)
            admitted = await admit(call, self.setup, self.approvals, tools, chosen_by_person=caller is self._person)
            raise_if_stopped()
            if not admitted.read_only:
                await caller.done_reading()
                return await self._execute(admitted, caller)
        with caller.reading():
            return await self._execute(admitted, caller)

    @cached_property
    def _whole(self) -> Bounds:
        bounds = Bounds(self.setup)
        bounds.room = WHOLE_BYTES
        return bounds

    def _require_not_overtaken(self) -> None:
        if self._foreground.gave_way:
            raise ToolError(_OVERTAKEN)

    async def _execute(self, admitted: Admitted, caller: Caller | None = None) -> Output:
        """With no `caller`, the call is the model's."""
        async with self._alone_if_it_writes(admitted):
            output = await self._carry_out(admitted, caller)
        return await self.setup.hooks.tool_result(admitted.call, output)

    @contextlib.asynccontextmanager
    async def _alone_if_it_writes(self, admitted: Admitted) -> AsyncIterator[None]:
        """Children in one workspace take turns to write, or no snapshot could tell whose change it saw."""
        if admitted.read_only or not admitted.tool.needs_workspace or _turn_held.get() is self._turn_to_write:
            yield
            return
        async with self._turn_to_write:
            token = _turn_held.set(self._turn_to_write)
            try:
                yield
            finally:
                _turn_held.reset(token)

    async def _carry_out(self, admitted: Admitted, caller: Caller | None) -> Output:
        call, tool, setup = admitted.call, admitted.tool, self.setup
        await self._announce(admitted, caller.call_id if caller else "")
        capture, seen = self._bounds.capture(call.id, self._session.emit), self._session.context.seen
        context = CallContext(
            admitted.effects,
            setup.limits,
            WHOLE_BYTES if caller else self._bounds.room,
            capture,
            ChainMap(caller.seen, seen) if caller else seen,
            self._started,
            setup.place,
            admitted.widened,
        )
        if any(isinstance(effect, Execute) for effect in admitted.effects):
            command, watched = tool.subject(admitted.args), None if admitted.read_only else self.changes
            async with watched.around_command(command) if watched else contextlib.nullcontext():
                running = self._timed(admitted, context, capture)
                output = await self._foreground.run(command, running, capture, patient=caller is not None)
            output = self._with_cause(output) if output.error else output
        else:
            output = await self._timed(admitted, context, capture)
        self.touched += [effect.target.path for effect in admitted.effects if isinstance(effect, Read | Write)]
        return output

    async def _timed(self, admitted: Admitted, context: CallContext, capture: Capture) -> Output:
        """However a tool ends, that is its output. If the run was stopped, the caller finds out after recording it."""
        seconds = self.setup.limits.call_seconds(admitted.tool.seconds(admitted.args))
        try:
            async with self.approvals.clocks.limit(seconds) as clock:
                with self._session.company.around_call(admitted.effects):
                    output = await admitted.tool.run(admitted.args, context)
        except asyncio.CancelledError:
            cause = "it was stopped" if is_stopped() else "it was cancelled"
            output = Output(f"[Interrupted before it finished: {cause}.]", error=True)
        except Disconnected:
            capture.finish("")
            raise
        except (Exception, SystemExit) as error:
            known = isinstance(error, ToolError | RiendaError)
            cause = str(error) if known else f"{type(error).__name__}: {error}"
            output = Output(
                f"[Timed out after {seconds:g} s, and was stopped.]" if clock.expired() else cause, error=True
            )
        return replace(output, text=capture.finish(output.text))

    async def _announce(self, admitted: Admitted, within: str) -> None:
        """Before a call that may write, the workspace's first snapshot and the record of the call are on the disk."""
        call, subject = admitted.call, admitted.tool.subject(admitted.args)
        if self.changes and not admitted.read_only:
            await self.changes.before_writing()
        self._session.record(CallStart(call_id=call.id, name=call.name, subject=one_line(subject, 200), within=within))
        if not admitted.read_only:
            try:
                self._sync()
            except JournalError as error:
                self._record(call.id, call.name, Output(f"Not run: {error}.", error=True), within)
                raise

    def _sync(self) -> None:
        """The way to undo a child's write is in its parent's journal."""
        self._session.journal.sync()
        if self._sharing:
            self._sharing._sync()

    def _with_cause(self, output: Output) -> Output:
        sandbox, end = self.setup.place.sandbox, output.text[-self._bounds.room :]
        read_only = self.setup.permissions.policy.mode == "read-only"
        symptom = recognise(end, sandbox.tier, asks_for_ports=sandbox.asks_for_ports, read_only=read_only)
        if symptom is None:
            return output
        self.obstacles[f"{symptom.cause} To allow it: {symptom.remedy}."] = None
        return replace(output, text=f"{output.text}\n[{symptom.cause} Only the user can change that.]")

    def _record(self, call_id: str, name: str, output: Output, within: str = "") -> ToolResult:
        text = self._bounds.bound(output.text, output.excerpt) or "[No output]"
        result = ToolResult(call_id=call_id, name=name, text=text, error=output.error, seen=output.seen, within=within)
        if output.pictures or output.replaced:
            result = self._with_blobs(result, output)
        return self._session.record(result)

    def _with_blobs(self, result: ToolResult, output: Output) -> ToolResult:
        put, changes = self._session.store.put_blob, self.changes
        try:
            images = tuple(Image(put(picture.data), picture.media_type) for picture in output.pictures)
            # What is written in the sandbox's private folders goes with it.
            lasting = [file for file in output.replaced if not self.setup.place.sandbox.boundary.root(file.path).source]
            written = tuple(changes.keep(file.path, file.before, file.after) for file in lasting) if changes else ()
        except OSError as error:
            self._session.notify(f"A copy of what {result.name} read or wrote could not be kept: {error.strerror}")
            return result
        return replace(result, images=images, written=written)


async def _all(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        await asyncio.shield(task)
    tasks.clear()
