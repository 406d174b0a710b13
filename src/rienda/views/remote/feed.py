"""Follows an agent, and keeps the browsers up to date at a pace that costs the agent next to nothing."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

from rienda.core.entries import Checked, RequestFailed, Result
from rienda.core.errors import RiendaError
from rienda.core.events import Event, TextDelta
from rienda.core.history import Changed, Moved
from rienda.core.messages import Message, ToolResult
from rienda.harness.agent import Agent
from rienda.views.desk import Request
from rienda.views.driver import Driver
from rienda.views.remote import blocks
from rienda.views.remote.board import Role
from rienda.views.remote.conversation import Conversation
from rienda.views.remote.links import Link, Links
from rienda.views.remote.privacy import Privacy
from rienda.web.events import KEEP_ALIVE, frame

_PAUSE_SECONDS = 0.05  # between an event and the update that carries it
_PAUSE_PER_STREAM = 0.001  # a crowd gets fewer and larger updates, so its share of the event loop stays small
_WOKEN_AT_ONCE = 4
_LOOK_SECONDS = 1  # the queue and the footer change without an event
_KEEP_ALIVE_SECONDS = 15


class Feed:
    """On the agent's own path an event is only added to a list."""

    def __init__(self, driver: Driver, links: Links) -> None:
        self._driver, self._links, self._loop = driver, links, asyncio.get_running_loop()
        self._events: list[Event] = []
        self._sleepers: list[asyncio.Future[None]] = []  # streams that have sent all there is
        self._timer: asyncio.TimerHandle | None = None
        self._soon = False
        self._agent: Agent | None = None
        self._unsubscribe: Callable[[], None] = lambda: None
        self._revision = 0  # of the files and the checks
        self._changes: dict[Role, asyncio.Task[str]] = {}
        driver.work.listeners.append(self._hear)

    def follow(self, agent: Agent | None) -> None:
        """Draws everything again from the journal, with today's secrets. None: the agent is about to close."""
        if self._agent and not agent:
            self.update()
        self._unsubscribe()
        self._agent = agent
        if agent is None:
            return
        self._unsubscribe = agent.subscribe(self._hear)
        privacy = Privacy(agent.boundary, agent.state.cwd)
        self.conversation = Conversation({**agent.secrets, **self._links.secrets}, privacy)
        self._state: dict[str, Any] = {}
        self._open: set[str] = set()  # the ids of the requests on the page
        self._events = [*agent.history.entries()]
        self._outdate_changes()
        self._name = agent.history.name
        self._mid_reply = agent.state.running
        self.update()
        if not (agent.state.running or self._driver.work.busy):
            self.conversation.end_open_calls()

    def close(self) -> None:
        self.follow(None)
        self._driver.work.listeners.remove(self._hear)
        if self._timer:
            self._timer.cancel()
        self.wake()

    def update(self) -> None:
        events, self._events = self._events, []
        if (agent := self._agent) is None:
            return
        for event in _joined(events):
            self.conversation.feed(event)
            if isinstance(event, Changed | Checked | Result) or (isinstance(event, ToolResult) and event.written):
                self._outdate_changes()
        self._show_requests(self._driver.desk.waiting)
        self._show_state(agent)
        self.wake()
        self._schedule(soon=False)

    def wake(self) -> None:
        """Has every stream look at the board, and at its link."""
        sleepers, self._sleepers = self._sleepers, []
        self._rouse(sleepers)

    def _rouse(self, sleepers: list[asyncio.Future[None]]) -> None:
        """A few in each round of the event loop, so that the agent never waits behind the whole crowd."""
        for sleeper in sleepers[:_WOKEN_AT_ONCE]:
            if not sleeper.cancelled():
                sleeper.set_result(None)
        if rest := sleepers[_WOKEN_AT_ONCE:]:
            self._loop.call_soon(self._rouse, rest)

    async def stream(self, link: Link, cursor: str) -> AsyncGenerator[bytes, None]:
        link.streams += 1
        try:
            yield KEEP_ALIVE
            spoke = time.monotonic()
            while True:
                if link.ended:
                    yield frame({"ended": link.ended})
                    return
                if found := self.conversation.board.after(cursor, link.role):
                    event, cursor = found
                    yield event
                    spoke = time.monotonic()
                    await asyncio.sleep(0)
                elif time.monotonic() - spoke > _KEEP_ALIVE_SECONDS:
                    yield KEEP_ALIVE
                    spoke = time.monotonic()
                else:
                    self._sleepers.append(woken := self._loop.create_future())
                    await woken
        finally:
            link.streams -= 1

    async def changes(self, role: Role) -> str:
        """The last checks and the diff, as HTML. However many ask, it is made once for each state of the files."""
        if role not in self._changes:
            self._changes[role] = asyncio.create_task(self._draw_changes(role))
        return await asyncio.shield(self._changes[role])

    async def _draw_changes(self, role: Role) -> str:
        agent, pen, checked = self._driver.work.agent, self.conversation.pens[role], self.conversation.last_checks
        try:
            workspace, patch = agent.state.workspace or "", await agent.history.diff()
            files = await asyncio.to_thread("".join, blocks.changes(pen, patch, workspace))
        except RiendaError as error:
            files = blocks.note(pen, str(error))
        return (blocks.checks(pen, checked) if checked else "") + (files or blocks.note(pen, "No files have changed."))

    def _outdate_changes(self) -> None:
        self._revision += 1
        self._changes = {}

    def _hear(self, event: Event) -> None:
        if isinstance(event, Moved):
            self.follow(self._agent)
        elif not (self._mid_reply and isinstance(event, TextDelta)):  # a reply whose start was missed comes whole
            self._mid_reply &= not isinstance(event, Message | RequestFailed | Result)
            self._events.append(event)
            if not self._soon:
                self._schedule(soon=True)

    def _schedule(self, *, soon: bool) -> None:
        if self._timer:
            self._timer.cancel()
        pause = max(_PAUSE_SECONDS, self._links.streams * _PAUSE_PER_STREAM) if soon else _LOOK_SECONDS
        self._timer, self._soon = self._loop.call_later(pause, self.update), soon

    def _show_requests(self, waiting: list[Request]) -> None:
        board, earlier = self.conversation.board, self._open
        self._open = {request.id for request in waiting}
        for gone in earlier - self._open:
            board.remove(f"request {gone}")
        for request in waiting:
            if request.id not in earlier:
                board.put(f"request {request.id}", partial(self._draw_request, request))

    def _draw_request(self, request: Request, role: Role) -> dict[str, Any]:
        return {"html": blocks.open_request(self.conversation.pens[role], request), "request": request.id}

    def _show_state(self, agent: Agent) -> None:
        state, clean = agent.state, self.conversation.censor.clean
        if not state.running:
            self._name = agent.history.name
        common: dict[str, Any] = {
            "title": clean(self._name or os.path.basename(state.cwd)),
            "model": clean(state.model.rpartition("/")[2]),
            "cost": state.usage.cost,
            "tokens": state.tokens,
            "window": state.window,
            "unconfined": state.sandbox in ("none", "off"),
            "busy": self._driver.work.busy or state.running,
            "revision": self._revision,
        }
        own = {
            "queued": [clean(blocks.persons_words(text)) for text in (*state.steering, *state.follow_ups)],
            "statuses": [*map(clean, agent.extensions.statuses)],
            "watchers": self._links.current["watch"].streams,
        }
        if (now := {"watch": common, "control": common | own}) != self._state:
            self._state = now
            self.conversation.board.put("state", lambda role: {"state": now[role] | {"role": role}})


def _joined(events: Iterable[Event]) -> Iterator[Event]:
    """With each run of text deltas as one."""
    for kind, grouped in groupby(events, type):
        run = list(grouped)
        if kind is TextDelta:
            run = [TextDelta(text="".join(each.text for each in run if isinstance(each, TextDelta)))]
        yield from run
