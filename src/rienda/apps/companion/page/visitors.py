"""Who a request comes from: an identity that only this server can issue, an address and a language."""

import ipaddress
import logging
import re
import secrets

from starlette.exceptions import HTTPException
from starlette.requests import Request

from rienda.apps.companion.companion import Companion, Visitor
from rienda.web.tokens import same_token

_COOKIE_SECONDS = 400 * 86_400  # the most that browsers allow
_HOUSEHOLD_BITS = 56  # of an IPv6 address: one subscriber often has all the rest

_log = logging.getLogger("rienda.companion")


class Visitors:
    def __init__(self, companion: Companion) -> None:
        self._store, self._web = companion.store, companion.config.options.web
        self._languages = companion.config.persona.languages
        self._secure = (self._web.url or "").lower().startswith("https:")
        # The prefix keeps sibling domains from setting it. The ending tells companions on one host apart.
        self._cookie = f"{'__Host-' * self._secure}companion-{self._store.seal('cookie name').hex()[:8]}"
        self._warned = False

    def known(self, request: Request) -> Visitor:
        if (user := self._user(request)) is None:
            raise HTTPException(401, "This chat does not know you. Allow its cookie, and load the page again.")
        return self._visitor(request, user)

    def welcome(self, request: Request) -> tuple[Visitor, str | None]:
        """With the cookie to set. An id alone, as the operator's records have it, does not make one."""
        if self._web.user_header:
            return self.known(request), None
        user = self._user(request) or f"web-{secrets.token_hex(16)}"
        flags = f"Max-Age={_COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Strict{'; Secure' * self._secure}"
        return self._visitor(request, user), f"{self._cookie}={user}.{self._signature(user)}; {flags}"

    def _user(self, request: Request) -> str | None:
        if self._web.user_header:
            named = request.headers.getlist(self._web.user_header)
            if len(named) != 1 or not 0 < len(named[0]) <= 200:
                raise HTTPException(401, "Sign in first.")
            return named[0].encode("latin-1").decode(errors="backslashreplace")
        user, _, signature = request.cookies.get(self._cookie, "").partition(".")
        return user if same_token(signature, self._signature(user)) else None

    def _signature(self, user: str) -> str:
        return self._store.seal("cookie", user).hex()

    def _visitor(self, request: Request, user: str) -> Visitor:
        wanted = re.findall(r"(?:^|,)\s*([a-z]+)", request.headers.get("accept-language", "")[:200].lower())
        language = next((code for code in wanted if code in self._languages), self._languages[0])
        return Visitor(user, self._address(request), language)

    def _address(self, request: Request) -> str:
        """Each proxy appends the address that it saw. Whatever stands before those is the visitor's own word."""
        forwarded, proxies = ",".join(request.headers.getlist("x-forwarded-for")), self._web.proxies
        if forwarded and not proxies and not self._warned:
            self._warned = True
            _log.warning("X-Forwarded-For is ignored. Behind a proxy, set web.proxies, or all share one address.")
        hops = forwarded.split(",")
        stated = network_of(hops[-proxies]) if 0 < proxies <= len(hops) else None
        return stated or network_of(request.client.host if request.client else "") or "unknown"


def network_of(text: str) -> str | None:
    """The same for all the addresses that one visitor can take at will. Some proxies add a port."""
    try:
        address = ipaddress.ip_address(re.sub(r"^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$", r"\1\2", text.strip()))
    except ValueError:
        return None
    if isinstance(address, ipaddress.IPv4Address):
        return str(address)
    return str(address.ipv4_mapped or address.packed[: _HOUSEHOLD_BITS // 8].hex())
