"""`task`: hands a piece of work to a subagent, and returns its report."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rienda import Arguments, Opaque, Output, Result, RunFailed, Tool, ToolError
from rienda.batteries.task.kinds import Kind, find_kinds
from rienda.batteries.task.shapes import answer_type

if TYPE_CHECKING:
    from rienda import CallContext, Child, ExtensionAPI

_USAGE = (
    "Give work to a subagent, and get its report. It sees only the prompt, so put in all that it needs. Calls in one "
    "reply run in parallel. isolated: it works in its own copy, without ignored files, and its changes are merged "
    "when it succeeds; use that for parallel edits. schema: a JSON Schema for its answer. agent is one of:"
)
_DESCRIPTION_CHARACTERS = 200
_OTHER_NAMES = {"general-purpose": "general", "explore": "scout", "task": "general"}  # that other harnesses teach
_FINISHED = ("verified", "unverified", "blocked")


class Assignment(Arguments):
    prompt: str
    agent: str = "general"
    isolated: bool = False
    schema: dict[str, Any] | None = None


class Task(Tool[Assignment]):
    name = "task"
    arguments = Assignment
    needs_workspace = False
    aliases = {"subagent_type": "agent"}  # noqa: RUF012

    def __init__(self, api: ExtensionAPI) -> None:
        self._api = api

    @cached_property
    def _kinds(self) -> dict[str, Kind]:
        """Read once, so that the prefix does not change within a session."""
        return find_kinds(self._api)

    @cached_property
    def description(self) -> str:  # type: ignore[override]
        listed = (f"{name}: {kind.description[:_DESCRIPTION_CHARACTERS]}" for name, kind in self._kinds.items())
        return "\n".join((_USAGE, *listed))

    def parse(self, given: dict[str, Any]) -> Assignment:
        """Models that know another harness add a title, and some fill every field."""
        return super().parse({name: value for name, value in given.items() if name != "description" and value != ""})

    def subject(self, args: Assignment) -> str:
        return f"{args.agent}{' (isolated)' * args.isolated}: {args.prompt}"

    def effects(self, args: Assignment, place: object) -> Sequence[Opaque]:
        """None of its own: the gate judges each call that the subagent makes."""
        return [Opaque(read_only=True, granted=True)]

    async def run(self, args: Assignment, call: CallContext) -> Output:
        if not args.prompt.strip():
            raise ToolError("prompt is empty.")
        if (kind := self._kinds.get(args.agent) or self._kinds.get(_OTHER_NAMES.get(args.agent.lower(), ""))) is None:
            raise ToolError(f"There is no agent named {args.agent!r}. There are: {', '.join(self._kinds)}.")
        schema, isolated = args.schema or kind.schema, args.isolated or kind.isolated
        shape, child, merged = answer_type(schema) if schema else None, None, None
        try:
            async with self._api.child(kind.name, **kind.choices | {"isolated": isolated}) as child:
                result, answer = await _work(child, args.prompt, shape)
                if isolated and result.status in _FINISHED:
                    merged = await child.apply()
        except BaseException:
            if child and child.patch:  # this much of the output survives an interruption
                call.output.feed(f"[{_kept(child.patch)}]".encode())
            raise
        failed, unapplied = result.status not in _FINISHED, merged is None or merged.error
        notes = [f"{child.name} did not finish ({result.status}): {result.reason}"] * failed
        notes += [f"Not allowed: {denial.reason}" for denial in dict.fromkeys(result.denied)]
        if merged:
            notes.append(merged.text)
        if child.patch:
            notes.append(_kept(child.patch) if unapplied else f"The patch is {child.patch}")
        text = "\n".join(filter(None, (answer, *(f"[{note}]" for note in notes))))
        return Output(text, error=failed or bool(merged and merged.error))


async def _work(child: Child, prompt: str, shape: type[Any] | None) -> tuple[Result, str]:
    """How its run ended, and its answer. One that has a `shape` is bare JSON."""
    if shape is None:
        return (result := await child.run(prompt)), result.text
    results: list[Result] = []
    child.subscribe(lambda event: results.append(event) if isinstance(event, Result) else None)
    try:
        answer = await child.run(prompt, output=shape)
    except RunFailed as failure:
        return failure.result, failure.result.text
    return results[-1], answer


def _kept(path: str) -> str:
    return f"Nothing was applied. The subagent's changes are kept in {path}"


def setup(api: ExtensionAPI) -> None:
    api.add_tool(Task(api), declared=False)
    api.add_command("agents", lambda _: api.notify(_listing(api)))


def _listing(api: ExtensionAPI) -> str:
    lines = [f"{name}: {kind.description[:_DESCRIPTION_CHARACTERS]}" for name, kind in find_kinds(api).items()]
    return "\n".join(lines if "task" in api.chosen else [*lines, "To let the model use them: --tools +task"])
