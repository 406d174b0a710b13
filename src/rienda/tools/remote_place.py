"""A place on another machine. Rules are judged on paths as they resolve there."""

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from rienda.environment.remote.link import Lookup, Resolved
from rienda.environment.remote.sandbox import RemoteSandbox
from rienda.tools.contract import Place

T = TypeVar("T")


class RemotePlace(Place):
    own_sandbox: RemoteSandbox
    answers: dict[Lookup, Resolved | None] = {}  # noqa: RUF012

    def resolve(self, path: str, through_link: bool) -> Resolved:
        """Until the other side has been asked, a path stands for itself."""
        return self.answers.setdefault((path, through_link), None) or (path, path)

    async def describe(self, effects: Callable[[Place], T]) -> T:
        """Describes the call to learn which paths it names, asks about all of them at once, and describes it again.

        A `cd` through a link gives the paths after it new names, which takes another turn.
        """
        place = replace(self, answers={})
        while True:
            described = effects(place)
            if not (unknown := [lookup for lookup, answer in place.answers.items() if answer is None]):
                return described
            place.answers.update(zip(unknown, await self.own_sandbox.resolve(unknown), strict=True))

    async def lacks(self, folder: str) -> bool:
        ((real, existing),) = await self.own_sandbox.resolve([(folder, True)])
        return real != existing
