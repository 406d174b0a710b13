"""What a model's tokens cost."""

import time
from typing import Annotated

from msgspec import Meta

from rienda.core.events import Value
from rienda.core.usage import Usage

Rate = Annotated[float, Meta(ge=0, le=1e9)]


class Price(Value, forbid_unknown_fields=True):
    """USD per million tokens. Cached tokens cost the same as input unless they have a rate of their own."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None

    def cost(self, usage: Usage) -> float:
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        total = usage.input * self.input + usage.cache_read * read + usage.cache_write * write
        return (total + usage.output * self.output) / 1e6


class Band(Value):
    """A price that applies from a minute of the UTC day, to prompts above a size."""

    price: Price
    from_minute: int = 0
    above_tokens: int = -1


class Tariff(Value):
    """Bands in ascending order. The last one that applies gives the price."""

    bands: Annotated[tuple[Band, ...], Meta(min_length=1)]

    @classmethod
    def flat(cls, price: Price) -> "Tariff":
        return cls((Band(price),))

    def price(self, prompt_tokens: int) -> Price:
        minute = time.time() % 86_400 // 60
        return next(b.price for b in reversed(self.bands) if b.from_minute <= minute and b.above_tokens < prompt_tokens)


FREE = Tariff.flat(Price(0, 0))
