"""Text that is safe to store, send and show, whatever produced it."""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import msgspec

from rienda.core.nesting import TooDeep, shallow

_encode = msgspec.json.Encoder().encode
_PLAIN = b"\t\n" + bytes(range(0x20, 0x7F))


def scrub(value: Any) -> Any:
    """`value` with the surrogates in its strings paired up, and lone ones replaced."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {scrub(key): scrub(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [scrub(item) for item in value]
    return value


def to_json(value: Any) -> bytes:
    """Compact JSON on one line. A lone surrogate, which UTF-8 cannot hold, becomes U+FFFD."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(scrub(msgspec.to_builtins(value)))


def from_json(text: str | bytes) -> Any:
    """Parses JSON as models write it: raw line breaks and lone surrogates may stand in strings.

    Raises ValueError. Nothing is ever completed or repaired.
    """
    try:
        value = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        import json

        try:
            value = json.loads(text, strict=False)
        except RecursionError:
            raise TooDeep from None
    return shallow(value)


@cache
def _controls() -> re.Pattern[str]:
    sequences = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
    return re.compile(sequences + r"|[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f]")


def inert(text: str) -> str:
    """`text` without escape sequences or control characters, tabs and line feeds aside."""
    if text.isascii() and not text.encode().translate(None, _PLAIN):  # many times quicker than the search
        return text
    return _controls().sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def visible(text: str) -> str:
    """What is approved must be what is seen, so a control or direction character is spelt out rather than dropped."""
    return "".join(char if char.isprintable() or char in "\n\t" else repr(char)[1:-1] for char in text)


def without_credentials(text: str) -> str:
    """`text` without the user, password or token of any URL in it."""
    return re.sub(r"(?i)\b(https?://)[^/\s]*@", r"\1", text)


def one_line(text: str, width: int = 100) -> str:
    """The start of `text`, on one line of at most `width` characters."""
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width and len(text) <= width * 4 else line[: width - 1] + "…"


def without_middle(text: str, most: int) -> str:
    """Of a text that has more than `most` characters, the start and the end."""
    return text if len(text) <= most else f"{text[: most // 2]}\n[…]\n{text[-(most // 2) :]}"


def first_few(names: Sequence[str], most: int) -> str:
    """`a, b and 3 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def numbered(name: str) -> Iterator[str]:
    """`name`, `name-2`, `name-3` and so on, for whoever looks for one that is free."""
    yield name
    yield from (f"{name}-{number}" for number in itertools.count(2))


def dollars(amount: float) -> str:
    """In cents, or finer for less than a dollar."""
    return f"${amount:,.{4 if 0 < abs(amount) < 1 else 2}f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
