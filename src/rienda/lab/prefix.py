"""What each part of the prefix costs, as the provider counts it."""

import asyncio
import re
from collections.abc import Iterator

from msgspec.structs import replace

from rienda.core.errors import RiendaError
from rienda.core.messages import Prefix, ToolSpec, UserMessage
from rienda.core.usage import Usage
from rienda.harness.prefix_cost import Account, account_of, estimated, listed_skills
from rienda.harness.window import Window
from rienda.models.contract import Draft, Model, ModelError, Request
from rienda.policy.limits import Limits
from rienda.state.journal import new_id

_GREETING = UserMessage(text="Say OK.")
_SHORTEST_REPLY = 16
# Providers add a preamble once there is any tool. A part is counted on top of this, so that none is charged for it.
_BARE = Prefix(system="Be brief.", tools=(ToolSpec("noop", "Does nothing.", {"type": "object", "properties": {}}),))


class Counter:
    """Asks the provider. The replies are cut short, and no call in them is run."""

    def __init__(self, model: Model) -> None:
        self._model, self._session = model, new_id()
        self._counts: dict[tuple[str, tuple[str, ...]], int] = {}
        self.spent = Usage()

    async def account(self, window: Window) -> Account:
        prefix = window.prefix()
        requests = [await self._request(prefix), await self._request(prefix)]
        parts, bare = estimated(window).parts[1:], await self._count(_BARE)
        pieces = zip(parts, _pieces(prefix), strict=True)
        counted = [replace(part, tokens=await self._count(piece) - bare) for part, piece in pieces]
        return replace(account_of(prefix, requests[0].prompt, counted), requests=requests)

    async def _count(self, prefix: Prefix) -> int:
        """A part that several rosters share is paid for once."""
        if (key := (prefix.system, tuple(map(repr, prefix.tools)))) not in self._counts:
            self._counts[key] = (await self._request(prefix)).prompt
        return self._counts[key]

    async def _request(self, prefix: Prefix, retries: int = 3) -> Usage:
        model, draft = self._model, Draft(lambda: None, lambda _: None, lambda _: None)
        request = Request(
            prefix, [_GREETING], {}, self._session, lambda _: None, Limits().idle_seconds, _SHORTEST_REPLY
        )
        try:
            await model.respond(request, draft)
        except ModelError as error:
            if error.kind != "transient" or not retries:
                raise
            await asyncio.sleep(min(60, 2 if error.retry_after is None else error.retry_after))
            return await self._request(prefix, retries - 1)
        if (usage := draft.usage) is None or not usage.prompt:
            raise RiendaError(f"{model.name} does not report its tokens; leave out --live for an estimate")
        usage = replace(usage, cost=model.tariff.price(usage.prompt).cost(usage) if model.tariff else None)
        self.spent += usage
        return usage


def _pieces(prefix: Prefix) -> Iterator[Prefix]:
    """Each file, skill and tool by itself, on top of the bare prefix."""
    patterns = (rf'(?s)<instructions file="{re.escape(path)}">\n.*?\n</instructions>' for path in prefix.files)
    files = [found[0] for pattern in patterns if (found := re.search(pattern, prefix.system))]
    for text in (*files, *(line for _, line in listed_skills(prefix))):
        yield replace(_BARE, system=f"{_BARE.system}\n{text}")
    yield from (replace(_BARE, tools=(*_BARE.tools, tool)) for tool in prefix.tools)
