"""Tokens and what they cost."""

from __future__ import annotations

from rienda.core.events import Value

BYTES_PER_TOKEN = 4


class Usage(Value):
    """`input` excludes cached tokens, so the fields add up. `cost` is in USD, and None when it is unknown."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cost: float | None = 0.0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input + other.input,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.output + other.output,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )
