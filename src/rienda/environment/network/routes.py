"""From the name that a command asked for to a connection: what is granted, where it leads, and by which proxy."""

from __future__ import annotations

import asyncio
import base64
import ipaddress
import socket
from collections.abc import Mapping, Sequence
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from rienda.core.effects import LOOPBACK, Connect
from rienda.core.events import Value
from rienda.environment.network.certificates import Certificates
from rienda.environment.network.http import Head, Refusal
from rienda.environment.services import Gate
from rienda.environment.streams import PIECE, Stream

_CONNECT_SECONDS = 15
_CARRY_IPV4 = [ipaddress.ip_network(prefix) for prefix in ("::ffff:0:0/96", "64:ff9b::/96", "::/96")]


class Route(Value):
    """A granted place. It is reached at one of `addresses`, or else through `proxy`."""

    place: Connect
    addresses: Sequence[str] = ()
    proxy: SplitResult | None = None

    @property
    def authority(self) -> str:
        host, port = self.place.host, self.place.port
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    @property
    def proxy_headers(self) -> list[tuple[bytes, bytes]]:
        if not (self.proxy and self.proxy.username):
            return []
        pair = unquote(f"{self.proxy.username}:{self.proxy.password or ''}")
        return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(pair.encode()))]


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in prefix for prefix in _CARRY_IPV4):
            address = ipaddress.IPv4Address(address.packed[-4:])
        elif address.is_site_local or address.is_reserved:
            return False
        else:
            address = address.sixtofour or address
    return address.is_global and not address.is_multicast


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


class Routes:
    """`upstream` holds the user's own proxies by scheme, and under "no" the hosts that bypass them."""

    def __init__(self, gate: Gate, upstream: Mapping[str, str], certificates: Certificates) -> None:
        self._gate, self._upstream, self._certificates = gate, upstream, certificates

    async def to(self, place: Connect, scheme: str) -> Route:
        """The name is judged before it is resolved, since a query carries data too. It is resolved only this once."""
        if refusal := await self._gate(place):
            raise Refusal(403, refusal)
        if place.host in ("localhost", *LOOPBACK):
            return Route(place, LOOPBACK if place.host == "localhost" else [place.host])
        proxy = self._proxy_for(place, scheme)
        try:
            addresses = await resolve(place.host)
        except (OSError, UnicodeError) as error:
            if proxy is None:
                raise Refusal(502, f"{place.host} cannot be resolved: {error}") from None
            return Route(place, proxy=proxy)  # on some networks only the proxy can
        if public := [address for address in addresses if is_public(address)]:
            return Route(place, public, proxy)
        private = min(addresses, key=lambda address: ":" in address)
        if private != place.host and (refusal := await self._gate(Connect(private, place.port))):
            raise Refusal(403, f"{place.host} resolves to the private address {private}. {refusal}")
        return Route(place, [private], proxy)

    def _proxy_for(self, place: Connect, scheme: str) -> SplitResult | None:
        named = self._upstream.get(scheme) or self._upstream.get("all")
        if not named or proxy_bypass_environment(f"{place.host}:{place.port}", self._upstream):
            return None
        try:
            proxy = urlsplit(named if "://" in named else f"http://{named}")
            _ = proxy.port
        except ValueError:  # its text may quote the password
            raise Refusal(502, "the address of the user's proxy is not a valid URL") from None
        if proxy.scheme not in ("http", "https") or not proxy.hostname:
            raise Refusal(502, f"the user's proxy speaks {proxy.scheme}, and only http and https proxies can be used")
        return proxy

    async def dial(self, route: Route, *, tunnel: bool, tls: bool = False) -> Stream:
        """Without `tunnel`, a route through a proxy ends at that proxy."""
        try:
            server = await (self._to_proxy(route.proxy) if route.proxy else _first(route.addresses, route.place.port))
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    if route.proxy and tunnel:
                        await _open_tunnel(server, route)
                    if tls:
                        await server.writer.start_tls(self._certificates.as_client, server_hostname=route.place.host)
            except BaseException:
                server.writer.close()
                raise
        except (OSError, EOFError) as error:
            raise Refusal(502, f"{route.authority} cannot be reached: {str(error) or 'it timed out'}") from None
        return server

    async def _to_proxy(self, proxy: SplitResult) -> Stream:
        secure = proxy.scheme == "https"
        port, tls = proxy.port or (443 if secure else 80), self._certificates.as_client if secure else None
        async with asyncio.timeout(_CONNECT_SECONDS):
            return Stream(*await asyncio.open_connection(proxy.hostname, port, ssl=tls, limit=PIECE))


async def _first(addresses: Sequence[str], port: int) -> Stream:
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            return Stream(*await asyncio.open_connection(addresses[0], port, limit=PIECE))
    except OSError:
        if len(addresses) == 1:
            raise
    return await _first(addresses[1:], port)


async def _open_tunnel(proxy: Stream, route: Route) -> None:
    authority = route.authority.encode()
    proxy.writer.write(bytes(Head((b"CONNECT", authority, b"HTTP/1.1"), [(b"Host", authority), *route.proxy_headers])))
    if (status := (await Head.read(proxy.reader)).line[1]) != b"200":
        raise ConnectionError(f"the user's proxy answered {status.decode(errors='replace')}")
