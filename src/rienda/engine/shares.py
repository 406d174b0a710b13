"""What fills the context, by category."""

import re
from collections import Counter
from collections.abc import Iterator

from rienda.core.events import Value
from rienda.core.messages import AssistantMessage, ToolResult
from rienda.state.context import Context
from rienda.state.tokens import estimate, weigh

_CONTEXT_FILE = re.compile(r'^<instructions file="([^\n]*)">\n.*?\n</instructions>', re.DOTALL | re.MULTILINE)
_SOURCES = {"person": "your messages", "shell": "your commands", "harness": "notes from rienda"}


class Share(Value):
    name: str
    tokens: int


def breakdown(context: Context) -> list[Share]:
    """A provider counts only the whole, so the estimates are scaled to add up to `context.tokens`."""
    weights = Counter[str]()
    for name, tokens in _weights(context):
        weights[name] += tokens
    shares, weight_left, tokens_left = [], weights.total(), context.tokens
    for name, weight in (+weights).items():
        shares.append(share := Share(name, round(tokens_left * weight / weight_left)))
        weight_left, tokens_left = weight_left - weight, tokens_left - share.tokens
    return shares


def _weights(context: Context) -> Iterator[tuple[str, int]]:
    yield from _with_files("system prompt", context.prefix.system)
    yield "tool schemas", sum(map(weigh, context.prefix.tools))
    for message in context.messages:
        if isinstance(message, AssistantMessage):
            yield "replies", weigh(message)
        elif isinstance(message, ToolResult):
            yield "tool results", weigh(message)
        elif message.files:
            yield from _with_files(_SOURCES[message.source], message.text)
        else:
            yield "summary" if message is context.summary else _SOURCES[message.source], weigh(message)


def _with_files(name: str, text: str) -> Iterator[tuple[str, int]]:
    yield name, estimate(_CONTEXT_FILE.sub("", text))
    yield from ((file[1], estimate(file[0])) for file in _CONTEXT_FILE.finditer(text))
