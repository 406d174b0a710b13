"""What a sandbox sets up on the host, whatever its tier, and the search for the best tier that starts there."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack

from rienda.core.boundary import Boundary
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.environment.guard import Guard
from rienda.environment.launch import Launcher
from rienda.environment.link import Worker, WorkerLost
from rienda.environment.sandbox import Recipe
from rienda.environment.scratch import Scratch
from rienda.environment.services import Gate
from rienda.environment.survey import Hit, Survey
from rienda.environment.tiers import Tier, how_to_get_bubblewrap


class Started(Value):
    """`worker` runs inside `boundary`, which is `whole` or narrower. `refusals` say why no better tier started."""

    tier: Tier
    whole: Boundary
    boundary: Boundary
    worker: Worker
    refusals: dict[Tier, str]


class Premises:
    """The private folders, the launcher, and a guard unless the person supplies the boundary.

    Making one blocks. However far that gets, `cleanup` undoes it.
    """

    def __init__(self, boundary: Boundary, recipe: Recipe, gate: Gate, cleanup: AsyncExitStack) -> None:
        self._tiers: Sequence[Tier] = recipe.tiers if boundary.enforced else ("none",)
        scratch = cleanup.enter_context(Scratch())
        self.launcher = Launcher(scratch, boundary, recipe, gate)
        cleanup.push_async_callback(self.launcher.close)
        self.survey: Survey | None = None
        self.guard: Guard | None = None
        if boundary.enforced:
            self.survey = Survey(self.launcher.boundary)
            cleanup.callback(self.survey.close)
            aside = recipe.aside or f"{scratch}-set-aside"  # beside it, because it must outlive the session
            self.guard = Guard(self.survey, boundary.workspace, recipe.git_folders, f"{scratch}/kept", aside)
        self.first_hits = self.hits()

    def hits(self) -> list[Hit]:
        return self.guard.hits() if self.guard else []

    @property
    def upgrade(self) -> str:
        return how_to_get_bubblewrap(installed=self.launcher.bubblewrap is not None)

    async def start(self, narrowed: Callable[[Boundary], Boundary]) -> Started:
        """Starts the first worker, on the first tier that works."""
        await self.launcher.serve()
        refusals: dict[Tier, str] = {}
        for tier in self._tiers:
            boundary = narrowed(whole := self.launcher.boundary_on(tier))
            try:
                worker = await self.launcher.start(tier, boundary, self.first_hits)
            except WorkerLost as reason:
                refusals[tier] = str(reason)
            else:
                return Started(tier, whole, boundary, worker, refusals)
        causes = "; ".join(f"{tier}: {reason}" for tier, reason in refusals.items())
        remedy = self.upgrade if "bubblewrap" in refusals else 'set sandbox.tier to "auto"'
        raise RiendaError(f"the sandbox did not start ({causes}). To fix it: {remedy}")
