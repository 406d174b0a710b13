"""What stands between a browser and every route: checks of Host, Origin and size, and the security headers."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = {
    b"content-security-policy": _POLICY.encode(),
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",
    b"cross-origin-opener-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"cache-control": b"no-store",
}


class Guard:
    """`names` are the host names that lead here, besides localhost. A header that a route sets itself is kept."""

    def __init__(self, app: ASGIApp, names: Collection[str], max_body: int) -> None:
        self._app, self._names, self._max_body = app, {name.lower() for name in names}, max_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = dict(message["headers"])
                message["headers"] = [*message["headers"], *(pair for pair in _HEADERS.items() if pair[0] not in own)]
            await send(message)

        answer = self._refusal(Headers(scope=scope)) or self._app
        await answer(scope, receive, send_with_headers)

    def _refusal(self, headers: Headers) -> PlainTextResponse | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not self._leads_here(host):
            return PlainTextResponse("This server does not go by that name. Give rienda the address as its URL.", 421)
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if "transfer-encoding" in headers:
            return PlainTextResponse("A request must state its length.", 411)
        if int(headers.get("content-length", 0)) > self._max_body:
            return PlainTextResponse(f"A request may hold at most {self._max_body:,} bytes.", 413)
        return None

    def _leads_here(self, host: str) -> bool:
        """Another site can point a name of its own at this server, but not a number. A tunnel may change the port."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name == "localhost" or name in self._names or ipaddress.ip_address(name) is not None
        except ValueError:
            return False
