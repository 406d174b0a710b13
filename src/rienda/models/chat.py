"""OpenAI's Chat Completions, as it and the many compatible servers speak it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from rienda.core.messages import AssistantMessage, Call, Image, Part, Reasoning, Stop, Text, ToolResult, UserMessage
from rienda.core.text import from_json, scrub, to_json
from rienda.models.contract import Draft, Request
from rienda.models.failures import stream_failure
from rienda.models.reader import Json, Reader, broken_off, inclusive_usage, stream_cut
from rienda.models.wire import HttpModel, valid_arguments

_STOPS: dict[str, Stop] = {"length": "truncated", "model_length": "truncated", "content_filter": "refused"}
_BROKEN_OFF = ("error", "insufficient_system_resource")


class ChatModel(HttpModel):
    path = "/chat/completions"

    def fields(self, request: Request) -> Json:
        provider, tools = self.provider, request.prefix.tools
        fields: Json = {"model": self.model_id, "stream": True}
        if not provider.reports_usage_unasked:
            fields["stream_options"] = {"include_usage": True}
        if provider.cache_key:
            fields["prompt_cache_key"] = request.session
        if self._is(provider.cache_control):
            fields["cache_control"] = {"type": "ephemeral"}
        if max_output := self.max_output(request):
            fields[provider.max_output_field] = max_output
        if effort := "off" if tools and self._is(provider.no_reasoning_with_tools) else self.thinking:
            level = "none" if effort == "off" else effort
            fields |= (
                {"reasoning": {"effort": level}} if provider.nested_reasoning_effort else {"reasoning_effort": level}
            )
        if tools:
            fields["tools"] = [{"type": "function", "function": tool} for tool in tools]
            if provider.one_call_per_turn:
                fields["parallel_tool_calls"] = False
        return fields

    def _is(self, pattern: str | None) -> bool:
        return bool(pattern and re.match(pattern, self.model_id))

    def user(self, message: UserMessage, request: Request, last_role: str) -> Iterator[Json]:
        if last_role == "tool" and self.provider.no_user_after_tool:
            yield {"role": "assistant", "content": "Noted."}
        yield {"role": "user", "content": self._content(message.text, message.images, request)}

    def _content(self, text: str, images: Sequence[Image], request: Request) -> str | list[Json]:
        text, loaded = self.with_images(text, images, request)
        parts = [{"type": "image_url", "image_url": {"url": image.url}} for image in loaded]
        return [{"type": "text", "text": text}, *parts] if parts else text

    def assistant(self, message: AssistantMessage) -> Iterator[Json]:
        encoded: Json = {"role": "assistant", "content": message.text}
        if self.provider.always_reasoning_content:
            encoded["reasoning_content"] = ""
        for part, marks in self.marked_parts(message):
            if isinstance(part, Reasoning):
                encoded |= {marks["field"]: part.text} if "field" in marks else marks.get("fields", {})
            elif isinstance(part, Call):
                function = {"name": part.name, "arguments": valid_arguments(part)}
                call = {"id": self.wire_id(part.id), "type": "function", "function": function}
                encoded.setdefault("tool_calls", []).append(call)
        if "tool_calls" in encoded or encoded["content"]:
            yield encoded

    def results(self, results: Sequence[ToolResult], request: Request) -> Iterator[Json]:
        for result in results:
            yield {"role": "tool", "tool_call_id": self.wire_id(result.call_id), "content": result.text}
        yield from self.images_of(results, request)

    def reader(self, draft: Draft) -> Reader[Any]:
        return _ChatReader(draft)


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class _CallDelta(Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Delta(Struct, gc=False):
    content: str | list[Json] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Json] | None = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Cached(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None
    prompt_tokens_details: _Cached | None = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    message: Any = None  # some servers send an error's fields at the top level
    code: Any = None


class _OpenCall(Struct):
    id: str
    name: str
    arguments: list[str]

    def is_followed_by(self, call_id: str | None, name: str | None) -> bool:
        """Whether a delta in this call's place starts another: some servers give all calls one index, or none."""
        if not (name and self.name):
            return False
        if call_id or self.id:
            return bool(call_id and self.id) and call_id != self.id
        return name != self.name or self._is_whole()

    def _is_whole(self) -> bool:
        try:
            return (
                "".join(self.arguments[-2:]).rstrip().endswith("}") and from_json("".join(self.arguments)) is not None
            )
        except ValueError:
            return False


