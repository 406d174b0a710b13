"""What the HTTP wires share: encode each message once, post, and feed the stream to a reader."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from binascii import b2a_base64
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from rienda.core.choices import Thinking
from rienda.core.messages import (
    AssistantMessage,
    Call,
    Image,
    Message,
    Part,
    Reasoning,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from rienda.core.nesting import shallow
from rienda.core.text import from_json, one_line, to_json
from rienda.models.contract import Draft, Failure, ModelError, Request
from rienda.models.failures import http_failure, stream_failure
from rienda.models.prices import Tariff
from rienda.models.providers import Provider
from rienda.models.reader import Json, Reader
from rienda.models.sse import EventSplitter, LineSplitter
from rienda.models.transport import Client, Response, TransportError, Unreachable, Untrusted

Named = TypeVar("Named", Call, ToolResult)

_NO_IMAGE = "[An image is left out here: this model cannot take it.]"
_NOT_AT_THE_ROOT = ("allOf", "anyOf", "oneOf", "not")
USUAL_MAX_OUTPUT = 16_384  # for a wire or a spend limit that needs a size stated, where none is known
_FAILURES: dict[type[TransportError], Failure] = {Unreachable: "unreachable", Untrusted: "fatal"}


class LoadedImage(NamedTuple):
    media_type: str
    data: str  # in base 64

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


class _Encoding:
    """The messages of a conversation as one wire sends them."""

    def __init__(self, opening: list[Json]) -> None:
        self.count = 0  # of the conversation's messages that `data` holds
        self.last_role = ""
        self.data = bytearray(to_json(opening)[1:-1])

    def add(self, message: Json) -> None:
        self.data += b"," + to_json(message) if self.data else to_json(message)
        self.last_role = message.get("role", "")


class HttpModel(ABC):
    conversation_field = "messages"
    splitter: type[EventSplitter | LineSplitter] = EventSplitter

    def __init__(
        self,
        provider: Provider,
        model_id: str,
        *,
        url: str,
        key: str,
        thinking: Thinking | None = None,
        tariff: Tariff | None = None,
        context: int | None = None,
    ) -> None:
        self.name = f"{provider.name}/{model_id}"
        self.tariff = tariff
        self.context = context
        self.provider = provider
        self.model_id = model_id
        self.thinking = thinking
        self._client = Client(url, self.headers(key))

    @property
    @abstractmethod
    def path(self) -> str: ...

    async def prepare(self) -> None:  # noqa: B027
        """Learns what it must from the server, before the first request."""

    def headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def fields(self, request: Request) -> Json:
        """Everything in the body but the messages."""

    def opening(self, request: Request) -> list[Json]:
        return [{"role": "system", "content": request.prefix.system}] if request.prefix.system else []

    @abstractmethod
    def user(self, message: UserMessage, request: Request, last_role: str) -> Iterator[Json]: ...

    @abstractmethod
    def assistant(self, message: AssistantMessage) -> Iterator[Json]: ...

    @abstractmethod
    def results(self, results: Sequence[ToolResult], request: Request) -> Iterator[Json]: ...

    @abstractmethod
    def reader(self, draft: Draft) -> Reader[Any]: ...

    async def respond(self, request: Request, draft: Draft) -> None:
        body = self._body(request)
        try:
            async with self._client.request(self.path, body, request.idle_seconds, draft.on_sent) as response:
                await self._read(response, self.reader(draft))
        except TransportError as error:
            raise ModelError(str(error), _FAILURES.get(type(error), "transient")) from None

    async def close(self) -> None:
        self._client.close()

    async def _read(self, response: Response, reader: Reader[Any]) -> None:
        if response.status != 200:
            raise http_failure(response.status, response.headers, await response.read_all(), self.provider.key_source)
        if re.search("/json|/html", response.headers.get("content-type", "")):
            raise self._not_a_stream((await response.read_all()).decode(errors="replace"))
        splitter = self.splitter()
        while not reader.ended:
            data = await response.read()
            reader.feed(splitter.feed(data))
            if not data:
                break
        reader.end()

    def _not_a_stream(self, body: str) -> ModelError:
        with suppress(ValueError):
            if isinstance(parsed := from_json(body), dict) and parsed.get("error"):
                return stream_failure(parsed["error"])
        said = one_line(body, 300)
        return ModelError(f"{self._client.host} did not answer with a stream; is the address right? It said: {said}")

    def _body(self, request: Request) -> bytes:
        if (encoding := request.memo.get(self)) is None:
            encoding = request.memo[self] = _Encoding(self.opening(request))
        for encoded in self._encode(request.messages[encoding.count :], request, encoding):
            encoding.add(encoded)
        encoding.count = len(request.messages)
        request = replace(request, prefix=replace(request.prefix, tools=tuple(map(_declared, request.prefix.tools))))
        head = to_json({**self.fields(request), self.conversation_field: []}).removesuffix(b"]}")
        return b"".join((head, encoding.data, b"]}"))

    def _encode(self, messages: Sequence[Message], request: Request, so_far: _Encoding) -> Iterator[Json]:
        """The results of one turn always arrive together, so they are grouped alike in a run and on resume."""
        results, known = list[ToolResult](), {tool.name for tool in request.prefix.tools}
        for message, following in zip_longest(messages, messages[1:]):
            if isinstance(message, UserMessage):
                yield from self.user(message, request, so_far.last_role)
            elif isinstance(message, AssistantMessage):
                parts = (_with_valid_name(part, known) if isinstance(part, Call) else part for part in message.parts)
                yield from self.assistant(replace(message, parts=tuple(parts)))
            elif isinstance(message, ToolResult):
                results.append(_with_valid_name(message, known))
                if not isinstance(following, ToolResult):
                    yield from self.results(results, request)
                    results = []

    def wire_id(self, call_id: str) -> str:
        """An id that this provider accepts, the same for a call and its result."""
        if re.fullmatch(self.provider.call_id, call_id, re.ASCII):
            return call_id
        from hashlib import sha256

        return sha256(call_id.encode(errors="replace")).hexdigest()[:9]

    def marked_parts(self, message: AssistantMessage) -> Iterator[tuple[Part, Json]]:
        """Each part with what the provider wants back on it. Another model's reasoning and marks are left out."""
        marks: Json = {}
        for part in message.parts:
            if not isinstance(part, Reasoning):
                yield part, marks
                marks = {}
            elif message.model == self.name:
                if "next" in part.opaque:
                    marks = part.opaque["next"]
                else:
                    yield part, part.opaque

    def with_images(self, text: str, images: Sequence[Image], request: Request) -> tuple[str, list[LoadedImage]]:
        """The images that can be sent, and `text` with a note for each of the others."""
        loaded = []
        for image in images:
            if not self.provider.text_only and (data := request.load_image(image)) is not None:
                loaded.append(LoadedImage(image.media_type, b2a_base64(data, newline=False).decode()))
            else:
                text += f"\n{_NO_IMAGE}"
        return text, loaded

    def images_of(self, results: Sequence[ToolResult], request: Request) -> Iterator[Json]:
        """For a wire whose results hold only text."""
        if images := tuple(image for result in results for image in result.images):
            yield from self.user(UserMessage(text="The images from those calls:", images=images), request, "tool")

    def max_output(self, request: Request) -> int | None:
        """The most tokens that the reply may have, if anything limits them."""
        stated = self.provider.max_output
        return min(request.max_output, stated or USUAL_MAX_OUTPUT) if request.max_output else stated


