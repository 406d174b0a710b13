"""The one limit on how deep JSON and TOML may nest. Within it, code may walk a value by recursion."""

import re
from typing import Any, TypeVar

DEEPEST = 100

# The parser's time and memory grow with the square of a dotted key's length, so that is looked for first.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = rf"(?m)(?:^|[\[{{,])(?:{_KEY_PART}\.){{{DEEPEST}}}"

T = TypeVar("T")


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"it is nested more than {DEEPEST} deep")


def shallow(value: T) -> T:
    """`value`, unless its lists and dicts nest too deeply."""
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    for _ in range(DEEPEST):
        if not level:
            break
        insides = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for inside in insides for item in inside if isinstance(item, (dict, list))]
    if level:
        raise TooDeep
    return value


def from_toml(text: str) -> dict[str, Any]:
    """Raises ValueError."""
    import tomllib

    if text.count(".") >= DEEPEST and re.search(_DEEP_KEY, text):
        raise TooDeep
    try:
        return shallow(tomllib.loads(text))
    except RecursionError:
        raise TooDeep from None
