"""Money that agents who work at once draw on, so that together they cannot overspend it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf


@dataclass
class Share:
    usd: float
    spent: float = 0.0


class Purse:
    """`shares` is how many agents may work at once."""

    def __init__(self, usd: float | None = None, shares: int = 1) -> None:
        self._free, self._shares = inf if usd is None else usd, shares

    @contextlib.contextmanager
    def share(self) -> Iterator[Share]:
        """An equal part of what nobody holds. What is left of it comes back."""
        share = Share(self._free / max(self._shares, 1))
        held = 0.0 if share.usd == inf else share.usd
        self._free, self._shares = self._free - held, self._shares - 1
        try:
            yield share
        finally:
            self._free, self._shares = self._free + held - share.spent, self._shares + 1
