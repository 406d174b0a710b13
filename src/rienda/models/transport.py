"""HTTP/1.1 over asyncio, parsed by llhttp, with keep-alive, proxies and the system's certificates.

The general-purpose clients either cost more to import than rienda's whole start, or keep a cancelled request open,
and the provider generating. docs/performance.md has the measurements.
"""

from __future__ import annotations

import asyncio
import os
import ssl
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import TypeVar
from urllib.parse import SplitResult, unquote, urlsplit

import httptools
import msgspec

from rienda.core.effects import LOOPBACK
from rienda.core.errors import UsageError
from rienda.core.text import to_json

T = TypeVar("T")

_CONNECT_SECONDS = 30
_KEEP_SECONDS = 60  # routers forget a quiet connection without telling either end
_READ_BYTES = 1 << 16  # asyncio's own size is so large that each read maps and unmaps memory
_UNASKED = "data that nothing asked for"


class TransportError(Exception):
    """The exchange broke off."""


class Unreachable(TransportError):
    """No connection could be made."""


class Untrusted(TransportError):
    """The peer's certificate was refused."""


class Response(asyncio.Protocol):
    """A connection, and the response that is arriving on it."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self._closed = False
        self.left_at = 0.0
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._begin(0)

    def _begin(self, idle_seconds: float) -> None:
        self._stop_timer()
        self.status = 0
        self.headers: dict[str, str] = {}
        self._idle_seconds = idle_seconds
        self._chunks: list[bytes] = []
        self._complete = self._keep_alive = False
        self._parser: httptools.HttpResponseParser | None = None

    async def secure(self, tls: ssl.SSLContext, host: str | None) -> None:
        if self.transport.is_closing():  # a handshake would wait for ever
            raise ConnectionResetError("it closed the connection")
        secured = await asyncio.get_running_loop().start_tls(self.transport, self, tls, server_hostname=host)
        self.transport = secured or self.transport

    def send(self, data: bytes, idle_seconds: float) -> None:
        self._begin(idle_seconds)
        self.on_body = self._chunks.append  # called for every chunk, so it runs no Python code
        self._parser = httptools.HttpResponseParser(self)
        self.transport.write(data)

    @property
    def reusable(self) -> bool:
        fresh = time.time() - self.left_at < _KEEP_SECONDS  # the wall clock, which also runs while a laptop sleeps
        return self._complete and self._keep_alive and not self._closed and fresh

    async def wait_for_head(self) -> None:
        while not self.status:
            if self._closed:
                raise ConnectionResetError("the connection closed without an HTTP reply")
            await self._more()

    async def read(self) -> bytes:
        """All of the body that has arrived, once some has. Empty at its end, or where the connection broke."""
        while not (self._chunks or self._complete or self._closed):
            await self._more()
        data = b"".join(self._chunks)
        self._chunks.clear()
        return data

    async def read_all(self, limit: int = 1 << 20) -> bytes:
        body = b""
        while len(body) < limit and (data := await self.read()):
            body += data
        return body

    async def _more(self) -> None:
        loop = asyncio.get_running_loop()
        self._waiter, self._deadline = loop.create_future(), loop.time() + self._idle_seconds
        self._timer = self._timer or loop.call_at(self._deadline, self._ring)
        await self._waiter

    def _ring(self) -> None:
        """One timer serves many reads: a stream has a read for each token."""
        self._timer = None
        if self._waiter and not self._waiter.done():
            if (loop := self._waiter.get_loop()).time() < self._deadline:
                self._timer = loop.call_at(self._deadline, self._ring)
            else:
                silence = f"nothing came for {self._idle_seconds:g} s (limits.idle_seconds)"
                self._waiter.set_exception(TransportError(silence))

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    # Called by asyncio.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport  # type: ignore[assignment]
        transport.max_size = _READ_BYTES  # type: ignore[attr-defined]

    def data_received(self, data: bytes) -> None:
        try:
            if self._parser is None or self._complete:
                raise httptools.HttpParserError(_UNASKED)
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._closed = True
            self.transport.abort()
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed = True
        self._stop_timer()
        self._wake()

    # Called by the parser.

    def on_message_begin(self) -> None:
        if self._complete:
            raise httptools.HttpParserError(_UNASKED)

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        if self._parser and (status := self._parser.get_status_code()) >= 200:
            self.status, self._keep_alive = status, self._parser.should_keep_alive()

    def on_message_complete(self) -> None:
        self._complete = bool(self.status)


class Client:
    """Requests to one base URL."""

    def __init__(self, base_url: str, headers: Mapping[str, str]) -> None:
        self._url = url = _split(base_url)
        self._proxy = _proxy_for(url)
        self._idle: list[Response] = []
        self.host = url.netloc.rpartition("@")[2]
        fields = {"host": self.host, "user-agent": "rienda", "accept-encoding": "identity"}
        fields |= {**_basic("authorization", url), **headers}
        self._origin = ""
        if self._proxy and url.scheme == "http":
            self._origin = f"http://{self.host}"
            fields |= _basic("proxy-authorization", self._proxy)
        self._fields = _header_lines(fields)

    @asynccontextmanager
    async def request(
        self, path: str, body: bytes | None, idle_seconds: float, on_sent: Callable[[], None] = lambda: None
    ) -> AsyncIterator[Response]:
        """A POST of JSON, or a GET if there is no body. Leaving the block by an exception closes the connection."""
        query = self._url.query and ("&" if "?" in path else "?") + self._url.query
        target = self._origin + self._url.path.rstrip("/") + path + query
        sized = "" if body is None else f"content-type: application/json\r\ncontent-length: {len(body)}\r\n"
        head = f"{'GET' if body is None else 'POST'} {target} HTTP/1.1\r\n{self._fields}{sized}\r\n"
        response = await self._exchange(head.encode() + (body or b""), idle_seconds, on_sent)
        try:
            yield response
        except BaseException:
            response.transport.abort()
            raise
        response.left_at = time.time()
        self._idle.append(response)  # the last bytes of the body may still be on their way

    async def probe(self, path: str, kind: type[T], question: object = None, seconds: float = 1.5) -> T | None:
        """A short answer in JSON; or None if nothing listens there, or something else does."""
        body = None if question is None else to_json(question)
        with suppress(TransportError, TimeoutError, ValueError, RecursionError):
            async with asyncio.timeout(seconds), self.request(path, body, seconds) as response:
                return msgspec.json.decode(await response.read_all(), type=kind) if response.status == 200 else None
        return None

    async def _exchange(self, data: bytes, idle_seconds: float, on_sent: Callable[[], None]) -> Response:
        while True:
            kept = self._kept_connection()
            response = kept or await self._connect()
            try:
                response.send(data, idle_seconds)
                on_sent()
                await response.wait_for_head()
            except BaseException as error:
                response.transport.abort()
                if not isinstance(error, ConnectionResetError):
                    raise
                if not kept:  # a server may close a kept connection at any moment, and that is no failure
                    raise TransportError(str(error)) from None
            else:
                return response

    def _kept_connection(self) -> Response | None:
        while self._idle:
            if (response := self._idle.pop()).reusable:
                return response
            response.transport.abort()
        return None

    async def _connect(self) -> Response:
        loop, peer = asyncio.get_running_loop(), self._proxy or self._url
        if "https" in (peer.scheme, self._url.scheme):
            tls = loop.run_in_executor(None, _tls)  # reading the authorities takes as long as a round trip
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                _, response = await loop.create_connection(Response, peer.hostname or "", _port(peer))
                try:
                    if peer.scheme == "https":
                        await response.secure(await tls, peer.hostname)
                    if self._proxy and self._url.scheme == "https":
                        await self._tunnel(response, self._proxy)
                        await response.secure(await tls, self._url.hostname)
                except BaseException:
                    response.transport.abort()
                    raise
                return response
        except ssl.SSLCertVerificationError as error:
            cause = f"{error.verify_message.rstrip('.')}. SSL_CERT_FILE can name other authorities"
            raise Untrusted(f"a certificate on the way to {self.host} is not trusted: {cause}") from None
        except OSError as error:
            through = f" through the proxy {peer.hostname}" if self._proxy else ""
            cause = os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else str(error)
            raise Unreachable(f"cannot connect to {self.host}{through}: {cause or 'timed out'}") from None

    async def _tunnel(self, response: Response, proxy: SplitResult) -> None:
        authority = self.host if self._url.port else f"{self.host}:443"
        fields = _header_lines({"host": authority, **_basic("proxy-authorization", proxy)})
        response.send(f"CONNECT {authority} HTTP/1.1\r\n{fields}\r\n".encode(), _CONNECT_SECONDS + 1)
        await response.wait_for_head()
        if response.status != 200:
            raise OSError(f"it answered {response.status}")

    def close(self) -> None:
        while self._idle:
            self._idle.pop().transport.abort()


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _port(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _split(url: str, role: str = "the address") -> SplitResult:
    url = url.strip()
    with suppress(ValueError):  # a bad port or bracket
        parts = urlsplit(url)
        labels = (parts.hostname or "").removesuffix(".").split(".")
        plain = url.isascii() and url.isprintable() and " " not in url and all(0 < len(label) < 64 for label in labels)
        if plain and parts.scheme in ("http", "https") and _port(parts):
            return parts
    raise UsageError(f"{role} {url.rpartition('@')[2]!r} is not a valid http:// or https:// URL")


def _proxy_for(url: SplitResult) -> SplitResult | None:
    if url.hostname in ("localhost", *LOOPBACK) or not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(f"{url.hostname}:{_port(url)}"):
        return None
    return _split(proxy if "://" in proxy else f"http://{proxy}", "the proxy")


def _basic(header: str, url: SplitResult) -> dict[str, str]:
    if url.username is None:
        return {}
    from base64 import b64encode

    return {header: "Basic " + b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()}


def _header_lines(fields: Mapping[str, str]) -> str:
    for name, value in fields.items():
        if not (value.isascii() and value.isprintable()):
            raise UsageError(f"the {name} header would hold a line break or a character outside ASCII; check the key")
    return "".join(f"{name}: {value}\r\n" for name, value in fields.items())
