"""An RPC line gives a command that means the same when written again, or else a refusal that can be sent."""

import json

from rienda.core.text import to_json
from rienda.views.commands import Response
from rienda.views.rpc.requests import parse

WORDS = [
    "type",
    "id",
    "prompt",
    "abort",
    "message",
    "data",
    "\xff",
    "\\ud83d",
    '"',
    "{",
    "[",
    "}",
    "NaN",
    "\0",
    "1e999",
]
_COMMANDS = [
    {"type": "prompt", "id": 1, "message": "a", "images": [{"data": "YQ=="}], "streamingBehavior": "steer"},
    {"type": "approve", "id": "a", "request": "r", "allowed": True, "note": "\ud83d"},
    {"type": "get_entries", "id": 1, "since": 3},
    {"type": "set_mode", "mode": "ask"},
]


def check(source):
    line = json.dumps(source.spoiled(source.pick(_COMMANDS))).encode()
    at = source.pick(range(len(line)))
    parsed = parse(source.give(line[:at] + source.bytes() + line[at:]))
    if isinstance(parsed, Response):
        assert json.loads(to_json(parsed))["error"]
    else:
        assert parse(to_json(parsed)) == parsed
