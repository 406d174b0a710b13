"""How many tokens something takes, where no provider has counted it yet."""

import re

from rienda.core.messages import AssistantMessage, Call, Message, Prefix, ToolSpec
from rienda.core.text import to_json

# Roughly where tokenizers cut. Going by length alone would miss hashes, numbers and CJK text by a factor of three.
_TOKEN = rb"(?s) ?[A-Z]?[a-z]{1,7}| ?[A-Z]{1,2}|\s{1,8}| ?[^\w\s]{1,2}|."
_SAMPLES, _SAMPLE_LENGTH = 512, 1024  # a longer text is judged by pieces that are spread over it
_FRAMING_TOKENS, _IMAGE_TOKENS = 8, 1_500


def estimate(text: str) -> int:
    if len(text) > _SAMPLES * _SAMPLE_LENGTH:
        step = len(text) // _SAMPLES
        sample = "".join(text[at * step : at * step + _SAMPLE_LENGTH] for at in range(_SAMPLES))
        return estimate(sample) * len(text) // len(sample)
    return len(re.findall(_TOKEN, text.encode(errors="replace")))


def weigh(item: Message | Prefix | ToolSpec) -> int:
    if isinstance(item, Prefix):
        return estimate(item.system) + sum(map(weigh, item.tools))
    return estimate(_text(item)) + _overhead(item)


def ceiling(item: Message | Prefix | ToolSpec) -> int:
    """A token for each byte: never less than `weigh` gives, and far cheaper to work out."""
    if isinstance(item, Prefix):
        return len(item.system.encode(errors="replace")) + sum(map(ceiling, item.tools))
    return len(_text(item).encode(errors="replace")) + _overhead(item)


def clip(text: str, tokens: int) -> str:
    """A start of `text` that takes about `tokens`, and no more."""
    text = text[: tokens * 8]
    while (taken := estimate(text)) > tokens:
        text = text[: len(text) * tokens * 98 // (taken * 100)]  # a little short, or it would take many rounds
    return text


def _text(item: Message | ToolSpec) -> str:
    if isinstance(item, AssistantMessage):
        return "".join(part.name + part.arguments if isinstance(part, Call) else part.text for part in item.parts)
    return to_json(item).decode() if isinstance(item, ToolSpec) else item.text


def _overhead(item: Message | ToolSpec) -> int:
    return _FRAMING_TOKENS + (0 if isinstance(item, AssistantMessage | ToolSpec) else _IMAGE_TOKENS * len(item.images))
