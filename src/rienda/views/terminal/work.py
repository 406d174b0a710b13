"""The session's work, as the terminal shows it: a spinner, failures, and messages given back to the editor."""

import asyncio
import time
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

from rienda.harness.agent import Agent
from rienda.views.terminal.display import Activity, Display
from rienda.views.terminal.screen import Screen
from rienda.views.terminal.sessions import Sessions
from rienda.views.work import Work

T = TypeVar("T")

_TICK_SECONDS = 0.1


class ShownWork(Work):
    def __init__(self, sessions: Sessions, screen: Screen, display: Display) -> None:
        super().__init__(lambda: sessions.current)
        self._sessions, self._screen, self._display = sessions, screen, display
        self._activities: dict[asyncio.Task[Any], Activity] = {}
        self._ticking: asyncio.TimerHandle | None = None
        self.listeners.append(lambda settled: self.give_back(settled.unsent))
        self.listeners.append(display.feed)

    @property
    def agent(self) -> Agent:
        return self._sessions.agent

    def start(self, label: str, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = super().start(label, work)
        self._activities[task] = Activity(label, time.monotonic())
        self._show()
        return task

    def give_back(self, messages: Sequence[str]) -> None:
        for text in reversed(messages):
            self._screen.editor.restore(text)

    async def close(self) -> None:
        self.give_back(self.stop())
        await self.settled()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        del self._activities[task]
        if not task.cancelled():
            with self._display.reporting():
                task.result()
        super()._ended(task)
        self._show()
        self._display.look_around()

    def _show(self) -> None:
        self._screen.working, self._display.activity = self.busy, next(iter(self._activities.values()), None)
        self._screen.refresh()
        if self._ticking:
            self._ticking.cancel()
        self._ticking = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._show) if self.busy else None
