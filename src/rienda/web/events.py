"""Server-sent events. `base.js` reads them."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from rienda.core.text import to_json

KEEP_ALIVE = b":\n\n"


def frame(data: Any, id: str = "") -> bytes:
    """One event, with `data` as JSON."""
    return (b"id: %b\n" % id.encode() if id else b"") + b"data: %b\n\n" % to_json(data)


class EventStream(Response):
    """Sends `frames` until they end or the client leaves, and then closes the generator.

    The next one is asked for only when the client keeps up, so that nothing piles up for a slow one.
    """

    def __init__(self, frames: AsyncGenerator[bytes, None]) -> None:
        self._frames, self.background = frames, None
        self.raw_headers = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        sending, leaving = asyncio.create_task(self._send(send)), asyncio.create_task(_disconnection(receive))
        try:
            await asyncio.wait([sending, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
            sending.cancel()
            await asyncio.wait([sending])
        if not sending.cancelled():
            sending.result()

    async def _send(self, send: Send) -> None:
        async with contextlib.aclosing(self._frames):
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            async for chunk in self._frames:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body", "body": b""})


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
