"""The second half of a call's path: execute, bound the output, record."""

from __future__ import annotations

import asyncio
import contextlib
from collections import ChainMap
from collections.abc import AsyncIterator
from contextvars import ContextVar

from msgspec.structs import replace

from rienda.core.effects import Execute, Read, Write
from rienda.core.entries import CallStart
from rienda.core.errors import Disconnected, RiendaError
from rienda.core.messages import Image, ToolResult
from rienda.core.text import one_line
from rienda.engine.admission import Admitted
from rienda.engine.clocks import Clocks
from rienda.engine.foreground import Foreground
from rienda.engine.nesting import WHOLE_BYTES, Caller
from rienda.engine.output import Bounds, Capture
from rienda.engine.setup import Setup
from rienda.engine.stopping import is_stopped
from rienda.feedback.blocked import recognise, recognise_in_success
from rienda.state.changes import Changes
from rienda.state.journal import JournalError
from rienda.tools.contract import CallContext, Output, ToolError

_turn_held: ContextVar[asyncio.Lock | None] = ContextVar("turn", default=None)


class Executor:
    """For one run, which `started` then. A child that works in its parent's workspace is `sharing` with that one's."""

    def __init__(
        self,
        setup: Setup,
        clocks: Clocks,
        bounds: Bounds,
        changes: Changes | None,
        started: float,
        obstacles: dict[str, None],
        sharing: Executor | None,
    ) -> None:
        self._setup, self._session, self._clocks, self._bounds = setup, setup.session, clocks, bounds
        self._changes, self._started, self._obstacles, self._sharing = changes, started, obstacles, sharing
        self._turn_to_write: asyncio.Lock = sharing._turn_to_write if sharing else asyncio.Lock()
        self.foreground = Foreground(setup, bounds)
        self.touched: list[str] = []  # paths, for the context files of their folders

    async def execute(self, admitted: Admitted, caller: Caller | None = None) -> Output:
        """With no `caller`, the call is the model's."""
        async with self._alone_if_it_writes(admitted):
            output = await self._carry_out(admitted, caller)
        return await self._setup.hooks.tool_result(admitted.call, output)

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
                output = await self.foreground.run(command, running, capture, patient=caller is not None)
            output = self._with_cause(output)
        else:
            output = await self._timed(admitted, context, capture)
        self.touched += [effect.target.path for effect in admitted.effects if isinstance(effect, Read | Write)]
        return output

    async def _timed(self, admitted: Admitted, context: CallContext, capture: Capture) -> Output:
        """However a tool ends, that is its output. If the run was stopped, the caller finds out after recording it."""
        seconds = self._setup.limits.call_seconds(admitted.tool.seconds(admitted.args))
        try:
            async with self._clocks.limit(seconds) as clock:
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
                self._sync()
            except JournalError as error:
                self.record(call.id, call.name, Output(f"Not run: {error}.", error=True), within)
                raise

    def _sync(self) -> None:
        """The way to undo a child's write is in its parent's journal."""
        self._session.journal.sync()
        if self._sharing:
            self._sharing._sync()

    def _with_cause(self, output: Output) -> Output:
        sandbox, end = self._setup.place.sandbox, output.text[-self._bounds.room :]
        read_only = self._setup.permissions.policy.mode == "read-only"
        if output.error:
            symptom = recognise(end, sandbox.tier, asks_for_ports=sandbox.asks_for_ports, read_only=read_only)
        else:
            symptom = recognise_in_success(end, sandbox.tier)
        if symptom is None:
            return output
        self._obstacles[f"{symptom.cause} To allow it: {symptom.remedy}."] = None
        return replace(output, text=f"{output.text}\n[{symptom.cause} {symptom.advice}]")

    def record(self, call_id: str, name: str, output: Output, within: str = "") -> ToolResult:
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
