"""Requests to GitHub's REST API: where they go, how they are paced, and what a failure is called."""

import asyncio
import contextlib
import os
import re
import ssl
from asyncio import sleep
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from email.utils import parsedate_to_datetime
from functools import cache
from itertools import count
from time import monotonic, time
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import httpx
import msgspec
from githubkit import GitHub
from githubkit.exception import RequestError, RequestFailed

from rienda.core.errors import RiendaError, UsageError
from rienda.core.text import inert, one_line, scrub

T = TypeVar("T")

_VERSION = "2022-11-28"  # the one that Enterprise Server has too
_PAGE = 100
_WRITES_A_MINUTE = 80
_RETRIES = 3
_LONGEST_WAIT = 3700  # the allowance is by the hour
_REMEMBERED = 2000


class Failed(RiendaError):
    """GitHub has answered, and not with what was asked for. `said` is its reason."""

    def __init__(self, asked: str, status: int, said: str) -> None:
        super().__init__(f"GitHub answers {status} to {asked}: {said}")
        self.status, self.said = status, said


class Server:
    """The one that GITHUB_API_URL names. No credential is sent anywhere else, so no redirect is followed."""

    def __init__(self) -> None:
        self.url = os.environ.get("GITHUB_API_URL", "").strip().rstrip("/") or "https://api.github.com"
        if not re.fullmatch(r"(https://[\w.-]+|http://(127\.0\.0\.1|localhost|\[::1]))(:\d{1,5})?[\w/-]*", self.url):
            raise UsageError("GITHUB_API_URL is not an address like https://github.example.com/api/v3")
        # githubkit's own retries would repeat a write after a 5xx, and miss a rate limit that comes without headers.
        self.kit = GitHub(
            base_url=self.url,
            user_agent="rienda",
            follow_redirects=False,
            timeout=30,
            ssl_verify=_certificates(os.environ.get("SSL_CERT_FILE") or None),
            http_cache=False,
            auto_retry=False,
        )

    def owns(self, url: str) -> bool:
        """Its pages and its git are on the API's host, less any `api.` in front."""
        own, other = urlsplit(self.url.lower()), urlsplit(url.lower())
        return other.scheme == own.scheme and other.netloc in (own.netloc, own.netloc.removeprefix("api."))


class Api:
    """The server as one credential sees it. Messages call that `name`. Without `notify` it never waits or retries."""

    def __init__(
        self,
        server: Server,
        name: str,
        token: Callable[[], Awaitable[str]],
        notify: Callable[[str], None] | None = None,
    ) -> None:
        self._server, self.name, self.token, self._notify = server, name, token, notify
        self._unchanged: dict[str, httpx.Response] = {}
        self._barred_until = 0.0
        self._writing, self._written = asyncio.Lock(), deque[float](maxlen=_WRITES_A_MINUTE)

    async def get(self, path: str, shape: type[T]) -> T:
        return _decoded(await self._read(self._server.url + path), shape)

    async def find(self, path: str, shape: type[T]) -> T | None:
        """None if it has moved away, was deleted, or is not there for this credential."""
        try:
            return await self.get(path, shape)
        except Failed as failure:
            if failure.status in (301, 404, 410):
                return None
            raise

    async def pages(self, path: str, shape: type[T], **query: str) -> list[T]:
        url, pages = f"{self._server.url}{path}?{urlencode({**query, 'per_page': _PAGE})}", []
        while url:
            pages.append(_decoded(response := await self._read(url), shape))
            if (url := response.links.get("next", {}).get("url", "")) and not url.startswith(f"{self._server.url}/"):
                raise RiendaError(f"the next page of {path} is not under {self._server.url}; check GITHUB_API_URL")
        return pages

    async def all(self, path: str, shape: type[T], **query: str) -> list[T]:
        return [item for page in await self.pages(path, list[shape], **query) for item in page]  # type: ignore[valid-type]

    async def write(self, method: str, path: str, shape: type[T], **body: object) -> T:
        """One at a time, as GitHub asks. It is repeated only after a refusal that says that nothing was done."""
        async with self._writing:
            if len(self._written) == _WRITES_A_MINUTE:
                await sleep(max(0.0, self._written[0] + 60 - monotonic()))
            self._written.append(monotonic())
            return _decoded(await self._send(method, self._server.url + path, scrub(body) or None, {}), shape)

    async def _read(self, url: str) -> httpx.Response:
        """GitHub is asked every time, but an answer of "unchanged" costs none of the hour's allowance."""
        known = self._unchanged.pop(url, None)
        response = await self._send("GET", url, None, {"If-None-Match": known.headers["etag"]} if known else {})
        if known and response.status_code == 304:
            response = known
        if "etag" in response.headers and not _may_gain_a_page(response):
            self._unchanged[url] = response
            if len(self._unchanged) > _REMEMBERED:
                del self._unchanged[next(iter(self._unchanged))]
        return response

    async def _send(self, method: str, url: str, body: Any, headers: Mapping[str, str]) -> httpx.Response:
        asked = f"{method} {url.removeprefix(self._server.url).partition('?')[0]} with {self.name}"
        for retry in count():
            if (barred := self._barred_until - monotonic()) > 0:
                await sleep(barred)
            token, may_retry = await self.token(), self._notify is not None and retry < _RETRIES
            own = {"Authorization": f"Bearer {token}", "X-GitHub-Api-Version": _VERSION, **headers}
            try:
                response = (await self._server.kit.arequest(method, url, json=body, headers=own)).raw_response
            except RequestFailed as failure:
                response = failure.response.raw_response
            except RequestError as error:
                if may_retry and method == "GET":
                    await sleep(2**retry)
                    continue
                cause = _shown(str(error.exc) or type(error.exc).__name__, token)
                raise RiendaError(f"{self._server.url} gives no answer to {asked}: {cause}") from None
            if response.is_success or response.status_code == 304:
                break
            said = _shown(_reason(response), token)
            if (wait := _wait_for_limit(response, said, retry)) is not None:
                if not (self._notify and may_retry and wait <= _LONGEST_WAIT):
                    raise RiendaError(f"GitHub's rate limit refuses {asked}; try again in {wait:.0f} s")
                self._notify(f"GitHub's rate limit is reached for {self.name}; waiting {wait:.0f} s")
                self._barred_until = max(self._barred_until, monotonic() + wait)
            elif may_retry and method == "GET" and response.is_server_error:
                await sleep(2**retry)
            elif response.status_code == 401:
                raise UsageError(f"{self._server.url} does not accept {self.name}, which may have expired: {said}")
            else:
                raise Failed(asked, response.status_code, said)
        return response


