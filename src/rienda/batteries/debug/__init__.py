"""`debug`: a program under a debugger, over the Debug Adapter Protocol. Both run in the sandbox."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from rienda import Arguments, Execute, Output, Read, Tool, ToolError, command_effects
from rienda.batteries.debug import launching, looking
from rienda.batteries.debug.session import Breakpoint, Session
from rienda.batteries.servers.files import require_here

if TYPE_CHECKING:
    from rienda import CallContext, Effect, ExtensionAPI, Place
    from rienda.batteries.debug.protocol import Verdict

Index = Annotated[int, Meta(ge=0)]

_BREAKPOINT = re.compile(r"(.+?):([1-9]\d{0,8})(?: +if +([^\0]+))?")
_MOVES = {"continue": "continue", "next": "next", "step_in": "stepIn", "step_out": "stepOut"}
_USUAL_PATIENCE = 30


class Order(Arguments):
    action: Literal[
        "launch", "breakpoints", "continue", "next", "step_in", "step_out", "stack", "variables", "evaluate", "stop"
    ]
    command: str = ""
    breakpoints: tuple[str, ...] = ()
    adapter: str = ""
    expression: str = ""
    frame: Index = 0
    ref: Index = 0
    pause_after: float | None = None


class DebugTool(Tool[Order]):
    """There is one program for each sandbox, so a child that holds less cannot act through its parent's."""

    name = "debug"
    description = (
        "Run a program under a debugger. launch takes a command, such as `pytest tests/test_a.py` or `python a.py`, "
        'and breakpoints, such as ["a.py:12", "b.py:3 if n > 1"]; the action breakpoints replaces them. '
        "It runs to a breakpoint, an exception, a failed assertion or its end, or is paused after pause_after "
        "seconds (30). variables and evaluate take a frame of the stack; variables also opens a ref."
    )
    arguments = Order

    def __init__(self, api: ExtensionAPI) -> None:
        self._api = api
        self._sessions: dict[object, Session] = {}

    def subject(self, args: Order) -> str:
        return f"{args.action} {args.command or args.expression or ', '.join(args.breakpoints)}".strip()

    def effects(self, args: Order, place: Place) -> Sequence[Effect]:
        """Whatever brings new code to run is judged as a command. A program that goes on was judged at its launch."""
        require_here(place)
        if args.action == "evaluate" and (not args.expression.strip() or "\0" in args.expression):
            raise ToolError("evaluate needs an expression.")
        points = _breakpoints(args, place)
        launch = self._plan(args, place) if args.action == "launch" else self._session(place).launch
        code = [args.expression] if args.action == "evaluate" else [each.condition for each in points if each.condition]
        commands = [*(launch.commands if args.action == "launch" else ()), *map(launch.evaluating, code)]
        return [
            *(effect for command in commands for effect in command_effects(command, place)),
            *(Read(place.target(each.path), implied=True) for each in points),
            Execute(launch.commands[-1], (launch.name,), read_only=args.action in ("stack", "variables"), resumed=True),
        ]

    async def run(self, args: Order, call: CallContext) -> Output:
        async with call.files():  # settles changes to protected paths while the person can still be asked
            pass
        if args.action == "launch":
            await self._replace_session(args, call)
        session = self._session(call.place)
        async with session.turn:
            try:
                return Output("\n".join(filter(None, await self._carry_out(args, session))))
            except asyncio.CancelledError:
                session.is_over = True
                raise
            finally:
                if session.is_over or session.channel.ended:
                    await self._end(session)
                session.printed.hand_to(call)

    async def close(self) -> None:
        await asyncio.gather(*map(self._end, list(self._sessions.values())))

    async def _carry_out(self, args: Order, session: Session) -> list[str]:
        place, notes = session.place, []
        match args.action:
            case "stop":
                session.is_over = True
                return ["The program was stopped."]
            case "breakpoints":
                verdicts = await session.set_breakpoints(_breakpoints(args, place))
                return [f"Breakpoints: {len(verdicts)}.", *_surprises(verdicts, place)]
            case "stack":
                return [await looking.stack(session)]
            case "variables":
                return [await looking.variables(session, args.frame, args.ref)]
            case "evaluate":
                return [await looking.evaluate(session, args.frame, args.expression)]
            case "launch":
                try:
                    notes = _surprises(await session.begin(_breakpoints(args, place)), place)
                except ToolError:
                    session.is_over = True
                    raise
            case move:
                await session.resume(_MOVES[move])
        await session.settle(args.pause_after or _USUAL_PATIENCE)
        if not session.is_over:
            return [*notes, await looking.whereabouts(session)]
        return [
            *notes,
            "The program ended" + ("." if session.exit_code is None else f" with code {session.exit_code}."),
        ]

    async def _replace_session(self, args: Order, call: CallContext) -> None:
        if old := self._sessions.get(call.place.sandbox):
            await self._end(old)
        if self.effects(args, call.place) != call.effects:
            raise ToolError("Not run: the program changed while this call waited. Send it again.")
        launch = self._plan(args, call.place)
        self._sessions[call.place.sandbox] = Session(launch, self._api.spawn(launch.adapter, call=call), call)

    def _plan(self, args: Order, place: Place) -> launching.Launch:
        files = [each.path for each in _breakpoints(args, place)]
        return launching.plan(args.command, args.adapter, files, self._api.settings.debug, place)

    def _session(self, place: Place) -> Session:
        if (session := self._sessions.get(place.sandbox)) is None:
            raise ToolError("No program is being debugged. Use launch.")
        return session

    async def _end(self, session: Session) -> None:
        if self._sessions.get(session.place.sandbox) is session:
            del self._sessions[session.place.sandbox]
        await session.close()


def _breakpoints(args: Order, place: Place) -> list[Breakpoint]:
    if args.breakpoints and args.action not in ("launch", "breakpoints"):
        raise ToolError(f"{args.action} takes no breakpoints. Set them with the action breakpoints.")
    points = []
    for text in args.breakpoints:
        if not (found := _BREAKPOINT.fullmatch(text.strip())):
            raise ToolError(f'{text!r} is no breakpoint. Write "path:line", or "path:line if condition".')
        if not os.path.isfile(path := place.target(found[1]).path):
            raise ToolError(f"There is no file {found[1]} to set a breakpoint in.")
        points.append(Breakpoint(path, int(found[2]), found[3] or ""))
    return points


def _surprises(verdicts: Sequence[tuple[Breakpoint, Verdict]], place: Place) -> list[str]:
    notes = []
    for point, verdict in verdicts:
        name = f"The breakpoint {place.show(point.path)}:{point.line}"
        if not verdict.verified:
            reason = " ".join((verdict.message or "its code is not loaded").split())
            notes.append(f"[{name} is not set yet: {reason}]")
        elif verdict.line not in (None, point.line):
            notes.append(f"[{name} moved to line {verdict.line}.]")
    return notes


def setup(api: ExtensionAPI) -> None:
    tool = DebugTool(api)
    api.add_tool(tool, declared=False)
    api.on("close", tool.close)
