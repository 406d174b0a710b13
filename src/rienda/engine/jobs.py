"""Commands that run on after their call has been answered."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable

from rienda.core.errors import UsageError
from rienda.core.events import Value


class Job(Value):
    number: int
    command: str
    started: float


class Jobs:
    """For a session. They all end with its sandbox."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._running: dict[Job, asyncio.Task[object]] = {}

    def adopt(self, command: str, watch: Callable[[Job], Awaitable[object]]) -> Job:
        """`watch` returns when the job has ended, and stops the job if it is cancelled."""

        async def follow() -> object:
            try:
                return await watch(job)
            finally:
                del self._running[job]

        job = Job(next(self._numbers), command, time.time())
        self._running[job] = asyncio.create_task(follow())
        return job

    def list(self) -> list[Job]:
        return [*self._running]

    async def stop(self, number: int) -> None:
        if (task := next((task for job, task in self._running.items() if job.number == number), None)) is None:
            raise UsageError(f"no job {number} is running")
        await asyncio.sleep(0)  # a task that has not begun would be cancelled without stopping its job
        task.cancel()
        await asyncio.wait([task])

    async def close(self) -> None:
        await asyncio.gather(*(self.stop(job.number) for job in self.list()), return_exceptions=True)
