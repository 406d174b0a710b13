"""A stopped program as the model reads it: where it is, its stack, and its values."""

from __future__ import annotations

import contextlib
import os
import re
from typing import TYPE_CHECKING

from rienda import ToolError
from rienda.batteries.debug.launching import DEBUGPY
from rienda.batteries.debug.protocol import Evaluated, Frame, Scopes, Stack, Variables
from rienda.batteries.servers.files import read_source

if TYPE_CHECKING:
    from rienda.batteries.debug.session import Session

_ASIDES = re.compile(r" +\(note: full exception trace[^)]*\)| \(Current frame\)")  # of debugpy's
_LONGEST_VALUE = 200  # in a list of variables; evaluate gives all of one


async def whereabouts(session: Session) -> str:
    """With the line and the local variables, since those are what is asked for next."""
    if (stop := session.stop) is None:
        return "The program is still running, and could not be paused: it may be waiting. Use continue or stop."
    top = await _frame(session, 0)
    cause = ": ".join(filter(None, (stop.text, stop.description))) if stop.reason == "exception" else ""
    rows = [f"Stopped ({stop.reason}) in {_named(session, top)}", _ASIDES.sub("", cause)]
    with contextlib.suppress(ToolError, IndexError, ValueError):
        if top.source and top.source.path and top.line > 0:
            lines = (await read_source(os.path.realpath(top.source.path), session.place)).splitlines()
            rows.append(f"{top.line}: {lines[top.line - 1].decode('utf-8-sig', 'replace')}")
    return "\n".join(filter(None, (*rows, await _locals(session, top))))


async def stack(session: Session) -> str:
    return "\n".join(f"#{depth} {_named(session, frame)}" for depth, frame in enumerate(await _frames(session)))


async def variables(session: Session, depth: int, reference: int) -> str:
    found = await (_members(session, reference) if reference else _locals(session, await _frame(session, depth)))
    return found or "No variables."


async def evaluate(session: Session, depth: int, expression: str) -> str:
    context = "repl" if session.launch.name == DEBUGPY else "watch"  # other debuggers' consoles take their own commands
    question = {"expression": expression, "frameId": (await _frame(session, depth)).id, "context": context}
    answer = await session.request("evaluate", question, Evaluated)
    return answer.result + _handle(answer.variables_reference)


async def _frames(session: Session) -> list[Frame]:
    if session.stop is None:
        raise ToolError("The program is running. continue waits for it to stop.")
    return (await session.request("stackTrace", {"threadId": session.stop.thread_id}, Stack)).stack_frames


async def _frame(session: Session, depth: int) -> Frame:
    if depth < len(frames := await _frames(session)):
        return frames[depth]
    raise ToolError(f"There is no frame {depth}: the stack has {len(frames)}, counted from 0.")


async def _locals(session: Session, frame: Frame) -> str:
    scopes = (await session.request("scopes", {"frameId": frame.id}, Scopes)).scopes
    near = [scope for scope in scopes if scope.name.lower().startswith(("argument", "local"))] or scopes[:1]
    return "\n".join(filter(None, [await _members(session, scope.variables_reference) for scope in near]))


async def _members(session: Session, reference: int) -> str:
    rows = []
    for each in (await session.request("variables", {"variablesReference": reference}, Variables)).variables:
        if each.name.startswith("@py"):  # pytest's, for its assertions
            continue
        value = each.value[:_LONGEST_VALUE] + "…" * (len(each.value) > _LONGEST_VALUE)
        typed = f"{each.name}: {each.type}" if each.type else each.name
        rows.append(f"  {typed} = {value}{_handle(each.variables_reference)}")
    return "\n".join(rows)


def _handle(reference: int) -> str:
    return f" [ref {reference}]" if reference else ""


def _named(session: Session, frame: Frame) -> str:
    path = frame.source.path if frame.source else None
    return _ASIDES.sub("", frame.name) + (f" at {session.place.show(path)}:{frame.line}" if path else "")
