"""The long tail: one declared tool that searches, describes and calls all the undeclared ones."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from rienda import Output, SchemaTool, Tool, ToolError, from_json

if TYPE_CHECKING:
    from rienda import ExtensionAPI

_SUMMARY_BYTES = 250
_MATCHES, _WITH_SCHEMAS, _LONGEST_SCHEMA = 10, 3, 1500
_TEXT = {"type": "string"}
_PARAMETERS = {
    "type": "object",
    "properties": {"search": _TEXT, "describe": _TEXT, "call": _TEXT, "arguments": {"type": "object"}},
}
_USAGE = 'Give one of: search (keywords; "" lists all), describe (a name), or call (a name) with its arguments.'


class _Toolbox(SchemaTool):
    def subject(self, args: dict[str, Any]) -> str:
        return next((f"{verb} {args[verb]}" for verb in ("call", "describe", "search") if args.get(verb)), "search")


def setup(api: ExtensionAPI) -> None:
    """The description holds only what is known before any server answers, so it never changes in a session."""
    description = f"More tools: {_contents(api.summaries)}. {_USAGE}"
    api.add_tool(_Toolbox("toolbox", description, _PARAMETERS, partial(_use, api), forwards=True))


def _contents(summaries: Sequence[str]) -> str:
    shown: list[str] = []
    for summary in summaries:
        if len(msgspec.json.encode(", ".join([*shown, summary]))) <= _SUMMARY_BYTES:
            shown.append(summary)
    rest = len(summaries) - len(shown)
    return ", ".join([*shown, f"{rest} more"] if rest else shown)


async def _use(api: ExtensionAPI, given: dict[str, Any]) -> Output | str:
    """Some models fill every field, so an empty one counts as left out."""
    if name := given.get("call"):
        return await _call(api, str(name), given.get("arguments") or {})
    if name := given.get("describe"):
        return _describe(await _find(api, str(name)))
    if given.get("search") is None:
        raise ToolError(_USAGE)
    return _search(str(given["search"]), await api.undeclared())


async def _call(api: ExtensionAPI, name: str, arguments: object) -> Output:
    tool = await _find(api, name)
    try:
        given = from_json(arguments) if isinstance(arguments, str) else arguments
        if not isinstance(given, dict):
            raise ValueError("they must be a JSON object")
        tool.parse(given)
    except ValueError as error:
        raise ToolError(f"Not run: invalid arguments ({error}).\n{_describe(tool)}") from None
    output = await api.call(name, given)
    # A server judges the values itself, and its refusal seldom says what it would take.
    if output.error and any(word in output.text[:300].lower() for word in ("valid", "argument", "param")):
        return msgspec.structs.replace(output, text=f"{output.text}\n{_schema(tool)}")
    return output


async def _find(api: ExtensionAPI, name: str) -> Tool[Any]:
    from rienda.batteries.ranking import rank

    tools = [*await api.undeclared(), *api.declared]
    if tool := next((tool for tool in tools if tool.name == name), None):
        return tool
    nearest = ", ".join(tool.name for tool in rank(name, tools)[:3])
    raise ToolError(f"There is no tool named {name!r}. " + (f"The nearest: {nearest}." if nearest else "Use search."))


def _search(query: str, tools: Sequence[Tool[Any]]) -> str:
    """The best matches come with their schemas, which saves the turn that would describe one."""
    from rienda.batteries.ranking import rank

    if not tools:
        return "No tool is available now."
    if not query.strip(" *"):
        return "\n".join(tool.name for tool in tools)
    if not (found := rank(query, tools)):
        return f'None of the {len(tools)} tools matches. Try other words, or "" for all their names.'
    lines = []
    for place, tool in enumerate(found[:_MATCHES]):
        lines.append(f"{tool.name}: {' '.join(tool.description.split())[:200]}")
        if place < _WITH_SCHEMAS and len(schema := _schema(tool)) <= _LONGEST_SCHEMA:
            lines.append(f"  {schema}")
    if rest := len(found[_MATCHES:]):
        lines.append(f"[{rest} more match less well.]")
    return "\n".join(lines)


def _describe(tool: Tool[Any]) -> str:
    return f"{tool.name}: {tool.description}\n{_schema(tool)}"


def _schema(tool: Tool[Any]) -> str:
    return f"arguments: {msgspec.json.encode(tool.spec.parameters).decode()}"
