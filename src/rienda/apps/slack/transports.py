"""The two ways in which events arrive. Both work apart from the turns, and acknowledge an event once it is stored."""

import contextlib
import logging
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
from rienda.apps.slack.bot import Bot
from rienda.apps.slack.client import credential
from rienda.apps.slack.threads import apart
from rienda.core.text import from_json

PATH = "/slack/events"
log = logging.getLogger("rienda.slack")


async def check(bot: Bot, *, socket: bool) -> None:
    """Tries a transport's credential, and takes no event."""
    if socket:
        await _invitation(bot)
    else:
        _verifier()


async def _invitation(bot: Bot) -> tuple[str, str]:
    """The app's token, and the address that it gets us."""
    token = credential(
        "SLACK_APP_TOKEN", "the app-level token (xapp-…) of Socket Mode; for the Events API, pass --port"
    )
    opened = await bot.slack.check("SLACK_APP_TOKEN", partial(bot.slack.web.apps_connections_open, app_token=token))
    return token, opened["url"]


def _verifier() -> SignatureVerifier:
    return SignatureVerifier(credential("SLACK_SIGNING_SECRET", "the Signing Secret, under Basic Information"))


@contextlib.asynccontextmanager
async def socket_mode(bot: Bot) -> AsyncIterator[None]:
    token, address = await _invitation(bot)
    bot.resume()
    async with apart(_connected(bot, token, address)):
        yield


@contextlib.asynccontextmanager
async def events_api(bot: Bot, host: str, port: int) -> AsyncIterator[int]:
    """Gives the port."""
    verifier = _verifier()
    bot.resume()
    async with apart(_listening(bot, verifier, host, port)) as bound:
        yield bound


@contextlib.asynccontextmanager
async def _connected(bot: Bot, token: str, address: str) -> AsyncIterator[None]:
    """The SDK keeps the connection alive, and opens another when Slack asks for that."""

    async def receive(client: AsyncBaseSocketModeClient, request: SocketModeRequest) -> None:
        await intake.receive(request.payload)
        await client.send_socket_mode_response({"envelope_id": request.envelope_id})

    with bot.intake() as intake:
        client = SocketModeClient(token, web_client=AsyncWebClient(base_url=bot.slack.web.base_url))
        client.wss_uri = address
        client.socket_mode_request_listeners.append(receive)
        try:
            await client.connect()  # type: ignore[no-untyped-call]
            yield
        finally:
            await client.close()  # type: ignore[no-untyped-call]


@contextlib.asynccontextmanager
async def _listening(bot: Bot, verifier: SignatureVerifier, host: str, port: int) -> AsyncIterator[int]:
    """The signature is the guard here, so a proxy in front may use any host name."""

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
    with bot.intake() as intake:
        try:
            yield await _bind(runner, host, port)
        finally:
            await runner.cleanup()


async def _bind(runner: web.AppRunner, host: str, port: int) -> int:
    try:
        await web.TCPSite(runner, host, port).start()
    except (OSError, OverflowError) as error:
        reason = os.strerror(number) if (number := getattr(error, "errno", 0) or 0) > 0 else error
        raise UsageError(f"cannot listen on {host}, port {port}: {reason}") from None
    return int(runner.addresses[0][1])
