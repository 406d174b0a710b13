"""A chain of models, of which the first that is up answers."""

import math
import time
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from rienda.core.errors import RiendaError
from rienda.models.contract import Draft, Failure, Model, ModelError, Request

# How long a model is left alone after each kind of outage, unless it asks for longer.
_REST_SECONDS: dict[Failure, float] = {"transient": 60, "unreachable": 60, "quota": 3600}


class _Link(Struct):
    name: str
    model: Model | None = None  # opened when it is first needed
    outage: ModelError | None = None
    rests_until: float = 0.0


class Fallback:
    """Its name, tariff and context are those of the model that was last asked. `chosen` names the first.

    A failure is never hidden: it is raised as one to retry at once, so the engine records it, charges it at the right
    price and voids its deltas. The retry then goes to the next model. Whoever opens the models closes them.
    """

    def __init__(self, first: Model, others: Sequence[str], open_model: Callable[[str], Awaitable[Model]]) -> None:
        self._links = [_Link(first.name, first), *map(_Link, others)]
        self.chosen, self._open_model = first.name, open_model
        self._become(first)

    def _become(self, model: Model) -> None:
        self._current, self.name, self.tariff, self.context = model, model.name, model.tariff, model.context

    async def respond(self, request: Request, draft: Draft) -> None:
        link, model = await self._best(draft)
        if model is not self._current:
            self._become(model)
            first = self._links[0]
            draft.on_notice(f"Back to {model.name}." if link is first else f"{model.name} stands in for {first.name}.")
            if request.max_output:
                raise ModelError(f"the reply's allowance is worked out again, for {model.name}", "transient", 0)
        try:
            await model.respond(request, draft)
        except ModelError as error:
            if error.kind not in _REST_SECONDS:
                raise
            link.outage = error
            link.rests_until = time.monotonic() + max(_REST_SECONDS[error.kind], error.retry_after or 0)
            raise await self._passed_on(error, draft) from None
        link.outage, link.rests_until = None, 0.0

    async def _passed_on(self, error: ModelError, draft: Draft) -> ModelError:
        """The error that gets the next model asked. If that one is down too, its own failure says how long to wait."""
        link, model = await self._best(draft)
        if model is self._current:
            return error
        message = f"{error}; trying {model.name}"
        if link.outage is None or link.rests_until <= time.monotonic():
            return ModelError(message, "transient", 0)
        return error if link.outage.kind == "quota" else ModelError(message, link.outage.kind, link.outage.retry_after)

    async def _best(self, draft: Draft) -> tuple[_Link, Model]:
        """The first that is not resting, or else the one whose rest ends soonest."""
        now = time.monotonic()
        while (link := min(self._links, key=lambda link: max(link.rests_until, now))).model is None:
            try:
                link.model = await self._open_model(link.name)
            except RiendaError as error:
                link.rests_until = math.inf
                draft.on_notice(f"{link.name} cannot stand in: {error}")
        return link, link.model

    async def close(self) -> None:
        pass
