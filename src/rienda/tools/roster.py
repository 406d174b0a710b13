"""Which tools are declared to the model."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from importlib import import_module
from typing import Any

from rienda.core.errors import UsageError, did_you_mean
from rienda.tools.contract import Tool

DEFAULT = ("read", "write", "edit", "bash")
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
    """Plain names replace the roster, and `+name` and `-name` adjust it."""
    signed = [name for name in change if name.startswith(("+", "-"))]
    if signed and len(signed) < len(change):
        raise UsageError(f"the roster {','.join(change)} mixes plain names with + and -; use one kind")
    names = dict.fromkeys(roster if signed else ())
    for item in change:
        if (name := item[1:] if signed else item) not in BUILT_IN:
            raise UsageError(f"there is no tool named {name!r}; {did_you_mean(name, BUILT_IN)}")
        if item.startswith("-"):
            names.pop(name, None)
        else:
            names[name] = None
    return list(names)


def exclude(tools: Iterable[Tool[Any]], patterns: Sequence[str]) -> list[Tool[Any]]:
    return [tool for tool in tools if not any(fnmatchcase(tool.name, pattern) for pattern in patterns)]


def built_in(name: str) -> Tool[Any]:
    module, kind = BUILT_IN[name]
    tool: Tool[Any] = getattr(import_module(f"rienda.tools.{module}"), kind)()
    return tool
