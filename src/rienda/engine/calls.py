"""The second half of a call's path: execute, bound the output, record. And the order in which a reply's calls run."""

import asyncio
import contextlib
import time
from collections import ChainMap
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from rienda.core.effects import Execute, Read, Write
from rienda.core.entries import CallStart
from rienda.core.errors import Disconnected, RiendaError
from rienda.core.messages import AssistantMessage, Call, Image, ToolResult
from rienda.core.text import one_line, to_json
from rienda.engine.admission import Admitted, admit
from rienda.engine.approvals import Approvals
from rienda.engine.foreground import Foreground
from rienda.engine.nesting import MOST_DEPTH, WHOLE_BYTES, Caller
from rienda.engine.output import Bounds, Capture
from rienda.engine.setup import Setup
from rienda.engine.stopping import is_stopped, raise_if_stopped
from rienda.feedback.blocked import recognise
from rienda.state.changes import Changes
from rienda.state.journal import JournalError, new_id
from rienda.tools.contract import CallContext, Output, Tool, ToolError

_CUT_OFF = "Not run: the reply hit the output limit, so this call may be incomplete. Send it again, in smaller pieces."
_OVERTAKEN = "Not run: an earlier call is still running, and the user has sent a message."

Reach = Callable[[str], Awaitable[Mapping[str, Tool[Any]]]]


class Calls:
    """For one run. Every call that is handed to `run` gets exactly one result, unless the run itself ends."""

    def __init__(self, setup: Setup, approvals: Approvals, bounds: Bounds, changes: Changes | None) -> None:
        self._setup, self._session = setup, setup.session
        self._approvals, self._bounds, self._changes = approvals, bounds, changes
        self._started = time.time()
        self._foreground = Foreground(setup, bounds)
        self.touched: list[str] = []  # paths, for the context files of their folders
        self.obstacles: dict[str, None] = {}  # what the sandbox seems to have blocked, for the person
        self._extensions = Caller("extension")  # makes the calls of hooks and commands

    @contextlib.contextmanager
    def open_to_extensions(self) -> Iterator[None]:
        """Their calls come this way, and their handlers' clocks stand still with those of the calls."""
        registry = self._setup.registry
        registry.calls, registry.hooks.clocks = self, self._approvals.clocks
        try:
            yield
        finally:
            registry.calls = None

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
        try:
            for call in calls:
                try:
                    if reply.stop == "truncated":
                        raise ToolError(_CUT_OFF)
                    self._require_not_overtaken()
                    admitted = await admit(call, self._setup, self._approvals, self._setup.tools)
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

    async def nested(self, name: str, arguments: Mapping[str, Any], reach: Reach) -> Output:
        """A call that code makes. It takes the same path, but its result goes to the caller, whole."""
        caller, call = Caller.current() or self._extensions, Call(new_id(), name, to_json(dict(arguments)).decode())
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
            admitted = await admit(call, self._setup, self._approvals, await reach(call.name))
            raise_if_stopped()
            if not admitted.read_only:
                await caller.done_reading()
                return await self._execute(admitted, caller)
        with caller.reading():
            return await self._execute(admitted, caller)

    @cached_property
    def _whole(self) -> Bounds:
        bounds = Bounds(self._setup)
        bounds.room = WHOLE_BYTES
        return bounds

    def _require_not_overtaken(self) -> None:
        if self._foreground.gave_way:
            raise ToolError(_OVERTAKEN)

    async def _execute(self, admitted: Admitted, caller: Caller | None = None) -> Output:
        """With no `caller`, the call is the model's."""
        call, tool, setup = admitted.call, admitted.tool, self._setup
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
            command, watched = tool.subject(admitted.args), None if admitted.read_only else self._changes
            async with watched.around_command(command) if watched else contextlib.nullcontext():
                running = self._timed(admitted, context, capture)
                output = await self._foreground.run(command, running, capture, patient=caller is not None)
            output = self._with_cause(output) if output.error else output
        else:
            output = await self._timed(admitted, context, capture)
        self.touched += [effect.target.path for effect in admitted.effects if isinstance(effect, Read | Write)]
        return await setup.hooks.tool_result(call, output)

    async def _timed(self, admitted: Admitted, context: CallContext, capture: Capture) -> Output:
        """However a tool ends, that is its output. If the run was stopped, the caller finds out after recording it."""
        seconds = self._setup.limits.call_seconds(admitted.tool.seconds(admitted.args))
        try:
            async with self._approvals.clocks.limit(seconds) as clock:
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
        if self._changes and not admitted.read_only:
            await self._changes.before_writing()
        self._session.record(CallStart(call_id=call.id, name=call.name, subject=one_line(subject, 200), within=within))
        if not admitted.read_only:
            try:
                self._session.journal.sync()
            except JournalError as error:
                self._record(call.id, call.name, Output(f"Not run: {error}.", error=True), within)
                raise

    def _with_cause(self, output: Output) -> Output:
        sandbox = self._setup.place.sandbox
        symptom = recognise(output.text[-self._bounds.room :], sandbox.tier, asks_for_ports=sandbox.asks_for_ports)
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
        put, changes = self._session.store.put_blob, self._changes
        try:
            images = tuple(Image(put(picture.data), picture.media_type) for picture in output.pictures)
            # What is written in the sandbox's private folders goes with it.
            lasting = [
                file for file in output.replaced if not self._setup.place.sandbox.boundary.root(file.path).source
            ]
            written = tuple(changes.keep(file.path, file.before, file.after) for file in lasting) if changes else ()
        except OSError as error:
            self._session.notify(f"A copy of what {result.name} read or wrote could not be kept: {error.strerror}")
            return result
        return replace(result, images=images, written=written)


async def _all(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        await asyncio.shield(task)
    tasks.clear()
