"""Keeps a sandbox's long-lived worker alive, and inside the boundary that is in force."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from rienda.core.boundary import Boundary
from rienda.environment.link import Worker
from rienda.environment.sandbox import Activity
from rienda.environment.survey import Hit

W = TypeVar("W", bound=Worker, covariant=True)


class Resident(Generic[W]):
    """The one worker that outlasts a call. Its confinement cannot be changed, so it is replaced instead.

    Background jobs end with it, and the model is told why. `worker` is the latest, which may have ended.
    """

    def __init__(
        self,
        worker: W,
        boundary: Boundary,
        start: Callable[[Boundary, Sequence[Hit]], Awaitable[W]],
        activity: Activity,
        *,
        mounted: Sequence[Hit] | None = None,
        if_lost: str = "the sandbox stopped",
    ) -> None:
        """`mounted` is what `worker` has mounts over, on a tier that shields paths in that way."""
        self.worker, self._boundary, self._start = worker, boundary, start
        self._activity, self._if_lost = activity, if_lost
        self._mounted = None if mounted is None else set(mounted)
        self._replacing = asyncio.Lock()
        self._outgrown = False  # whether it was started inside another boundary
        self._retiring: asyncio.Task[None] | None = None

    async def get(self, hits: Sequence[Hit] = ()) -> W:
        """A living worker that shields all of `hits`."""
        while self._outgrown and self._retiring:
            await asyncio.shield(self._retiring)
        async with self._replacing:
            outdated = self._mounted is not None and not self._mounted.issuperset(hits)
            if outdated or not self.worker.alive:
                await self.end("a hidden or protected file changed" if outdated else self._if_lost)
                self.worker = await self._start(self._boundary, hits)
                self._mounted = None if self._mounted is None else set(hits)
            return self.worker

    async def end(self, cause: str) -> None:
        await self.worker.close()
        if self._activity.has_jobs:
            self._activity.has_jobs = False
            self._activity.notes.append(f"Background jobs were ended, because {cause}.")

    def move(self, boundary: Boundary, look_back: Callable[[], Awaitable[None]]) -> None:
        """Begins to end the worker; the next one is inside `boundary`. `look_back` gets to see what its jobs did."""

        async def retire(earlier: asyncio.Task[None] | None) -> None:
            if earlier:
                await earlier
            async with self._replacing:
                if self._outgrown:
                    await self.worker.close()
                    await look_back()
                    await self.end("the mode changed")
                self._outgrown = False

        self._boundary, self._outgrown = boundary, True
        self._retiring = asyncio.create_task(retire(self._retiring))

    async def close(self) -> None:
        if self._retiring:
            await asyncio.gather(self._retiring, return_exceptions=True)
        await self.worker.close()
