"""When the guard looks at the protected paths, and what follows if one has changed."""

import asyncio
from collections.abc import Callable, Sequence

from rienda.core.boundary import Boundary
from rienda.environment.guard import Guard
from rienda.environment.link import Worker
from rienda.environment.resident import Resident
from rienda.environment.sandbox import Activity, Supervisor
from rienda.environment.survey import Hit

_CAUSE = "a protected path changed"


class Protection:
    """What a call changes is undone. Between calls a change is the person's own, unless a job could have made it."""

    def __init__(
        self,
        guard: Guard,
        resident: Resident[Worker],
        activity: Activity,
        supervisor: Callable[[], Supervisor],
        *,
        mounted: bool,
    ) -> None:
        self._guard, self._resident, self._activity, self._supervisor = guard, resident, activity, supervisor
        self._mounted = mounted
        self._asking = asyncio.Lock()

    def before_call(self, boundary: Boundary, hits: Sequence[Hit]) -> None:
        self._guard.remember(boundary, hits, mounted=self._mounted)

    async def after_call(self, granted: Boundary, usual: Boundary) -> None:
        await self._undo()
        if granted.grants:  # they have ended
            self._guard.remember(usual, self._guard.hits(), mounted=self._mounted)

    async def between_calls(self) -> None:
        """Asks whether a change is the person's. The jobs are ended first, so that what is shown is what stays."""
        activity, guard = self._activity, self._guard
        if not (activity.has_jobs or self._asking.locked()):
            return
        try:
            async with self._asking:
                if activity.has_jobs and guard.changes() and not activity.throwaways:
                    await self._resident.end(_CAUSE)
                    if (paths := guard.changes()) and await self._supervisor().vouch(*guard.describe(paths)):
                        guard.accept(paths)
        finally:
            await self._undo()

    async def _undo(self) -> None:
        if self._asking.locked() or not (notes := self._guard.undo()):
            return
        if (reverted := self._guard.reverted) and self._activity.has_jobs:  # one of them could do it again
            await self._resident.end(_CAUSE)
            notes += self._guard.undo()
        notes = list(dict.fromkeys(notes))
        self._activity.notes += notes
        self._activity.warnings += notes
        if reverted:
            self._supervisor().notify(" ".join(notes))
