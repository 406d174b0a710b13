"""Prices and context windows from genai-prices.

Importing it costs more than the rest of a start, so what it says of a model is cached until the package changes or
a price that it announces takes effect.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
import time
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec

from rienda.core.events import Value
from rienda.models.prices import Band, Price, Tariff

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

_NOT_FOR_CHAT = (
    r"embed|moderat|guard|audio|realtime|live|tts|transcri|whisper|voice|voxtral|image|imagine|ocr|search"
    r"|computer-use|banana|robotics|omni|turbo-instruct|\.ft-|^(ft:|text-|ada|babbage|curie|davinci)"
)


class Facts(Value):
    tariff: Tariff | None = None
    context: int | None = None
    expires: float | None = None


class _Cached(Value):
    key: str  # the question, and which installation of the package answered it
    facts: Facts


def look_up(provider: str, model: str, cache_folder: str | None) -> Facts:
    spec = find_spec("genai_prices")
    if cache_folder is None or spec is None or spec.origin is None:
        return _ask_catalogue(provider, model)
    key = f"{provider}/{model!a} {os.stat(spec.origin).st_mtime_ns}"
    path = os.path.join(cache_folder, f"{provider}-{quote(model, safe='', errors='replace')[:200]}.v1.json")
    with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
        cached = msgspec.json.decode(file.read(), type=_Cached)
        if cached.key == key and time.time() < (cached.facts.expires or math.inf):
            return cached.facts
    facts = _ask_catalogue(provider, model)
    with contextlib.suppress(OSError):
        os.makedirs(cache_folder, mode=0o700, exist_ok=True)
        with open(path, "wb") as cache:
            cache.write(msgspec.json.encode(_Cached(key, facts)))
    return facts


def chat_models(provider: str) -> dict[str, Facts]:
    """A provider's models at this hour's prices, the highest versions first."""
    from datetime import UTC, datetime

    from genai_prices.data_snapshot import get_snapshot

    listed = next((entry.models for entry in get_snapshot().providers if entry.id == provider), [])
    usable = [model for model in listed if not model.deprecated and not re.search(_NOT_FOR_CHAT, model.id)]
    return {
        model.id: Facts(Tariff(tuple(bands)), model.context_window)
        for model in sorted(usable, key=lambda model: _version(model.id), reverse=True)
        if (bands := _bands(model.get_prices(datetime.now(UTC)), 0))
    }


def _version(model: str) -> tuple[int, int]:
    """(5, 6) for both claude-sonnet-5-6 and gpt-5.6-mini. Dates and sizes are not versions."""
    found = re.search(r"(?<![\d.])(\d)(?:[.-](\d)(?![\db]))?(?![\dbx])", model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def _ask_catalogue(provider: str, model: str) -> Facts:
    from datetime import UTC, datetime, timedelta

    from genai_prices.data_snapshot import get_snapshot

    try:
        _, info = get_snapshot().find_provider_model(model, None, provider, None)
    except LookupError:
        return Facts()
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    bands: list[Band] = []
    previous = None
    for minute in range(0, 24 * 60, 15):
        if (prices := info.get_prices(midnight + timedelta(minutes=minute))) is not previous:
            bands += _bands(prices, minute)
            previous = prices
    constraints = [price.constraint for price in info.prices] if isinstance(info.prices, list) else []
    days = [day for constraint in constraints if (day := getattr(constraint, "start_date", None))]
    coming = [datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp() for day in days if day > midnight.date()]
    known = bool(bands) and bands[0].from_minute == 0
    return Facts(Tariff(tuple(bands)) if known else None, info.context_window, min(coming, default=None))


def _bands(prices: ModelPrice, minute: int) -> list[Band]:
    rates: dict[str, Any] = {name: getattr(prices, f"{name}_mtok", None) for name in Price.__struct_fields__}
    if rates["input"] is None or rates["output"] is None:
        return []

    def rate_above(rate: Any, tokens: int) -> float:
        tiers = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= tokens]
        return float(tiers[-1] if tiers else getattr(rate, "base", rate))

    starts = sorted({-1, *(tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ()))})
    known = {name: rate for name, rate in rates.items() if rate is not None}
    return [Band(Price(**{n: rate_above(r, start) for n, r in known.items()}), minute, start) for start in starts]
