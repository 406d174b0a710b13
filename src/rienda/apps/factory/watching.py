"""Works on the labelled issues, several at once, with nobody present."""

import asyncio
from collections import Counter
from collections.abc import Callable

from rienda import RiendaError, UsageError
from rienda.apps.factory.commands import Busy, advance
from rienda.apps.factory.factory import Factory
from rienda.apps.factory.purse import Purse
from rienda.apps.factory.status import Status
from rienda.forge.hosting.contract import Issue

_MOST_ERRORS = 3  # in a row, of one issue


class Watch:
    """`changed` hears each status that is new. Once the money is spent, approved work is still merged."""

    def __init__(
        self, factory: Factory, label: str, jobs: int, usd: float, changed: Callable[[Status], object]
    ) -> None:
        factory.purse = Purse(usd, jobs)
        self._factory, self._label, self._changed = factory, label, changed
        self._slots = asyncio.Semaphore(jobs)
        self._working: set[str] = set()
        self._errors = Counter[str]()
        self.statuses: dict[str, Status] = {}

    async def once(self) -> None:
        issues = await self._due()
        async with asyncio.TaskGroup() as group:
            self._begin(group, issues)

    async def forever(self, seconds: float) -> None:
        issues = await self._due()  # a mistake in the setup ends it now; a later outage does not
        async with asyncio.TaskGroup() as group:
            while True:
                self._begin(group, issues)
                await asyncio.sleep(seconds)
                try:
                    issues = await self._due()
                except RiendaError as error:
                    issues = []
                    self._factory.report("", str(error))

    async def _due(self) -> list[Issue]:
        await self._factory.base()
        issues = await self._factory.forge.issues(self._label)
        return [issue for issue in issues if issue.key not in self._working and self._errors[issue.key] < _MOST_ERRORS]

    def _begin(self, group: asyncio.TaskGroup, issues: list[Issue]) -> None:
        for issue in issues:
            self._working.add(issue.key)
            group.create_task(self._work(issue))

    async def _work(self, issue: Issue) -> None:
        key = issue.key
        try:
            async with self._slots:
                status = await advance(self._factory, issue)
        except Busy:
            return
        except RiendaError as error:
            self._errors[key] += _MOST_ERRORS if isinstance(error, UsageError) else 1
            self._factory.report(key, str(error))
            return
        finally:
            self._working.discard(key)
        self._errors[key] = {"error": self._errors[key] + 1, "limit": _MOST_ERRORS}.get(status.state, 0)
        if self.statuses.get(key) != status:
            self.statuses[key] = status
            self._changed(status)

    @property
    def had_errors(self) -> bool:
        return any(self._errors.values())
