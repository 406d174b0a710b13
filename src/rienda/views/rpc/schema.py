"""The JSON Schema of all that `--mode json` prints and `--mode rpc` takes and prints, made from the types."""

from functools import reduce
from operator import or_
from typing import Any, TypedDict, get_args

import msgspec

from rienda.core.compaction import Compaction
from rienda.core.entries import KnownEntry
from rienda.core.events import Entry, Event
from rienda.harness.model_choices import ModelChoice
from rienda.views import commands, outcomes
from rienda.views.rpc import requests
from rienda.views.work import Settled

VERSION = 1


class Models(TypedDict):
    models: list[ModelChoice]


_DATA: dict[type[commands.Command], type] = {
    commands.Prompt: outcomes.Taken,
    commands.Steer: outcomes.Taken,
    commands.FollowUp: outcomes.Taken,
    commands.Abort: outcomes.Unsent,
    commands.ClearQueue: outcomes.Unsent,
    commands.GetState: outcomes.SessionState,
    commands.GetEntries: outcomes.Entries,
    commands.GetMessages: outcomes.Messages,
    commands.GetTree: outcomes.Tree,
    commands.GetCommands: outcomes.SlashCommands,
    commands.GetDiff: outcomes.Diff,
    commands.Fork: outcomes.Forked,
    commands.Rewind: outcomes.Rewound,
    commands.Compact: Compaction,
    commands.SetModel: outcomes.ChosenModel,
    commands.SetMode: outcomes.ChosenMode,
    requests.NewSession: requests.Opened,
    requests.SwitchSession: requests.Opened,
    requests.Bash: requests.Ran,
    requests.GetModels: Models,
}


def schema() -> dict[str, Any]:
    """Any one line. `#/$defs/Command` is what a client writes, and `#/$defs/Output` what it reads."""
    passing = {kind for kind in Event.__subclasses__() if kind.__module__.startswith("rienda.core.")} - {Entry}
    events = reduce(or_, sorted(passing, key=lambda kind: kind.__name__), KnownEntry | Settled)
    kinds = get_args(requests.RpcCommand)
    (command, event, entry, _, *data), definitions = msgspec.json.schema_components(
        [requests.RpcCommand, events, KnownEntry, commands.Response, *(_DATA.get(kind) for kind in kinds)]
    )
    definitions["Response"]["allOf"] = [
        {"if": {"properties": {"command": {"const": kind.__struct_config__.tag}}}, "then": {"properties": {"data": of}}}
        for kind, of in zip(kinds, data, strict=True)
    ]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"rienda's events and commands, version {VERSION}",
        **_one_of("Command", "Output"),
        "$defs": {
            "Command": {"anyOf": command["anyOf"]},
            "Output": _one_of("Event", "Response"),
            **definitions,
            "Event": {"anyOf": event["anyOf"]},  # these two in place of the bare base classes, which fields name
            "Entry": {"anyOf": entry["anyOf"]},
        },
    }


def _one_of(*names: str) -> dict[str, Any]:
    return {"anyOf": [{"$ref": f"#/$defs/{name}"} for name in names]}
