"""Paces a session's events to a program that may stop reading. It neither holds up the run nor fills the memory."""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial

from rienda.core.entries import ChildEvent, RequestFailed, Result
from rienda.core.events import Entry, Event, OutputDelta, ReasoningDelta, TextDelta
from rienda.core.messages import AssistantMessage
from rienda.views.outlet import Outlet

MOST_UNREAD = 1 << 20


class Feed:
    """Runs each piece of writing at once while the reader keeps up, and else later, in the same order."""

    def __init__(self, outlet: Outlet) -> None:
        self._outlet, outlet.on_drained = outlet, self._catch_up
        self._held: deque[Callable[[], object]] = deque()

    @property
    def behind(self) -> bool:
        return bool(self._held) or self._outlet.unread > MOST_UNREAD

    def put(self, write: Callable[[], object]) -> None:
        if self.behind:
            self._held.append(write)
        else:
            write()

    def listener(
        self, show: Callable[[Event], object], recall: Callable[[str], Entry | None]
    ) -> Callable[[Event], None]:
        """For one session. A reader that is behind loses progress, and the rest of a reply's deltas.

        It loses no entry: those wait in the journal, from which `recall` reads one by its id.
        """
        skipping = False

        def show_recalled(entry_id: str) -> None:
            if entry := recall(entry_id):
                show(entry)

        def listen(event: Event) -> None:
            nonlocal skipping
            if isinstance(event, TextDelta | ReasoningDelta):
                skipping |= self.behind
                if not skipping:
                    show(event)
            elif not self.behind:
                show(event)
            elif isinstance(event, Entry):
                self._held.append(partial(show_recalled, event.id))
            elif not isinstance(event, OutputDelta | ChildEvent):
                self._held.append(partial(show, event))
            skipping &= not isinstance(event, AssistantMessage | RequestFailed | Result)

        return listen

    async def caught_up(self) -> None:
        """Returns once all that was put so far has reached the outlet."""
        reached = asyncio.Event()
        self.put(reached.set)
        await reached.wait()

    def _catch_up(self) -> None:
        while self._held and self._outlet.unread <= MOST_UNREAD:
            self._held.popleft()()
