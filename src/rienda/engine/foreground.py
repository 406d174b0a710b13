"""Waits for a command, but not at a person's expense: steering sends it to the background."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from rienda.core.messages import UserMessage
from rienda.core.text import one_line
from rienda.engine.jobs import Job
from rienda.engine.output import Bounds, Capture
from rienda.engine.setup import Setup
from rienda.tools.contract import Output

_PATIENCE_SECONDS = 1  # most commands are over by then, and their result is worth more than the wait
_POLL_SECONDS = 1


class Foreground:
    """For one run. `gave_way` is set when a command has been sent to the background."""

    def __init__(self, setup: Setup, bounds: Bounds) -> None:
        self._setup, self._bounds = setup, bounds
        self.gave_way = False

    async def run(self, command: str, running: Coroutine[Any, Any, Output], capture: Capture, patient: bool) -> Output:
        """Code that made a call needs its whole result, so it is `patient`."""
        task = asyncio.create_task(running)
        try:
            if not (await asyncio.wait([task], timeout=None if patient else _PATIENCE_SECONDS))[0]:
                await self._until_done_or_steered(task)
        except asyncio.CancelledError:
            await _stop(task)
        if task.cancelled():
            raise asyncio.CancelledError
        if task.done():
            if group := task.result().survivors:
                self._setup.jobs.adopt(command, lambda _: self._watch_group(group))
            return task.result()
        self.gave_way = self._setup.place.sandbox.activity.has_jobs = True
        job = self._setup.jobs.adopt(command, lambda job: self._watch_task(job, task))
        note = (
            f"[The user sent a message, so this goes on in the background as job {job.number}. Its result will follow.]"
        )
        return Output("\n".join(filter(None, (capture.so_far().rstrip("\n"), note))))

    async def _until_done_or_steered(self, task: asyncio.Task[Output]) -> None:
        steered = asyncio.create_task(self._setup.inbox.steered())
        try:
            await asyncio.wait([task, steered], return_when=asyncio.FIRST_COMPLETED)
        finally:
            steered.cancel()

    async def _watch_task(self, job: Job, task: asyncio.Task[Output]) -> None:
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            await _stop(task)
        heading = f"Background job {job.number} has ended: {one_line(job.command)}"
        text = f"{heading}\n{self._bounds.bound(task.result().text) or '[No output]'}"
        self._setup.inbox.notes.append(UserMessage(text=text, source="harness"))
        self._setup.session.notify(heading)

    async def _watch_group(self, group: int) -> None:
        """What a command left running with `&`."""
        sandbox = self._setup.place.sandbox
        try:
            while await sandbox.signal_group(group, 0):
                await asyncio.sleep(_POLL_SECONDS)
        except asyncio.CancelledError:
            await sandbox.end_group(group)


async def _stop(task: asyncio.Task[Output]) -> None:
    task.cancel()
    await asyncio.wait([task])
