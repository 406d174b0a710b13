"""The latest turns of recent conversations. They are in memory only, and bounded in number, size and age."""

import time
from collections import OrderedDict

from rienda.apps.companion.config import Limits
from rienda.apps.companion.replies import Reply
from rienda.core.events import Value

_IDLE_SECONDS = 3600


class Exchange(Value):
    message: str
    reply: Reply


class Histories:
    """By the number of a profile, which an erasure retires, even if another process made it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._kept: OrderedDict[int, tuple[float, list[Exchange]]] = OrderedDict()  # the stalest first

    def expire(self) -> None:
        stale = time.monotonic() - _IDLE_SECONDS
        while self._kept and next(iter(self._kept.values()))[0] < stale:
            self._kept.popitem(last=False)

    def of(self, number: int | None) -> list[Exchange]:
        return self._kept[number][1] if number and number in self._kept else []

    def add(self, number: int, exchange: Exchange) -> None:
        exchanges, room = [*self.of(number), exchange], self._limits.history_characters
        if _size(exchanges) > room:  # half goes at once, since each cut costs the provider's cache
            while _size(exchanges) > (room // 2 if len(exchanges) > 1 else room):
                del exchanges[0]
        self._kept[number] = time.monotonic(), exchanges
        self._kept.move_to_end(number)
        if len(self._kept) > self._limits.conversations:
            self._kept.popitem(last=False)

    def forget(self, number: int) -> None:
        self._kept.pop(number, None)


def _size(exchanges: list[Exchange]) -> int:
    return sum(len(each.message) + len(each.reply.remembered) for each in exchanges)
