"""Takes events in: filters them, and stores those that may be owed an answer."""

from collections.abc import Callable, Mapping
from pathlib import Path

from rienda.apps.slack import filters
from rienda.apps.slack.client import Identity
from rienda.apps.slack.config import Channel
from rienda.apps.slack.messages import Message
from rienda.apps.slack.store import Store


class Intake:
    """`hand_on` gets each message that is stored."""

    def __init__(
        self, data: Path, channels: Mapping[str, Channel], me: Identity, hand_on: Callable[[Message], object]
    ) -> None:
        self._store, self._channels, self._me, self._hand_on = Store(data), channels, me, hand_on

    async def receive(self, payload: object) -> None:
        """When it returns, the event is dropped or on the disk, and may be acknowledged. If it raises, it must not."""
        message = Message.of(payload)
        if not (filters.passes(filters.ON_EVENT, message) and message):
            return
        arrival = filters.Arrival(message, self._me, self._channels, self._store)
        if filters.passes(filters.BEFORE_STORING, arrival, message):
            self._store.add(message)
            self._hand_on(message)
        await self._store.flush()  # also for a duplicate, whose first copy may still be on its way there

    def close(self) -> None:
        self._store.close()
