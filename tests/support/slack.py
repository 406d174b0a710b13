"""Slack on loopback, for the real SDK: the Web API, Socket Mode, and signed posts of the Events API.

As Slack does, it delivers a mention as two events with different ids, and sends again what is not acknowledged.
"""

import asyncio
import contextlib
import hmac
import itertools
import json
import time
from collections import defaultdict, deque

import aiohttp
from aiohttp import web

BOT, OURS = "UBOT", "TOURS"
BOT_TOKEN, APP_TOKEN, SECRET = "xoxb-0123-stand-in", "xapp-0123-stand-in", "signing-0123-stand-in"
PEOPLE = {
    "UOWN": {"team_id": OURS, "real_name": "Colleague"},
    "UACME": {"team_id": "TACME", "real_name": "Partner"},
    "UFARO": {"team_id": "TFARO", "real_name": "Socia"},
    "USTRANGER": {"team_id": "TELSE", "is_stranger": False},
    "UGUEST": {"team_id": OURS, "is_restricted": True},
    "UGONE": {"team_id": OURS, "deleted": True},
}
RETRY_AFTER, PAGE = 0.05, 2


def signed(body, secret=SECRET, age=0):
    now = str(int(time.time()) - age)
    signature = "v0=" + hmac.digest(secret.encode(), b"v0:%b:%b" % (now.encode(), body), "sha256").hex()
    return {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": signature}


class Slack:
    """`faults[method]` lists what happens to its next calls.

    A fault is "limit", "outage", "lose" (it takes effect, and the connection drops), "hold" (it is never answered),
    "take and hold", or else the code of an error.
    """

    def __init__(self):
        self.people, self.scopes = dict(PEOPLE), "chat:write,users:read"
        self.posts, self.calls, self.faults = [], [], defaultdict(deque)
        self.too_soon = []  # calls that came before Retry-After allowed
        self.held, self.acknowledged = 0, []  # the latter has the seconds that each delivery took
        self.events_url, self.connections, self.patience = None, 0, 3
        self._socket, self._waiting, self._not_before = None, {}, {}
        self._numbers, self._changed = itertools.count(1), asyncio.Event()

    async def __aenter__(self):
        app = web.Application()
        app.router.add_route("*", "/api/{method}", self._api)
        app.router.add_get("/socket", self._connect)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        return self

    async def __aexit__(self, *_):
        await self._client.close()
        await self._runner.cleanup()

    @property
    def environment(self):
        tokens = {"SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN, "SLACK_SIGNING_SECRET": SECRET}
        return {**tokens, "SLACK_API_URL": f"{self.url}/api/"}

    def texts(self, channel=None):
        return [post["text"] for post in self.posts if channel in (None, post["channel"])]

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                self._changed.clear()
                await self._changed.wait()

    def event(self, user, channel, text, **fields):
        """The payload of a message, which mentions the bot unless `mention=False`."""
        text = f"<@{BOT}> {text}" if fields.pop("mention", True) else text
        envelope = {"type": "event_callback", "team_id": OURS, "is_ext_shared_channel": fields.pop("shared", False)}
        event = {"type": "message", "user": user, "channel": channel, "text": text, "ts": self._timestamp()}
        return {**envelope, "event": {**event, "team": OURS, "user_team": "E0GRID", **fields}}

    async def say(self, user, channel, text, **fields):
        """Returns its ts, once each of its events is acknowledged."""
        payload = self.event(user, channel, text, **fields)
        event = payload["event"]
        kinds = ["message", "app_mention"] if f"<@{BOT}>" in event["text"] else ["message"]
        await asyncio.gather(*(self.deliver({**payload, "event": {**event, "type": kind}}) for kind in kinds))
        return event["ts"]

    async def deliver(self, payload):
        """Returns how many attempts it took. Slack makes four."""
        payload = {"event_id": f"Ev{next(self._numbers)}", **payload}
        for attempt in range(4):
            began = time.perf_counter()
            with contextlib.suppress(TimeoutError, aiohttp.ClientError, ConnectionError):
                async with asyncio.timeout(self.patience):
                    if await (self._by_post if self.events_url else self._by_socket)(payload, attempt):
                        self.acknowledged.append(time.perf_counter() - began)
                        return attempt + 1
        raise AssertionError(f"{payload['event_id']} was never acknowledged")

    async def post(self, body, *, secret=SECRET, age=0, headers=None):
        """Gives the status and the body."""
        headers = signed(body, secret, age) | (headers or {})
        async with self._client.post(self.events_url, data=body, headers=headers) as response:
            return response.status, await response.read()

    async def ask_to_reconnect(self):
        before = self.connections
        await self._socket.send_json({"type": "disconnect", "reason": "refresh_requested"})
        await self.until(lambda: self.connections > before)

    async def _by_post(self, payload, attempt):
        headers = {"X-Slack-Retry-Num": str(attempt)} if attempt else {}
        return (await self.post(json.dumps(payload).encode(), headers=headers))[0] == 200

    async def _by_socket(self, payload, attempt):
        await self.until(lambda: self._socket)
        envelope = {"envelope_id": f"e{next(self._numbers)}", "type": "events_api", "retry_attempt": attempt}
        self._waiting[envelope["envelope_id"]] = answered = asyncio.Event()
        await self._socket.send_json({**envelope, "payload": payload})
        return await answered.wait()

    async def _connect(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self._socket, self.connections = socket, self.connections + 1
        self._changed.set()
        try:
            async for frame in socket:
                self._waiting.pop(frame.json()["envelope_id"]).set()
        finally:
            self._socket = None if self._socket is socket else self._socket
        return socket

    async def _api(self, request):
        method = request.match_info["method"]
        given = await request.json() if request.content_type == "application/json" else await request.post()
        given, lane = {**request.query, **given}, (method, given.get("channel"))
        self.calls.append(method)
        self._changed.set()
        token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
        if request.headers.get("Authorization") != f"Bearer {token}":
            return web.json_response({"ok": False, "error": "invalid_auth"})
        if time.monotonic() < self._not_before.get(lane, 0):
            self.too_soon.append(method)
        fault = self.faults[method].popleft() if self.faults[method] else None
        if fault == "limit":
            self._not_before[lane] = time.monotonic() + RETRY_AFTER
            headers = {"Retry-After": str(RETRY_AFTER)}
            return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers=headers)
        if fault == "outage":
            return web.Response(status=503, text="<h1>Unavailable</h1>", content_type="text/html")
        takes_effect = fault in (None, "lose", "take and hold")
        answer = getattr(self, "_" + method.replace(".", "_").lower())(given) if takes_effect else {"error": fault}
        if fault == "lose":
            request.transport.abort()
        elif fault in ("hold", "take and hold"):
            self.held += 1
            await asyncio.Event().wait()
        return web.json_response({"ok": "error" not in answer, **answer}, headers={"x-oauth-scopes": self.scopes})

    def _auth_test(self, _):
        return {"user_id": BOT, "team_id": OURS, "bot_id": "BBOT", "url": "https://ours.example/"}

    def _apps_connections_open(self, _):
        return {"url": f"{self.url.replace('http', 'ws')}/socket"}

    def _users_info(self, given):
        person = self.people.get(given["user"])
        return {"user": {"id": given["user"], **person}} if person else {"error": "user_not_found"}

    def _chat_postmessage(self, given):
        if not given.get("text"):
            return {"error": "no_text"}
        self.posts.append({**given, "user": BOT, "ts": self._timestamp()})
        return {"channel": given["channel"], "ts": self.posts[-1]["ts"]}

    def _conversations_history(self, given):
        place, start = (given["channel"], given.get("ts")), int(given.get("cursor", 0))
        later = [post for post in self.posts if float(post["ts"]) > float(given["oldest"])]
        found = [post for post in later if (post["channel"], post.get("thread_ts")) == place]
        if given.get("include_all_metadata") not in ("1", "true"):
            found = [{**post, "metadata": {"event_type": post["metadata"]["event_type"]}} for post in found]
        cursor = str(start + PAGE) if len(found) > start + PAGE else ""
        return {"messages": found[start : start + PAGE], "response_metadata": {"next_cursor": cursor}}

    _conversations_replies = _conversations_history

    def _timestamp(self):
        return f"{1_800_000_000 + next(self._numbers)}.000100"
