"""Which tools are declared to the model."""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from importlib import import_module
from typing import Any

from rienda.core.errors import UsageError
from rienda.tools.contract import Tool

DEFAULT = ("read", "write", "edit", "bash")
HASHEDIT = "hashedit"  # on a roster, it stands for `edit`, and chooses the hash-anchored kind
SEARCHING = ("grep", "find", "ls")
# A tool's module is imported only if the tool is on the roster.
BUILT_IN = {
    "read": ("read", "ReadTool"),
    "write": ("write", "WriteTool"),
    "edit": ("edit", "EditTool"),
    "bash": ("bash", "BashTool"),
    "grep": ("search", "GrepTool"),
    "find": ("search", "FindTool"),
    "ls": ("search", "ListTool"),
}


def adjust(roster: Sequence[str], change: Sequence[str]) -> list[str]:
    """Plain names replace the roster, and `+name` and `-name` adjust it.

    Which other tools exist is known only once extensions have loaded, so `-name` for one of those stays in the list.
    """
    signed = [name for name in change if name.startswith(("+", "-"))]
    if signed and len(signed) < len(change):
        raise UsageError(f"the roster {','.join(change)} mixes plain names with + and -; use one kind")
    names = dict.fromkeys(roster if signed else ())
    if "-edit" in change:
        names.pop(HASHEDIT, None)
    for item in change:
        name = item[1:] if signed else item
        names.pop(name if item.startswith("-") else f"-{name}", None)
        if not item.startswith("-"):
            names[name] = None
        elif name not in BUILT_IN:
            names[item] = None
    return list(names)


def present(roster: Sequence[str]) -> list[str]:
    """The names that are on it, as against those that it removes."""
    return [name for name in roster if not name.startswith("-")]


def is_excluded(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def exclude(tools: Iterable[Tool[Any]], patterns: Sequence[str]) -> list[Tool[Any]]:
    return [tool for tool in tools if not is_excluded(tool.name, patterns)]


def as_tool(given: Tool[Any] | Callable[..., Any]) -> Tool[Any]:
    if isinstance(given, Tool):
        return given
    from rienda.tools.function import tool

    return tool(given)


def built_in(name: str) -> Tool[Any]:
    module, kind = BUILT_IN[name]
    tool: Tool[Any] = getattr(import_module(f"rienda.tools.{module}"), kind)()
    return tool
