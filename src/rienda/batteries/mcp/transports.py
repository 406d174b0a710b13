"""The ways to reach a server, as transports of the SDK."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import anyio
import httpx2
import msgspec
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.client.oauth import AuthorizationHandler, FileOAuthStore, OAuthApp, UserAuth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import PARSE_ERROR, ErrorData, JSONRPCError, JSONRPCMessage, jsonrpc_message_adapter

from rienda import Piped
from rienda.batteries.mcp.config import Entry
from rienda.batteries.mcp.programs import LONGEST_MESSAGE
from rienda.core.text import from_json, scrub

Streams = tuple[Any, Any]  # what the SDK reads from, and what it writes to

_TOO_DEEP = "the server's reply is nested more than 200 deep"
_MALFORMED = "the server's reply is malformed"


class Stdio:
    """One message a line. The SDK's own transport can only start programs on the host, so this one takes pipes.

    `ended` is set when no more can come, and `last_words` is then the end of the program's standard error.
    """

    def __init__(self, program: contextlib.AbstractAsyncContextManager[Piped], ended: asyncio.Event) -> None:
        self._program, self._ended = program, ended
        self.last_words = b""

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[Streams]:
        to_client, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
        tasks: list[asyncio.Task[None]] = []
        with incoming, outgoing, to_client, from_client:
            try:
                async with self._program as pipes:
                    jobs = self._read(pipes, to_client), self._write(pipes, from_client), self._drain(pipes)
                    tasks += map(asyncio.create_task, jobs)
                    yield incoming, outgoing
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def _read(self, pipes: Piped, to_client: ObjectSendStream[SessionMessage]) -> None:
        try:
            async with to_client:
                while line := await pipes.stdout.readline():
                    if message := _message(line.decode(errors="replace")):
                        with contextlib.suppress(anyio.BrokenResourceError):
                            await to_client.send(SessionMessage(message))
        except RecursionError:  # not even its id can be read, so the connection ends, and with it each call
            pass
        finally:
            self._ended.set()

    async def _write(self, pipes: Piped, from_client: ObjectReceiveStream[SessionMessage]) -> None:
        try:
            async with from_client:
                async for item in from_client:
                    pipes.stdin.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                    await pipes.stdin.drain()
        except OSError:
            self._ended.set()

    async def _drain(self, pipes: Piped) -> None:
        while chunk := await pipes.stderr.read(1 << 16):
            self.last_words = (self.last_words + chunk)[-400:]


class _Envelope(msgspec.Struct):
    jsonrpc: str
    id: int | str
    method: str = ""


def unreadable(error: object) -> str:
    """Why the SDK's parser gave up on a reply, if that is the error. Over HTTP, only its text reaches us."""
    if "Invalid JSON: recursion limit exceeded" in (text := str(error)):
        return _TOO_DEEP
    is_a_reply = re.findall(r"(?m)^JSONRPCRequest\.(jsonrpc|id|method)\b", text) == ["method"]  # it lacks only that
    is_broken = re.search(r"Invalid JSON.*input_value=b?'\{", text)
    return _MALFORMED if is_a_reply or is_broken else ""


def _message(line: str) -> JSONRPCMessage | None:
    """A reply that cannot be read becomes an error, or its call would wait in vain. Many servers print a banner."""
    try:
        return jsonrpc_message_adapter.validate_json(line, by_name=False)
    except ValueError as error:
        cause = unreadable(error) or _MALFORMED
    with contextlib.suppress(ValueError):  # JavaScript writes half a surrogate pair for a string that it has cut
        return jsonrpc_message_adapter.validate_python(scrub(from_json(line)), by_name=False)
    with contextlib.suppress(ValueError):
        if not (envelope := msgspec.json.decode(line, type=_Envelope)).method:
            failure = ErrorData(code=PARSE_ERROR, message=cause)
            return JSONRPCError(jsonrpc="2.0", id=envelope.id, error=failure)
    return None


@contextlib.asynccontextmanager
async def http(entry: Entry, data: str) -> AsyncIterator[Streams]:
    """Stored tokens are used and refreshed. Signing in takes a person, so only `rienda mcp login` does that."""
    auth = None if "authorization" in map(str.lower, entry.headers) else authorization(entry.url, data)
    timeout = httpx2.Timeout(30, read=None)  # the engine times each call
    client = await asyncio.to_thread(httpx2.AsyncClient, headers=entry.headers, auth=auth, timeout=timeout)
    client.event_hooks["response"].append(_bound)
    if entry.type == "sse":
        transport = sse_client(entry.url, httpx_client_factory=lambda **_: client, max_sse_event_size=LONGEST_MESSAGE)  # type: ignore[arg-type]
        async with transport as streams:
            yield streams
        return
    async with (
        client,
        streamable_http_client(
            entry.url, http_client=client, max_sse_event_size=LONGEST_MESSAGE, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


async def _bound(response: httpx2.Response) -> None:
    """The SDK limits each event of a stream, but would read any other body whole. What counts is its size unpacked."""
    unbounded = response.aiter_bytes

    async def bounded(chunk_size: int | None = None) -> AsyncGenerator[bytes, None]:
        room = LONGEST_MESSAGE
        async with contextlib.aclosing(unbounded(chunk_size)) as chunks:
            async for chunk in chunks:
                if (room := room - len(chunk)) < 0:
                    raise httpx2.StreamError(f"it is over {LONGEST_MESSAGE >> 20} MB")
                yield chunk

    if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
        response.aiter_bytes = bounded  # type: ignore[method-assign]


def authorization(url: str, data: str, sign_in: AuthorizationHandler | None = None) -> UserAuth:
    """Tokens lie in a file that only the user can read. Each is bound to its server and its issuer."""
    store = FileOAuthStore(f"{data}/mcp", encryption_key=None)
    return OAuthApp("rienda", store=store, authorization_handler=sign_in).auth(url, user_id="local")
