"""A session's network. The sandbox has only its own loopback, and the host listens there on its behalf."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import os
import socket
import stat
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from rienda.core.boundary import Boundary
from rienda.core.effects import LOOPBACK, Connect
from rienda.core.errors import RiendaError
from rienda.environment.host import leads_through, writable_folders
from rienda.environment.network.certificates import Certificates
from rienda.environment.network.credentials import Credentials
from rienda.environment.network.hatch import Hatch, Knock
from rienda.environment.network.registries import Registries
from rienda.environment.services import ANYWHERE, Gate
from rienda.environment.streams import PIECE, Listeners, Stream, splice
from rienda.environment.worker.ports import listening

if TYPE_CHECKING:
    from rienda.environment.network.proxy import Proxy

PROXY_PORT = 61080  # above the ports that the kernel hands out


class Network:
    """Making one blocks: it reads the user's configuration. What commands need of that goes in the folder `shared`."""

    def __init__(
        self, boundary: Boundary, gate: Gate, secrets: Mapping[str, Sequence[str]], scratch: str, shared: str
    ) -> None:
        self._boundary, self._gate, self._scratch = boundary, gate, scratch
        self.credentials = Credentials(secrets)
        self.registries = Registries(boundary, self.credentials)
        self._certificates = Certificates(self.registries.authorities, self.credentials.tls_hosts, scratch, shared)
        self._outside = Listeners()
        self.forwards: dict[int, int] = {}

    def variables(self, proxy_port: int | None, login: str = "") -> dict[str, str]:
        """Without a port, commands are left to reach the user's own proxy by themselves."""
        found = self.registries.variables | self._certificates.variables
        if proxy_port is None:
            return found | self.registries.upstream_without_secrets()
        proxy = f"http://{login}@127.0.0.1:{proxy_port}" if login else f"http://127.0.0.1:{proxy_port}"
        direct = "localhost,.localhost,127.0.0.1,0.0.0.0,::1"
        routes = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": direct}
        return found | routes | {name.upper(): value for name, value in routes.items()}

    async def attach(self, channel: socket.socket, ports: Sequence[int], *, proxied: bool) -> Hatch:
        """Serves a new worker. The host's `ports` are in it for good, and others appear when it knocks."""
        hatch = Hatch(channel, self._answer)
        try:
            if proxied:
                listener = await hatch.bound_inside("127.0.0.1", PROXY_PORT)
                await hatch.listeners.add(listener, lambda client: self.proxy.serve(client))
                await asyncio.gather(*(self._mirror(hatch, h, p, for_good=True) for h in LOOPBACK for p in {*ports}))
        except BaseException:
            await hatch.close()
            raise
        return hatch

    @cached_property
    def proxy(self) -> Proxy:
        from rienda.environment.network.proxy import Proxy
        from rienda.environment.network.routes import Routes

        routes = Routes(self._gate, self.registries.upstream, self._certificates)
        return Proxy(routes, self.credentials, self._certificates)

    async def _answer(self, hatch: Hatch, knock: Knock, own: socket.socket | None) -> int | None:
        """Nobody is asked about a port or a socket that does not exist on the host."""
        if not knock.host:
            return errno.ENETUNREACH if await self._gate(ANYWHERE) else None
        if knock.host in LOOPBACK:
            new = (knock.host, knock.port) not in hatch.mirrored and knock.port not in self.forwards.values()
            if new and knock.port in listening() and not await self._gate(Connect("localhost", knock.port)):
                await self._mirror(hatch, knock.host, knock.port)
        elif own and own.family == socket.AF_UNIX and self._is_hosts_socket(knock.host):
            if await self._gate(Connect(knock.host, 0)):
                return errno.EACCES
            return await asyncio.to_thread(own.connect_ex, knock.host)
        return None

    def _is_hosts_socket(self, path: str) -> bool:
        """Never one that commands could point elsewhere once it has been granted."""
        try:
            plain = path.startswith("/") and path == os.path.normpath(path)
            steerable = leads_through(path, [self._scratch, *writable_folders(self._boundary)])
            return plain and not steerable and stat.S_ISSOCK(os.stat(path).st_mode)
        except (OSError, ValueError):
            return False

    async def _mirror(self, hatch: Hatch, host: str, port: int, *, for_good: bool = False) -> None:
        """Makes the host's `port` appear inside, by default until a connection to it fails. The gate judges each."""

        async def carry(client: Stream) -> None:
            if not await self.proxy.carry(client, Connect("localhost", port)) and not for_good and server.is_serving():
                server.close()
                hatch.mirrored.discard((host, port))

        with contextlib.suppress(OSError):  # a server inside has the port
            server = await hatch.listeners.add(await hatch.bound_inside(host, port), carry)
            hatch.mirrored.add((host, port))

    async def forward(self, port: int, own_hatch: Callable[[], Hatch | None]) -> int:
        """Makes `port` of the session's own worker appear on the host's loopback, as that port if it is free."""
        if not 0 < port < 1 << 16 or port == PROXY_PORT:
            raise RiendaError(f"{port} is not a port that can be forwarded")

        async def carry(visitor: Stream) -> None:
            for host in LOOPBACK:
                if (hatch := own_hatch()) and (host, port) not in hatch.mirrored:
                    with contextlib.suppress(OSError), await hatch.socket_inside(host) as inside:
                        await asyncio.get_running_loop().sock_connect(inside, (host, port))
                        server = Stream(*await asyncio.open_connection(sock=inside.dup(), limit=PIECE))
                        with contextlib.closing(server.writer):
                            await splice(visitor, server)
                        break

        if port not in self.forwards:
            try:
                listener = socket.create_server(("127.0.0.1", port))
            except OSError:
                listener = socket.create_server(("127.0.0.1", 0))
            self.forwards[port] = listener.getsockname()[1]
            await self._outside.add(listener, carry)
        return self.forwards[port]

    async def close(self) -> None:
        await self._outside.close()
        self.forwards.clear()
