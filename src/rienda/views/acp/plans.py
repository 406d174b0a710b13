"""The editor's plan panel: the to-do list, or until there is one, the steps of the plan that plan mode wrote."""

import re
from collections.abc import Iterator
from typing import Literal

import msgspec

from rienda.core.entries import Custom
from rienda.views.acp.wire import Json


class _Item(msgspec.Struct):
    text: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


class _Record(msgspec.Struct):
    """The fields of both records. The last record of a name is its whole state."""

    version: Literal[1]
    items: list[_Item] = []
    stage: str = ""
    text: str = ""


def is_planning(record: Custom) -> bool:
    return bool((plan := _read(record)) and plan.stage == "planning")


def updates(record: Custom) -> Iterator[Json]:
    if record.name not in ("todo", "plan") or (state := _read(record)) is None:
        return
    items = state.items if record.name == "todo" or state.stage == "dropped" else list(map(_Item, _steps(state.text)))
    if record.name == "todo" or state.text:
        entries = [{"content": item.text, "status": item.status, "priority": "medium"} for item in items]
        yield {"sessionUpdate": "plan", "entries": entries}


def _steps(markdown: str) -> list[str]:
    """The first line of each item that is not indented. Numbered ones, if there are any."""
    return re.findall(r"(?m)^\d+[.)] +(.+)", markdown) or re.findall(r"(?m)^[-*+] +(.+)", markdown)


def _read(record: Custom) -> _Record | None:
    """Any extension may record under these names."""
    try:
        return msgspec.convert(record.data, _Record)
    except msgspec.ValidationError:
        return None
