"""The proxy. It reads what passes only where it must: plain HTTP, and a host that a secret is bound to."""

from __future__ import annotations

import contextlib
import re
from hmac import compare_digest

from rienda.core.effects import Connect
from rienda.environment.network.certificates import Certificates
from rienda.environment.network.credentials import Credentials, Swap
from rienda.environment.network.http import Head, Refusal, send_body
from rienda.environment.network.routes import Route, Routes
from rienda.environment.streams import Stream, splice

_AUTHORITY = re.compile(rb"(?:([\w-]{1,63}(?:\.[\w-]{1,63}){0,30})\.?|\[([\da-f.]*:[\da-f:.]+)\])(?::(\d{1,5}))?")
_URL = re.compile(rb"(https?)://(?:[^/?#]*@)?([^/?#]*)/?(.*)", re.IGNORECASE)
_WHO_IS_IT = Head(
    (b"HTTP/1.1", b"407", b"Proxy Authentication Required"),
    [(b"Proxy-Authenticate", b'Basic realm="rienda"'), (b"Content-Length", b"0")],
).for_next_hop()


class Proxy:
    def __init__(self, routes: Routes, credentials: Credentials, certificates: Certificates) -> None:
        self._routes, self._credentials, self._certificates = routes, credentials, certificates

    async def serve(self, client: Stream, authorization: bytes = b"") -> None:
        """Answers a client that knows it is talking to a proxy. With `authorization`, only one that sends it."""
        try:
            request = await Head.read(client.reader)
            method, target, _ = request.line
            offered = (value for name, value in request.fields if name.lower() == b"proxy-authorization")
            if authorization and not any(compare_digest(value, authorization) for value in offered):
                client.writer.write(bytes(_WHO_IS_IT))
            elif method == b"CONNECT":
                route = await self._routes.to(_place(target, 443), "https")
                await self._tunnel(client, route, b"HTTP/1.1 200 Connection established\r\n\r\n")
            elif url := _URL.fullmatch(target):
                scheme = url[1].decode().lower()
                route = await self._routes.to(_place(url[2], 443 if scheme == "https" else 80), scheme)
                await self._exchange(
                    client, Head((method, b"/" + url[3], request.line[2]), request.fields), route, scheme
                )
            else:
                raise Refusal(400, "this is a proxy, and takes CONNECT or a whole URL")
        except Refusal as refusal:
            client.writer.write(bytes(refusal))

    async def carry(self, client: Stream, place: Connect) -> bool:
        """Serves a client that believes it has reached `place`. Returns whether it has."""
        client.writer.transport.pause_reading()  # type: ignore[attr-defined]  # a TLS greeting must stay unread
        try:
            await self._tunnel(client, await self._routes.to(place, "https"), b"")
        except Refusal:
            return False
        return True

    async def _tunnel(self, client: Stream, route: Route, greeting: bytes) -> None:
        if scheme := self._credentials.scheme_of(route.place):
            client.writer.write(greeting)
            await self._stand_in(client, route, scheme)
            return
        server = await self._routes.dial(route, tunnel=True)
        with contextlib.closing(server.writer):
            client.writer.write(greeting)
            client.writer.transport.resume_reading()  # type: ignore[attr-defined]
            await splice(client, server)

    async def _stand_in(self, client: Stream, route: Route, scheme: str) -> None:
        """Plays the server, in order to see the request."""
        if scheme == "https":
            await client.writer.start_tls(self._certificates.as_server)
        client.writer.transport.resume_reading()  # type: ignore[attr-defined]
        try:
            request = await Head.read(client.reader)
            if not request.line[1].startswith(b"/"):
                raise Refusal(400, "a request inside a tunnel must name a path")
            await self._exchange(client, request, route, scheme)
        except Refusal as refusal:
            client.writer.write(bytes(refusal))

    async def _exchange(self, client: Stream, request: Head, route: Route, scheme: str) -> None:
        """One request and its response. The Host field is set here, since it may choose among a server's sites."""
        method, path, version = request.line
        secure, chunked = scheme == "https", request.chunked
        host = route.authority.removesuffix(":443" if secure else ":80").encode()
        outgoing = request.for_next_hop().with_fields((b"Host", host))
        if swap := self._credentials.swap_for(route.place, scheme):
            outgoing = Head(outgoing.line, [(name, swap.reveal(name, value)) for name, value in outgoing.fields])
            outgoing = outgoing.with_fields((b"Accept-Encoding", b"identity"))
        if route.proxy and not secure:
            outgoing = Head((method, b"http://" + host + path, version), [*outgoing.fields, *route.proxy_headers])
        server = await self._routes.dial(route, tunnel=secure, tls=secure)
        with contextlib.closing(server.writer):
            if request.get(b"expect") == b"100-continue":
                client.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            server.writer.write(bytes(outgoing))
            await send_body(server.writer, request.body(client.reader, until_closed=False), chunked)
            await _pass_response(server, client, method, swap)


async def _pass_response(server: Stream, client: Stream, method: bytes, swap: Swap | None) -> None:
    while (response := await Head.read(server.reader)).line[1].startswith(b"1"):
        pass
    head, chunked = bytes(response.for_next_hop()), response.chunked
    if swap and response.get(b"content-encoding") not in (b"", b"identity"):
        raise Refusal(502, "the reply is compressed against our request, so it cannot be searched for the secret")
    client.writer.write(swap.conceal(head) if swap else head)
    if method != b"HEAD" and response.line[1] not in (b"204", b"304"):
        body = response.body(server.reader, until_closed=True)
        with contextlib.suppress(Refusal):  # too late for another answer: the client sees this one cut short
            await send_body(client.writer, swap.conceal_all(body) if swap else body, chunked)


def _place(authority: bytes, default_port: int) -> Connect:
    found = _AUTHORITY.fullmatch(authority.lower())
    if not found or not 0 < (port := int(found[3] or default_port)) < 1 << 16:
        raise Refusal(400, "that is not a host and a port")
    return Connect((found[1] or found[2]).decode(), port)
