"""What is under way while the person goes on giving commands: a run, and commands that take time."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from rienda.core.entries import Result
from rienda.core.errors import RiendaError
from rienda.core.events import Event
from rienda.harness.agent import Agent

T = TypeVar("T")


class Settled(Event, kw_only=True, tag="agent_settled"):
    """Nothing is under way any more. After a failure, the messages that were still queued come back as `unsent`."""

    errors: tuple[str, ...] = ()  # of commands; a run's are in its `run_end`
    unsent: tuple[str, ...] = ()


class Work:
    """One for a session, whatever the number of views. Once all of it has ended, queued messages are sent.

    `current` gives the agent, or None while no session is open. Each of `listeners` hears when all has settled.
    """

    def __init__(self, current: Callable[[], Agent | None]) -> None:
        self._current = current
        self.listeners: list[Callable[[Settled], object]] = []
        self._tasks: set[asyncio.Task[Any]] = set()
        self._run: asyncio.Task[Result | None] | None = None
        self._errors: list[str] = []
        self._failed = False

    @property
    def agent(self) -> Agent:
        if (agent := self._current()) is None:
            raise RiendaError("no session is open")
        return agent

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def start(self, label: str, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """`label` is for a view that shows what is under way."""
        self._tasks.add(task := asyncio.create_task(work, name=label))
        task.add_done_callback(self._ended)  # also of a task that is cancelled before its first step
        return task

    def send_queued(self) -> None:
        if not self.busy and self._has_queued():
            self._run = self.start("Working", self._answer())

    def stop(self) -> list[str]:
        """Returns the messages that were queued.

        Nothing is cancelled twice, and a run is asked to stop, so that each can clean up after itself.
        """
        if not self.busy:
            return []
        agent = self.agent
        unsent = agent.abort()
        for task in self._tasks:
            if not task.cancelling() and not (task is self._run and agent.state.running):
                task.cancel()
        return unsent

    async def settled(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def close(self) -> None:
        self.stop()
        await self.settled()

    def _has_queued(self) -> bool:
        state = self.agent.state
        return bool(state.steering or state.follow_ups)

    async def _answer(self) -> Result | None:
        """With its messages taken back meanwhile, a run would tell the model to continue."""
        return await self.agent.run() if self._has_queued() else None

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.remove(task)
        if task.cancelled():  # the abort emptied the queue, so what is in it now was sent afterwards
            pass
        elif error := task.exception():
            self._errors.append(explain(error))
        else:
            self._failed |= isinstance(outcome := task.result(), Result) and outcome.status in ("error", "limit")
        if self.busy:
            return
        errors, failed, agent = tuple(self._errors), self._failed, self._current()
        self._errors, self._failed = [], False
        unsent = agent.take_back() if agent and (errors or failed) else ()
        if agent:
            self.send_queued()
        if not self.busy:
            for listener in tuple(self.listeners):
                listener(Settled(errors=errors, unsent=tuple(unsent)))


def explain(error: BaseException) -> str:
    return str(error) if isinstance(error, RiendaError) else f"unexpected failure, which is a bug: {error!r}"
