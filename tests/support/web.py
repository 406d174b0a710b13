"""Plain HTTP clients for servers that run in the test's own event loop."""

import asyncio
import contextlib
import http.client
import json
from types import SimpleNamespace


async def ask(port, path, body=None, headers=None):
    """Gives `status`, `headers` and `body`. With a body, the request is a POST."""

    def exchange():
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            reply = connection.getresponse()
            return SimpleNamespace(status=reply.status, headers=reply.headers, body=reply.read())

    return await asyncio.to_thread(exchange)


class Stream:
    """Server-sent events. `received` is every byte of them so far."""

    def __init__(self, reader, status):
        self._reader, self._rest, self.status, self.received = reader, b"", status, b""

    async def next(self):
        """The next event's id and data, or None at the end."""
        while True:
            while b"\n\n" not in self._rest:
                try:
                    size = int(await self._reader.readline() or b"0", 16)
                    chunk = (await self._reader.readexactly(size + 2))[:-2]
                except (ConnectionError, asyncio.IncompleteReadError):
                    return None
                if not chunk:
                    return None
                self._rest += chunk
                self.received += chunk
            frame, _, self._rest = self._rest.partition(b"\n\n")
            fields = dict(line.partition(": ")[::2] for line in frame.decode().split("\n"))
            if "data" in fields:
                return fields.get("id"), json.loads(fields["data"])


@contextlib.asynccontextmanager
async def connect(port, path, headers=None):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    lines = [f"{name}: {value}\r\n" for name, value in {"Host": f"127.0.0.1:{port}", **(headers or {})}.items()]
    writer.write(f"GET {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode())
    try:
        yield Stream(reader, int((await reader.readuntil(b"\r\n\r\n")).split()[1]))
    finally:
        writer.transport.abort()
