"""Admits the messages that arrive together in one transaction, since its commit costs more than all the rest."""

import asyncio

from rienda.apps.companion.config import Limits
from rienda.apps.companion.store import Admission, Refused, Store, Visitor


class Admissions:
    def __init__(self, store: Store, limits: Limits) -> None:
        self._store, self._limits = store, limits
        self._waiting: dict[asyncio.Future[Admission], Visitor] = {}

    def admit(self, visitor: Visitor) -> asyncio.Future[Admission]:
        """Decided in the event loop's next round. It raises Refused, or what the store raised."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._decide)
        self._waiting[decision := loop.create_future()] = visitor
        return decision

    def _decide(self) -> None:
        waiting = {decision: visitor for decision, visitor in self._waiting.items() if not decision.cancelled()}
        self._waiting.clear()
        try:
            outcomes = self._store.admit(waiting.values(), self._limits)
        except Exception as error:
            for decision in waiting:
                decision.set_exception(error)
            return
        for decision, outcome in zip(waiting, outcomes, strict=True):
            if isinstance(outcome, Refused):
                decision.set_exception(outcome)
            else:
                decision.set_result(outcome)
