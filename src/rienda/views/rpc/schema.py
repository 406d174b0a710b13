"""The JSON Schema of all that `--mode json` prints and `--mode rpc` takes and prints, made from the types."""

from functools import reduce
from operator import or_
from typing import Any

import msgspec

from rienda.core.entries import KnownEntry
from rienda.core.events import Entry, Event
from rienda.views.commands import Response
from rienda.views.rpc.requests import RpcCommand
from rienda.views.work import Settled

VERSION = 1


def schema() -> dict[str, Any]:
    """Any one line. `#/$defs/Command` is what a client writes, and `#/$defs/Output` what it reads."""
    passing = {kind for kind in Event.__subclasses__() if kind.__module__.startswith("rienda.core.")} - {Entry}
    events = reduce(or_, sorted(passing, key=lambda kind: kind.__name__), KnownEntry | Settled)
    (command, event, _), definitions = msgspec.json.schema_components([RpcCommand, events, Response])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"rienda's events and commands, version {VERSION}",
        **_one_of("Command", "Output"),
        "$defs": {
            "Command": {"anyOf": command["anyOf"]},
            "Output": _one_of("Event", "Response"),
            **definitions,
            "Event": {"anyOf": event["anyOf"]},  # in place of the bare base class, which `child_event` names
        },
    }


def _one_of(*names: str) -> dict[str, Any]:
    return {"anyOf": [{"$ref": f"#/$defs/{name}"} for name in names]}