def checked_token(variable: str) -> str:
    """Empty if it is not set. Tokens have no fixed length or prefix, but each has to fit in a header."""
    if not re.fullmatch(r"[!-~]*", token := os.environ.get(variable, "").strip()):
        raise UsageError(f"{variable} is not a token: it has a space or an unusual character in it")
    return token


def with_token(server: Server, name: str, token: str, notify: Callable[[str], None] | None = None) -> Api:
    async def fixed() -> str:
        return token

    return Api(server, name, fixed, notify)


@cache
def _certificates(file: str | None) -> ssl.SSLContext:
    """Without a file, the machine's own: that is where a company puts the one for its server."""
    try:
        return ssl.create_default_context(cafile=file)
    except OSError as error:
        raise UsageError(f"SSL_CERT_FILE names {file}, which gives no certificates: {error.strerror}") from None


def _decoded(response: httpx.Response, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(response.content or b"null", type=shape)
    except (ValueError, RecursionError) as error:
        raise RiendaError(
            f"{response.url.path} is not answered as GitHub would ({error}); check GITHUB_API_URL"
        ) from None


def _may_gain_a_page(response: httpx.Response) -> bool:
    """A full page stays "unchanged" when another appears after it."""
    is_last_of_a_list = "next" not in response.links and response.content.startswith(b"[")
    return is_last_of_a_list and len(_decoded(response, list[msgspec.Raw])) >= _PAGE


def _wait_for_limit(response: httpx.Response, said: str, retry: int) -> float | None:
    """None unless it is a rate limit. A 403 may just as well be a missing permission."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        now = parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else time()
        return max(0.0, float(headers["x-ratelimit-reset"]) - now) + 1
    return 60.0 * 2.0**retry if response.status_code == 429 or "rate limit" in said.lower() else None


def _reason(response: httpx.Response) -> str:
    with contextlib.suppress(ValueError, AttributeError, TypeError):
        body = response.json()
        parts = [body, body.get("details") or {}, *(body.get("errors") or ())]
        said = [part if isinstance(part, str) else part.get("message") for part in parts]
        if needed := response.headers.get("x-accepted-github-permissions") if response.status_code == 403 else None:
            said.append(f"it takes the permission {needed}")
        return "; ".join(filter(None, said)) or response.reason_phrase
    return response.reason_phrase


def _shown(text: str, token: str) -> str:
    return one_line(inert(scrub(text.replace(token, "[token]"))), 400)
