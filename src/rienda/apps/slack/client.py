"""Slack's Web API: who we are, who a sender is, and posts that appear once. It waits out limits and outages."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Self

import aiohttp
import msgspec
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from rienda import RiendaError, UsageError
from rienda.apps.slack.logs import log
from rienda.apps.slack.messages import Sender
from rienda.apps.slack.store import Post, Store
from rienda.core.events import Value

Call = Callable[[], Awaitable[AsyncSlackResponse]]

FIRST_DELAY, _LONGEST_DELAY, _TIMEOUT = 1.0, 60.0, 30
_NEEDED_SCOPES = {"chat:write", "users:read"}
_OUTAGES = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
# With these, a message waits until the operator has mended the token.
_BAD_TOKEN = ("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive")
_MARK = "rienda_post"


class Identity(Value, kw_only=True):
    user_id: str
    team_id: str
    url: str = ""


class Refused(RiendaError):
    """Slack has said no, and would say so again. Its text is Slack's code."""


class _Outage(RiendaError):
    """The request may or may not have taken effect."""


def credential(variable: str, purpose: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise UsageError(f"{variable} is not set; it is {purpose}")
    if not (value.isascii() and value.isprintable()):
        raise UsageError(f"{variable} has a line break or another character that cannot belong to it")
    return value


class Slack:
    """Use it with `async with`, which checks the token and learns `me`."""

    me: Identity

    def __init__(self) -> None:
        self._token = credential("SLACK_BOT_TOKEN", "the bot's token (xoxb-…), under OAuth & Permissions")
        self._lanes: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._rests_until: dict[str, float] = {}
        self._asking: dict[str, asyncio.Task[Sender | str]] = {}

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_TIMEOUT))
        url = os.environ.get("SLACK_API_URL") or AsyncWebClient.BASE_URL
        # The SDK's own retry would repeat a post whose answer was lost.
        self.web = AsyncWebClient(self._token, url, session=self._session, retry_handlers=[])
        try:
            self.me = _identity(await self.check("SLACK_BOT_TOKEN", self.web.auth_test))
        except BaseException:
            await self._session.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._asking.values():
            task.cancel()
        await self._session.close()

    async def check(self, variable: str, call: Call) -> AsyncSlackResponse:
        """A call at start-up, which tries the credential in `variable`."""
        try:
            return await self._once(variable, call)
        except (Refused, _Outage) as error:
            if isinstance(error, Refused) or str(error) in _BAD_TOKEN:
                raise UsageError(f"Slack refuses {variable}: {error}") from None
            raise RiendaError(f"Slack cannot be reached at {self.web.base_url}: {error}") from None

    async def sender(self, user: str) -> Sender | str:
        """The person as of now, or why Slack does not know them. Only those who ask at once share an answer."""
        if user not in self._asking:
            self._asking[user] = asyncio.create_task(self._look_up(user))
        return await asyncio.shield(self._asking[user])

    async def _look_up(self, user: str) -> Sender | str:
        try:
            answer = await self._patiently("users.info", partial(self.web.users_info, user=user))
            return msgspec.convert(answer.get("user"), Sender)
        except (Refused, msgspec.ValidationError) as error:
            return str(error)
        finally:
            del self._asking[user]

    async def post(self, post: Post, store: Store, since: str) -> None:
        """Returns once it is in Slack, once, or raises Refused. It cannot have been posted before `since`."""
        doubtful, delay = post.state == "sending", FIRST_DELAY
        send = partial(
            self.web.chat_postMessage,
            channel=post.channel,
            thread_ts=post.thread,
            text=post.text,
            parse="none",
            link_names=False,
            unfurl_links=False,
            unfurl_media=False,
            metadata={"event_type": _MARK, "event_payload": {"key": post.key}},
        )
        while post.state != "sent" and not (doubtful and await self._shows(post, since)):
            try:
                async with self._lanes[post.channel]:  # Slack limits each channel by itself
                    store.mark(post, "sending")
                    await store.flush()
                    await self._once(post.channel, send)
                break
            except Refused:
                store.give_up(post)
                raise
            except _Outage as error:
                doubtful, delay = True, await _rest("chat.postMessage", error, delay)
        store.mark(post, "sent")

    async def _shows(self, post: Post, since: str) -> bool:
        read = (
            partial(self.web.conversations_replies, ts=post.thread) if post.thread else self.web.conversations_history
        )
        cursor: str | None = None
        while True:
            page = partial(read, channel=post.channel, oldest=since, include_all_metadata=True, cursor=cursor)
            try:
                answer = await self._patiently("conversations", page)
            except Refused as error:
                log.warning("%s may be posted twice: Slack does not show whether it arrived (%s)", post.key, error)
                return False
            if any(self._is_ours(shown, post) for shown in answer.get("messages") or ()):
                return True
            if not (cursor := (answer.get("response_metadata") or {}).get("next_cursor")):
                return False

    def _is_ours(self, shown: dict[str, Any], post: Post) -> bool:
        """Slack may leave metadata out, and then the text has to do."""
        mark = (shown.get("metadata") or {}).get("event_payload")
        same = mark == {"key": post.key} if mark else shown.get("text") == post.text
        return same and shown.get("user", self.me.user_id) == self.me.user_id

    async def _patiently(self, method: str, call: Call) -> AsyncSlackResponse:
        delay = FIRST_DELAY
        while True:
            try:
                return await self._once(method, call)
            except _Outage as error:
                delay = await _rest(method, error, delay)

    async def _once(self, lane: str, call: Call) -> AsyncSlackResponse:
        """A request that is rate-limited has had no effect. All the calls of its `lane` wait as long as Slack asks."""
        clock = asyncio.get_running_loop().time
        while True:
            while (wait := self._rests_until.get(lane, 0) - clock()) > 0:
                await asyncio.sleep(wait)
            try:
                return await call()
            except (aiohttp.ClientError, OSError) as error:
                raise _Outage(str(error) or type(error).__name__) from None
            except SlackApiError as error:
                if not isinstance(response := error.response, AsyncSlackResponse):
                    raise _Outage("its answer is not JSON") from None
                code = response.data.get("error") if isinstance(response.data, dict) else None
                if response.status_code != 429 and code != "ratelimited":
                    final = code and response.status_code < 500 and code not in (*_OUTAGES, *_BAD_TOKEN)
                    raise (Refused if final else _Outage)(code or f"HTTP {response.status_code}") from None
                self._rests_until[lane] = clock() + _seconds(response.headers.get("Retry-After", ""))


def _identity(answer: AsyncSlackResponse) -> Identity:
    granted = answer.headers.get("x-oauth-scopes")
    if granted is not None and (lacking := _NEEDED_SCOPES - set(granted.replace(",", " ").split())):
        raise UsageError(f"SLACK_BOT_TOKEN lacks {', '.join(sorted(lacking))}; add that to the app, and reinstall it")
    try:
        return msgspec.convert(answer.data, Identity)
    except msgspec.ValidationError as error:
        raise UsageError(f"SLACK_BOT_TOKEN is not a bot's token (xoxb-…): {error}") from None


def _seconds(retry_after: str) -> float:
    try:
        return float(retry_after)
    except ValueError:
        return FIRST_DELAY


async def _rest(method: str, error: _Outage, delay: float) -> float:
    """Returns the next delay."""
    log.warning("%s failed (%s); trying again in %g s", method, error, delay)
    await asyncio.sleep(delay)
    return min(delay * 2, _LONGEST_DELAY)
