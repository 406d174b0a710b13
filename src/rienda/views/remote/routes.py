"""What a browser may ask for. Each route decides by the link's token, whatever the page has drawn."""

from collections import OrderedDict

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from rienda.core.errors import RiendaError, UsageError
from rienda.core.text import to_json
from rienda.views import commands
from rienda.views.driver import Driver
from rienda.views.remote.feed import Feed
from rienda.views.remote.links import Link, Links
from rienda.web.assets import asset_routes
from rienda.web.events import EventStream
from rienda.web.tokens import bearer_token

MOST_WATCHERS = 250  # each takes a file descriptor from the agent's process
_REMEMBERED = 200


class Choose(commands.Command, kw_only=True, tag="choose"):
    """Answers a question with the option at this position. The page has the options only as they were drawn."""

    request: str
    option: int


_PageCommand = (
    commands.Prompt
    | commands.Steer
    | commands.FollowUp
    | commands.Abort
    | commands.ClearQueue
    | commands.Approve
    | commands.AnswerQuestion
    | Choose
)
_decode = msgspec.json.Decoder(_PageCommand).decode


class Routes:
    def __init__(self, driver: Driver, links: Links, feed: Feed) -> None:
        self._driver, self._links, self._feed = driver, links, feed
        self._done: OrderedDict[commands.CommandId, bytes] = OrderedDict()  # responses, by their command's id
        routes = [
            Route("/api/events", self._events),
            Route("/api/calls/{key}", self._call),
            Route("/api/changes", self._changes),
            Route("/api/commands", self._command, methods=["POST"]),
            *asset_routes("rienda.views.remote.page"),
        ]
        self.app = Starlette(routes=routes, exception_handlers={RiendaError: _refuse, ClientDisconnect: _refuse})

    def _link(self, request: Request) -> Link:
        if link := self._links.find(bearer_token(request.headers)):
            return link
        raise HTTPException(401, "This link is incomplete, or no longer works.")

    async def _events(self, request: Request) -> Response:
        link = self._link(request)
        if link.role == "watch" and link.streams >= MOST_WATCHERS:
            raise HTTPException(503, f"This session already has {MOST_WATCHERS} watchers.")
        return EventStream(self._feed.stream(link, request.query_params.get("after", "")))

    async def _call(self, request: Request) -> Response:
        role = self._link(request).role
        if (html := self._feed.conversation.in_full(request.path_params["key"], role)) is not None:
            return PlainTextResponse(html)
        raise HTTPException(404, "There is no such call.")

    async def _changes(self, request: Request) -> Response:
        html = await self._feed.changes(self._link(request).role)
        self._link(request)
        return PlainTextResponse(html)

    async def _command(self, request: Request) -> Response:
        """A command whose `id` has been carried out is only answered again, so a page may repeat it safely."""
        if self._link(request).role != "control":
            raise HTTPException(403, "A watch link can send nothing.")
        body = await request.body()
        self._link(request)
        try:
            command = _decode(body)
        except (ValueError, RecursionError) as error:
            raise HTTPException(400, f"That is not a command: {error}") from None
        if (response := self._done.get(command.id)) is None:
            response = to_json(await self._driver.apply(self._checked(command)))
            self._feed.update()
            if command.id is not None:
                self._done[command.id] = response
                if len(self._done) > _REMEMBERED:
                    self._done.popitem(last=False)
        return Response(response, media_type="application/json")

    def _checked(self, command: _PageCommand) -> commands.AgentCommand:
        if isinstance(command, Choose):
            asked = (getattr(each, "options", ()) for each in self._driver.desk.waiting if each.id == command.request)
            if (option := dict(enumerate(next(asked, ()))).get(command.option)) is None:
                raise UsageError("that is no option of an open question; it may have been answered or withdrawn")
            return commands.AnswerQuestion(request=command.request, answer=option)
        if isinstance(command, commands.Message):
            self._driver.require_known(command.message)
        return command


async def _refuse(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 409)
