"""The first half of a call's path: validate the arguments, describe the effects, decide."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec

from rienda.core.boundary import Boundary
from rienda.core.effects import Effect, Execute, Write, only_reads
from rienda.core.errors import did_you_mean
from rienda.core.events import Value
from rienda.core.messages import Call
from rienda.core.text import from_json, scrub
from rienda.engine.approvals import Approvals
from rienda.engine.hooks import Block, ToolCall
from rienda.engine.output import Bounds
from rienda.engine.setup import Setup
from rienda.environment.host import read_regular
from rienda.policy.gate import Decision, decide
from rienda.tools.contract import Place, Tool, ToolError

_LARGEST_PREVIEW = 1 << 20


class Admitted(Value):
    call: ToolCall
    tool: Tool[Any]
    args: Any
    effects: Sequence[Effect]
    widened: Boundary | None
    read_only: bool


async def admit(
    call: Call, setup: Setup, approvals: Approvals, tools: Mapping[str, Tool[Any]], *, chosen_by_person: bool = False
) -> Admitted:
    """Raises ToolError, with what the model is to be told, unless the call may run.

    A person is not asked about what they have just chosen, unless the sandbox has a gap, of which they may not know.
    """
    if (tool := tools.get(call.name)) is None:
        choice = did_you_mean(call.name, tools) if tools else "no tools are available."
        raise ToolError(f"There is no tool named {call.name!r}; {choice}")
    args = _validate(tool, _arguments(call))
    proposed = ToolCall(call.id, call.name, {})
    if setup.hooks.handlers["tool_call"] or setup.hooks.handlers["tool_result"]:
        answer = await setup.hooks.tool_call(ToolCall(call.id, call.name, msgspec.to_builtins(args)))
        if isinstance(answer, Block):
            blocked = Decision("deny", "extension", answer.reason)
            raise ToolError(await approvals.settle(blocked, tool.name, tool.subject(args)))
        proposed, args = answer, _validate(tool, answer.arguments)
    sandbox = setup.place.own_sandbox if tool.needs_workspace else None
    if sandbox:
        await sandbox.ready()
    effects = await setup.place.describe(partial(tool.effects, args))
    gap = sandbox.gap() if sandbox and any(isinstance(effect, Execute) for effect in effects) else None
    policy = setup.permissions.policy
    if sandbox:  # a child's follows its parent's mode here
        sandbox.hold_read_only(policy.mode == "read-only")
    decision = decide(policy, sandbox.boundary if sandbox else None, tool.name, effects, gap)
    if decision.verdict != "allow" and not (decision.verdict == "ask" and chosen_by_person and gap is None):
        preview = _preview(tool, args, effects, setup) if decision.verdict == "ask" and setup.approver else ""
        if refusal := await approvals.settle(decision, tool.name, tool.subject(args), preview, call.id):
            raise ToolError(refusal + _invented_path_hint(effects, setup.place))
        if setup.permissions.policy.mode == "read-only" and policy.mode != "read-only":
            raise ToolError("Not run: the session became read-only while this call waited for approval.")
    widened = sandbox.boundary.widened(decision.grants) if sandbox and decision.grants else None
    return Admitted(proposed, tool, args, effects, widened, all(map(only_reads, effects)) and not tool.forwards)


def _preview(tool: Tool[Any], args: Any, effects: Sequence[Effect], setup: Setup) -> str:
    """The change as a diff. It is journalled, so it is made without the text of a hidden file, or any secret."""
    from rienda.core import diffs

    if not isinstance(effect := effects[0], Write) or effect.implied:
        return ""
    boundary = setup.place.sandbox.boundary
    current, shield = None, boundary.shield(effect.target.path)
    with contextlib.suppress(OSError):
        if not boundary.elsewhere and (shield is None or shield.access != "none"):
            current = read_regular(effect.target.path, _LARGEST_PREVIEW).decode(errors="surrogateescape")
    change = tool.change(args, current)
    return Bounds(setup).redact(scrub(diffs.show(*change)))[:_LARGEST_PREVIEW] if change else ""


def _invented_path_hint(effects: Sequence[Effect], place: Place) -> str:
    """Small models write to folders such as /home/user, and repeat the call unless they are told what to send."""
    if len(effects) > 1 or not isinstance(effect := effects[0], Write):
        return ""
    folder, name = os.path.split(effect.target.path)
    invented = os.path.isabs(place.show(folder)) and effect.target.existing not in (folder, effect.target.path)
    return f' That folder does not exist. For the working folder, use the path "{name}".' if invented else ""


def _arguments(call: Call) -> dict[str, Any]:
    try:
        given = from_json(call.arguments) if call.arguments.strip() else {}
    except ValueError as error:
        raise ToolError(
            f"Not run: the arguments are not complete, valid JSON ({error}). Send the call again."
        ) from None
    if not isinstance(given, dict):
        raise ToolError("Not run: the arguments must be a JSON object.")
    return dict(scrub(given)) if "\\u" in call.arguments else given


def _validate(tool: Tool[Any], given: dict[str, Any]) -> Any:
    try:
        return tool.parse(given)
    except ValueError as error:
        takes = ", ".join(tool.spec.parameters.get("properties", ())) or "no arguments"
        raise ToolError(f"Not run: invalid arguments ({error}). {tool.name} takes: {takes}.") from None
