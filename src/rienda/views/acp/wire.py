"""The SDK's transport, on rienda's own pipes. Nothing here waits for the editor to read."""

import asyncio
from collections.abc import Callable
from typing import Any

from acp import RequestError

from rienda.core.errors import UsageError
from rienda.core.text import from_json, scrub
from rienda.views.feed import Feed
from rienda.views.inlet import Inlet
from rienda.views.json_lines import json_line
from rienda.views.outlet import Outlet

Json = dict[str, Any]


class Wire:
    """`on_session` hears of each session whose id has just reached the editor.

    When the input ends, `on_end` is to stop what would last. The requests that are open still get their responses.
    """

    def __init__(
        self, inlet: Inlet, outlet: Outlet, on_session: Callable[[str], object], on_end: Callable[[], object]
    ) -> None:
        self._inlet, self._outlet, self._on_session = inlet, outlet, on_session
        self.feed, self._on_end = Feed(outlet), on_end
        self._unanswered, self._answered = 0, asyncio.Event()

    async def receive(self) -> Json | None:
        while True:
            try:
                if (line := await self._inlet.line()) is None:
                    break
                if isinstance(message := from_json(line), dict):
                    self._unanswered += message.get("method") is not None and "id" in message
                    return dict(scrub(message)) if b"\\u" in line else message
                error = RequestError.invalid_request({"details": "a message is a JSON object"})
            except (ValueError, RecursionError, UsageError) as cause:
                error = RequestError.parse_error({"details": str(cause)})
            self._unanswered += 1
            await self.send({"jsonrpc": "2.0", "id": None, "error": error.to_error_obj()})
        await asyncio.sleep(0)  # the last request takes its first step
        self._on_end()
        while self._unanswered:
            self._answered.clear()
            await self._answered.wait()
        return None

    async def send(self, message: Json) -> None:
        """After all the updates that came before it."""
        await self.feed.caught_up()
        self._outlet.write(json_line(message))
        self._unanswered -= "method" not in message
        self._answered.set()
        if isinstance(result := message.get("result"), dict) and "sessionId" in result:
            self._on_session(result["sessionId"])

    def update(self, session: str, update: Json) -> None:
        """For use from the feed. Updates are most of the traffic, so they skip the SDK's models."""
        params = {"sessionId": session, "update": update}
        self._outlet.write(json_line({"jsonrpc": "2.0", "method": "session/update", "params": params}))

    async def close(self) -> None:
        pass
