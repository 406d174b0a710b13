"""A web application served inside the running event loop, behind the guard."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from rienda.core.errors import UsageError
from rienda.core.events import Value
from rienda.web.connections import Connection, reserve_descriptors
from rienda.web.guard import Guard


class Site(Value):
    """`url` is the address to give out, without a final slash. `port` is the one that was bound."""

    url: str
    port: int


@contextlib.asynccontextmanager
async def serving(
    app: ASGIApp, *, host: str = "127.0.0.1", port: int = 0, url: str | None = None, max_body: int = 1 << 20
) -> AsyncIterator[Site]:
    """Serves `app` until the block ends. Port 0 is any free one. `url` is where a tunnel or proxy offers the server.

    It installs no signal handler and logs no request. A route's exception goes to the `uvicorn.error` logger.
    """
    names = [host, _name_in(url)] if url else [host]
    config = uvicorn.Config(
        Guard(app, names, max_body),
        http=Connection,
        ws="none",
        backlog=128,  # also how many are accepted at a stroke, before any is cut
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
    )
    config.load()
    reserve_descriptors()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    with _bind(host, port) as listener:
        port = listener.getsockname()[1]
        await server.startup([listener])
        try:
            yield Site((url or _own_url(host, port)).rstrip("/"), port)
        finally:
            await _stop(server)


def _name_in(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and not any((parts.path.strip("/"), *parts[3:])):
            return parts.hostname
    raise UsageError(f"{url!r} is not a server's address. Give one without a path, such as https://laptop.example.net")


def _bind(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise UsageError(f"{port} is not a port: ports go up to 65535")
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        # asyncio turns off Nagle's delay only on sockets that name their protocol
        return socket.socket(family, kind, protocol, socket.create_server(address, family=family).detach())
    except OSError as error:
        reason = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise UsageError(f"cannot listen on {host}, port {port}: {reason}") from None


def _own_url(host: str, port: int) -> str:
    name = "127.0.0.1" if host == "0.0.0.0" else "::1" if host == "::" else host
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"


async def _stop(server: uvicorn.Server) -> None:
    """Cuts the connections, where uvicorn would wait for them: an event stream never ends by itself."""
    for listener in server.servers:
        listener.close()
    state = server.server_state
    for connection in list(state.connections):
        connection.transport.abort()
    if state.tasks:
        _, stuck = await asyncio.wait(state.tasks, timeout=1)
        for task in stuck:
            task.cancel()
    await asyncio.sleep(0)  # an aborted transport closes its socket in the loop's next round