def _declared(tool: ToolSpec) -> ToolSpec:
    """A provider refuses the whole request for one schema with alternatives at its root, so those become words."""
    if not (rules := {key: tool.parameters[key] for key in _NOT_AT_THE_ROOT if key in tool.parameters}):
        return tool
    properties: Json = {}
    for schema in (*(each for rule in rules.values() if isinstance(rule, list) for each in rule), tool.parameters):
        if isinstance(schema, dict) and isinstance(schema.get("properties"), dict):
            properties |= schema["properties"]
    root = {key: value for key, value in tool.parameters.items() if key not in rules}
    description = f"{tool.description}\nThe arguments must also fit this schema: {to_json(rules).decode()}"
    return ToolSpec(tool.name, description, {**root, "properties": properties})


def _with_valid_name(named: Named, known: set[str]) -> Named:
    """A model may make up any name for a tool. Servers refuse a history that holds one which no tool could have."""
    if named.name in known:
        return named
    return replace(named, name=re.sub(r"[^A-Za-z0-9_-]", "_", named.name[:64]) or "_")


def valid_arguments(call: Call) -> str:
    """The call's arguments as a JSON object. Servers refuse a history that holds a broken one."""
    try:
        return call.arguments if isinstance(shallow(msgspec.json.decode(call.arguments)), dict) else "{}"
    except (ValueError, RecursionError):
        try:
            parsed = from_json(call.arguments)
        except ValueError:
            return "{}"
        return to_json(parsed).decode() if isinstance(parsed, dict) else "{}"
