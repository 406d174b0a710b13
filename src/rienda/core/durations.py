"""Lengths of time, as people type them."""

import re

from rienda.core.errors import UsageError

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}


def seconds_in(text: str) -> float:
    parts = re.findall(r"(\d+(?:\.\d+)?)([hms]?)", text)
    if not parts or "".join(map("".join, parts)) != text or not all(unit for _, unit in parts[:-1]):
        raise UsageError(f"{text!r} is not a time such as 90, 10m or 1h30m")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
