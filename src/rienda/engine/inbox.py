"""Messages that arrive while the agent works."""

import asyncio
from collections import deque
from collections.abc import Callable

from rienda.core.entries import Custom
from rienda.core.messages import UserMessage


class Inbox:
    """Steering and notes enter before the next request. A follow-up waits until the run would end, and enters alone."""

    def __init__(self) -> None:
        self.steering: deque[UserMessage] = deque()
        self.follow_ups: deque[UserMessage] = deque()
        self.notes: deque[UserMessage] = deque()  # not the person's, such as a background job's result
        self.records: deque[Custom] = deque()  # they follow the person's next message, so that undo takes back both
        self.overhearing: list[Callable[[UserMessage], None]] = []  # each is given the steering as it arrives
        self._arrived = asyncio.Event()

    def steer(self, message: UserMessage) -> None:
        self.steering.append(message)
        self._arrived.set()
        for overhear in self.overhearing:
            overhear(message)

    async def steered(self) -> None:
        """Returns once steering is waiting."""
        while not self.steering:
            self._arrived.clear()
            await self._arrived.wait()

    def next(self) -> UserMessage | None:
        """Takes the person's first queued message."""
        queue = self.steering or self.follow_ups
        return queue.popleft() if queue else None

    def take_back(self) -> list[str]:
        """Empties the person's queues, and returns what they held."""
        texts = [message.text for message in (*self.steering, *self.follow_ups)]
        self.steering.clear()
        self.follow_ups.clear()
        self.records.clear()
        return texts
