"""What is under way while the person goes on typing: a run, and commands that take time."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

from rienda.core.entries import Result
from rienda.views.terminal.display import Activity, Display
from rienda.views.terminal.screen import Screen
from rienda.views.terminal.sessions import Sessions

_TICK_SECONDS = 0.1


class Work:
    """Once all of it has ended, queued messages are sent, or after a failure given back."""

    def __init__(self, sessions: Sessions, screen: Screen, display: Display) -> None:
        self._sessions, self._screen, self._display = sessions, screen, display
        self._tasks: dict[asyncio.Task[object], Activity] = {}
        self._run: asyncio.Task[object] | None = None
        self._ticking: asyncio.TimerHandle | None = None
        self._failed = False

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def start(self, label: str, work: Coroutine[Any, Any, object]) -> asyncio.Task[object]:
        task = asyncio.create_task(work)
        self._tasks[task] = Activity(label, time.monotonic())
        task.add_done_callback(self._ended)  # also of a task that is cancelled before its first step
        self._show()
        return task

    def send_queued(self) -> None:
        if not self.busy and self._has_queued():
            self._run = self.start("Working", self._answer())

    def take_back(self) -> None:
        for text in reversed(self._sessions.agent.take_back()):
            self._screen.editor.restore(text)

    def stop(self) -> None:
        """Nothing is cancelled twice, and a run is asked to stop, so that each can clean up after itself."""
        if not self.busy:
            return
        self.take_back()
        agent = self._sessions.agent
        agent.abort()
        for task in self._tasks:
            if not task.cancelling() and not (task is self._run and agent.state.running):
                task.cancel()

    async def close(self) -> None:
        self.stop()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _has_queued(self) -> bool:
        state = self._sessions.agent.state
        return bool(state.steering or state.follow_ups)

    async def _answer(self) -> Result | None:
        """With its messages taken back meanwhile, a run would tell the model to continue."""
        return await self._sessions.agent.run() if self._has_queued() else None

    def _ended(self, task: asyncio.Task[object]) -> None:
        del self._tasks[task]
        if not task.cancelled():  # Esc emptied the queue, so what is in it now was sent afterwards
            self._failed |= bool(task.exception())
            with self._display.reporting():
                outcome = task.result()
                self._failed |= isinstance(outcome, Result) and outcome.status in ("error", "limit")
        self._show()
        self._display.look_around()
        if self.busy:
            return
        failed, self._failed = self._failed, False
        if self._sessions.current:
            if failed:
                self.take_back()
            self.send_queued()

    def _show(self) -> None:
        self._screen.working, self._display.activity = self.busy, next(iter(self._tasks.values()), None)
        self._screen.refresh()
        if self._ticking:
            self._ticking.cancel()
        self._ticking = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._show) if self.busy else None
