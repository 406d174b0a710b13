"""Messages that a person sends while the agent works."""

from collections import deque


class Inbox:
    """Steering enters before the next request. A follow-up waits until the run would end, and enters alone."""

    def __init__(self) -> None:
        self.steering: deque[str] = deque()
        self.follow_ups: deque[str] = deque()

    def take_back(self) -> list[str]:
        """Empties both queues, and returns what they held."""
        messages = [*self.steering, *self.follow_ups]
        self.steering.clear()
        self.follow_ups.clear()
        return messages
