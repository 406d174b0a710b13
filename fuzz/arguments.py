"""However a call's arguments are split, stream rules see the same strings: for valid JSON, those that it holds."""

import json

from rienda.batteries.stream_rules.strings import Strings

WORDS = [
    '{"a":',
    '"',
    '"',
    ",",
    ":",
    "[",
    "]",
    "{",
    "}",
    "\\",
    "\\\\",
    "\\n",
    "\\u",
    "d83d",
    "de00",
    "00e9",
    "x",
    "😀",
    "\n",
]


def strings(pieces):
    reader = Strings()
    return "".join(text + "|" * ends for piece in pieces for _, text, ends in reader.feed(piece))


def held(value):
    if isinstance(value, dict | list):
        return "".join(map(held, value.values() if isinstance(value, dict) else value))
    return f"{value}|".replace("\ud83d", "\ufffd") if isinstance(value, str) else ""


def check(source):
    value, broken = source.value(), source.text()
    assert strings(source.split(json.dumps(value))) == held(value)
    assert strings(source.split(broken)) == strings([broken])
