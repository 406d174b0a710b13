"""From HTTP to the page's calls: the token, the decoding of arguments, and failures in the library's language."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from rienda.apps.library.page import views
from rienda.apps.library.page.api import Api, Asked, Filed, Key, Named, Place
from rienda.apps.library.page.inbox import Answers
from rienda.apps.library.words import Damaged, Words
from rienda.core.errors import RiendaError
from rienda.core.text import to_json
from rienda.web.assets import asset_routes
from rienda.web.tokens import bearer_token, same_token

_STALE_LINK = Words(
    "Este enlace ya no vale. Usa el que muestra «rienda library serve».",
    "This link is no longer valid. Use the one that “rienda library serve” shows.",
)


def application(api: Api, token: str) -> Starlette:
    library = api.library

    def route(name: str, method: str, respond: Callable[[Request], Awaitable[object]]) -> Route:
        async def endpoint(request: Request) -> Response:
            if not same_token(bearer_token(request.headers), token):
                return PlainTextResponse(library.say(_STALE_LINK), 401)
            try:
                return Response(to_json(await respond(request)), media_type="application/json")
            except Damaged as error:
                return PlainTextResponse(library.say(error.words), 409)
            except (RiendaError, msgspec.DecodeError, RecursionError) as error:
                return PlainTextResponse(str(error), 400)

        return Route(f"/api/{name}", endpoint, methods=[method])

    def post(name: str, kind: type, call: Callable[[Any], Awaitable[object]]) -> Route:
        async def respond(request: Request) -> object:
            return await call(msgspec.json.decode(await request.body(), type=kind))

        return route(name, "POST", respond)

    async def upload(request: Request) -> str:
        return await api.upload(request.query_params.get("name", ""), await request.body())

    routes = [
        route("state", "GET", lambda _: api.state()),
        route("cards", "GET", lambda _: to_thread(views.cards, api.finder)),
        route("upload", "POST", upload),
        post("card", Named, lambda named: to_thread(views.card, library, named.id)),
        post("original", Place, lambda at: to_thread(views.original, library, at.id, at.start, at.end)),
        post("search", Asked, api.search),
        post("ask", Asked, api.ask),
        post("add", Answers, api.inbox.add),
        post("set-aside", Filed, lambda filed: api.inbox.set_aside(filed.file)),
        post("redo", Named, lambda named: api.inbox.redo(named.id)),
        post("withdraw", Named, api.withdraw),
        post("model", Key, lambda given: api.connection.connect(given.key, given.provider)),
    ]
    return Starlette(routes=[*routes, *asset_routes(__package__)])
