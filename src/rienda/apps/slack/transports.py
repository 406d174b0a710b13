"""The two ways in which events arrive. Both acknowledge an event only once it is stored."""

import contextlib
import os
from collections.abc import AsyncIterator
from functools import partial

from aiohttp import web
from slack_sdk.signature import SignatureVerifier
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.web.async_client import AsyncWebClient

from rienda import RiendaError, UsageError
from rienda.apps.slack import filters
from rienda.apps.slack.client import Slack, credential
from rienda.apps.slack.intake import Intake
from rienda.apps.slack.logs import log
from rienda.core.events import Value
from rienda.core.text import from_json

PATH = "/slack/events"


class SocketMode(Value, tag=True):
    api_url: str
    address: str


class EventsApi(Value, tag=True):
    host: str
    port: int


Way = SocketMode | EventsApi


async def choose(slack: Slack, host: str, port: int | None) -> Way:
    """Socket Mode, unless there is a `port`. It tries that way's credential, and takes no event."""
    if port is not None:
        _verifier()
        return EventsApi(host, port)
    opened = await slack.check("SLACK_APP_TOKEN", partial(slack.web.apps_connections_open, app_token=_app_token()))
    return SocketMode(slack.web.base_url, opened["url"])


def receiving(intake: Intake, way: Way) -> contextlib.AbstractAsyncContextManager[int | None]:
    """Gives the port, if it listens on one."""
    return _connected(intake, way) if isinstance(way, SocketMode) else _listening(intake, way)


def _app_token() -> str:
    return credential("SLACK_APP_TOKEN", "the app-level token (xapp-…) of Socket Mode; for the Events API, pass --port")


def _verifier() -> SignatureVerifier:
    return SignatureVerifier(credential("SLACK_SIGNING_SECRET", "the Signing Secret, under Basic Information"))


@contextlib.asynccontextmanager
async def _connected(intake: Intake, way: SocketMode) -> AsyncIterator[None]:
    """The SDK keeps the connection alive, and opens another when Slack asks for that."""

    async def receive(client: AsyncBaseSocketModeClient, request: SocketModeRequest) -> None:
        await intake.receive(request.payload)
        await client.send_socket_mode_response({"envelope_id": request.envelope_id})

    client = SocketModeClient(_app_token(), web_client=AsyncWebClient(base_url=way.api_url))
    client.wss_uri = way.address
    client.socket_mode_request_listeners.append(receive)
    try:
        await client.connect()  # type: ignore[no-untyped-call]
        yield
    finally:
        await client.close()  # type: ignore[no-untyped-call]


@contextlib.asynccontextmanager
async def _listening(intake: Intake, way: EventsApi) -> AsyncIterator[int]:
    """The signature is the guard here, so a proxy in front may use any host name."""
    verifier = _verifier()

    async def receive(request: web.Request) -> web.Response:
        body = await request.read()
        if not filters.passes(filters.ON_REQUEST, filters.Request(body, request.headers, verifier)):
            return web.Response(status=401)
        try:
            payload = from_json(body)
        except ValueError:
            payload = None
        if isinstance(payload, dict) and payload.get("type") == "url_verification":
            return web.json_response({"challenge": payload.get("challenge")})
        try:
            await intake.receive(payload)
        except RiendaError as error:
            log.error("an event is left for Slack to send again: %s", error)
            return web.Response(status=503)
        return web.Response()

    app = web.Application()
    app.router.add_post(PATH, receive)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        yield await _bind(runner, way.host, way.port)
    finally:
        await runner.cleanup()


async def _bind(runner: web.AppRunner, host: str, port: int) -> int:
    try:
        await web.TCPSite(runner, host, port).start()
    except (OSError, OverflowError) as error:
        reason = os.strerror(number) if (number := getattr(error, "errno", 0) or 0) > 0 else error
        raise UsageError(f"cannot listen on {host}, port {port}: {reason}") from None
    return int(runner.addresses[0][1])
