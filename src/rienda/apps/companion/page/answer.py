"""The answer to a message, as server-sent events. A write costs far more than a token does, so it makes few."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from rienda.apps.companion.companion import Piece
from rienda.web.events import EventStream, frame

_HEAD_START_SECONDS = 0.2
_GATHERING_SECONDS = 0.1  # after the first token


class Answer(Response):
    """The turn ends when the visitor leaves. A slow one does not hold it up: a reply can wait here whole."""

    def __init__(self, turn: Callable[[Callable[[Piece], None]], Coroutine[None, None, None]]) -> None:
        self._take_turn, self._frames, self._due = turn, bytearray(), asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The stream is opened while the model thinks, so that in a crowd nobody's request waits for that."""
        turn = asyncio.create_task(self._take_turn(self._show))
        turn.add_done_callback(lambda _: self._due.set())
        head_start = turn.get_loop().call_later(_HEAD_START_SECONDS, self._due.set)
        try:
            await self._due.wait()
            await EventStream(self._gathered(turn))(scope, receive, send)
        finally:
            head_start.cancel()
            if turn.cancel():
                await asyncio.wait([turn])

    def _show(self, piece: Piece) -> None:
        self._frames += frame(piece)
        self._due.set()

    async def _gathered(self, turn: asyncio.Task[None]) -> AsyncGenerator[bytes, None]:
        while await self._due.wait() and not turn.done():
            self._due.clear()
            if gathered := bytes(self._frames):
                self._frames.clear()
                yield gathered
                await asyncio.sleep(_GATHERING_SECONDS)
        turn.result()
        yield bytes(self._frames) + frame({"kind": "end"})
