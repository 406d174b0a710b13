"""The web chat. Importing it needs the `web` extra."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from rienda import RiendaError
from rienda.apps.companion.companion import Companion
from rienda.apps.companion.page.answer import Answer
from rienda.apps.companion.page.visitors import Visitors
from rienda.apps.companion.reports import remembered
from rienda.core.events import Value
from rienda.core.text import from_json, to_json
from rienda.web.assets import asset_routes
from rienda.web.server import Site, serving

_UPLOAD_SECONDS = 30
_BYTES_PER_CHARACTER = 12  # at most, in JSON: an escaped surrogate pair
_TIDYING_SECONDS = 60

_log = logging.getLogger("rienda.companion")


class _Said(Value):
    message: str


@contextlib.asynccontextmanager
async def serving_chat(companion: Companion, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator[Site]:
    chat, options = _Chat(companion), companion.config.options
    routes = [
        Route("/message", chat.message, methods=["POST"]),
        Route("/session", chat.session),
        Route("/profile", chat.profile),
        Route("/erase", chat.erase, methods=["POST"]),
    ]
    app = Starlette(routes=[*routes, *asset_routes(__package__)], exception_handlers={RiendaError: chat.failed})
    largest = options.limits.message_characters * _BYTES_PER_CHARACTER + 100
    async with serving(app, host=host, port=port, url=options.web.url, max_body=largest) as site:
        tidying = asyncio.create_task(_tidy(companion))
        try:
            yield site
        finally:
            tidying.cancel()


async def _tidy(companion: Companion) -> None:
    """What is past its time goes even if nobody writes."""
    while True:
        await asyncio.sleep(_TIDYING_SECONDS)
        try:
            companion.tidy()
        except RiendaError as error:
            _log.error("%s", error)


class _Chat:
    def __init__(self, companion: Companion) -> None:
        self._companion, self._config, self._visitors = companion, companion.config, Visitors(companion)

    async def session(self, request: Request) -> Response:
        """All that the page starts with. Only here is an identity given out, and it costs no storage."""
        config, (visitor, cookie) = self._config, self._visitors.welcome(request)
        earlier = self._companion.conversation(visitor.user)
        page = {
            "name": config.persona.name,
            "language": visitor.language,
            "texts": {name: config.text(name, visitor.language) for name in config.texts},
            "longest": config.options.limits.message_characters,
            "earlier": [(exchange.message, exchange.reply.text) for exchange in earlier],
        }
        return _json(page, {"set-cookie": cookie} if cookie else None)

    async def message(self, request: Request) -> Response:
        visitor = self._visitors.known(request)
        try:
            said = msgspec.convert(from_json(await _body(request)), _Said)
        except ValueError:
            raise HTTPException(400, 'Expected {"message": "text"}.') from None
        return Answer(partial(self._companion.answer, visitor, said.message))

    async def profile(self, request: Request) -> Response:
        return _json(remembered(self._companion, self._visitors.known(request)))

    async def erase(self, request: Request) -> Response:
        """The identity stays: a new one would bring new limits."""
        visitor = self._visitors.known(request)
        await _body(request)
        self._companion.erase(visitor.user)
        return _json(remembered(self._companion, visitor))

    async def failed(self, request: Request, error: Exception) -> Response:
        _log.error("%s", error)
        return Response(self._config.text("failed", None), 503, media_type="text/plain")


async def _body(request: Request) -> bytes:
    """No form of another site can send this type, even from a browser that states no origin."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Expected application/json.")
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            return await request.body()
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The request did not arrive whole.") from None


def _json(value: Any, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(value), headers=headers, media_type="application/json")