class _ChatReader(Reader[_Chunk]):
    decoder = msgspec.json.Decoder(_Chunk)

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._said: list[str] = []
        self._thought: list[str] = []
        self._thought_field = ""
        self._details: list[Json] = []
        self._calls: list[_OpenCall] = []
        self._by_index: dict[int, _OpenCall] = {}
        self._finish_reason: str | None = None

    def take(self, frame: _Chunk) -> None:
        if frame.usage:
            self._count(frame.usage)
        if frame.error:
            raise stream_failure(frame.error)
        if not frame.choices:
            if frame.message:
                raise stream_failure({"message": frame.message, "code": frame.code})
            return
        for choice in frame.choices:
            if choice.finish_reason:
                self._finish_reason = choice.finish_reason
            if (delta := choice.delta) is None:
                continue
            if content := delta.content or delta.refusal:
                if not isinstance(content, str):
                    content = "".join(str(part.get("text") or "") for part in content if part.get("type") == "text")
                self._said.append(content)
                self.text.append(content)
            if thought := delta.reasoning_content or delta.reasoning:
                self._thought_field = "reasoning_content" if delta.reasoning_content else "reasoning"
                self._thought.append(thought)
                self.reasoning.append(thought)
            if delta.reasoning_details:
                self._add_details(delta.reasoning_details)
            if delta.tool_calls:
                for position, call in enumerate(delta.tool_calls):
                    self._add_to_call(position, call)

    def _count(self, usage: _Usage) -> None:
        details = usage.prompt_tokens_details or _Cached()
        read, written = details.cached_tokens or usage.prompt_cache_hit_tokens, details.cache_write_tokens
        if prompt := usage.prompt_tokens:
            self.draft.usage = inclusive_usage(prompt, read, written, usage.completion_tokens, usage.total_tokens)

    def _add_details(self, details: list[Json]) -> None:
        for detail in details:
            last = self._details[-1] if self._details else {}
            key = next((key for key in ("text", "summary") if key in last), None)
            if key and all(last.get(field) == detail.get(field) for field in ("type", "index")):
                joined = (last[key] or "") + (detail.get(key) or "")
                last |= {name: value for name, value in detail.items() if value} | {key: joined}
            else:
                self._details.append(detail)

    def _add_to_call(self, position: int, delta: _CallDelta) -> None:
        index = position if delta.index is None else delta.index
        call, function = self._by_index.get(index), delta.function or _Function()
        if delta.index is None and delta.id:
            call = next((known for known in self._calls if known.id == delta.id), call)
        if call is None or call.is_followed_by(delta.id, function.name):
            call = self._by_index[index] = _OpenCall("", "", [])
            self._calls.append(call)
        call.id = call.id or delta.id or ""
        call.name = call.name or function.name or ""
        if (arguments := function.arguments) is not None:
            piece = arguments if isinstance(arguments, str) else to_json(arguments).decode()
            call.arguments.append(piece)
            self.draft.received += len(piece)
            self.draft.on_arguments(index, call.name, piece)

    def finish(self) -> None:
        if self._finish_reason in _BROKEN_OFF:
            raise broken_off(self._finish_reason)
        if self._finish_reason is None and not (self.ended and (self._said or self._calls)):
            raise stream_cut()
        parts: list[Part] = []
        if self._thought or self._details:
            opaque = (
                {"fields": {"reasoning_details": self._details}} if self._details else {"field": self._thought_field}
            )
            parts.append(Reasoning(scrub("".join(self._thought)), opaque))
        if self._said:
            parts.append(Text(scrub("".join(self._said))))
        parts += [Call(scrub(call.id), scrub(call.name), scrub("".join(call.arguments))) for call in self._calls]
        self.draft.parts = tuple(parts)
        self.draft.stop = _STOPS.get(self._finish_reason or "", "done")
