"""OpenAI's Responses wire. Nothing is stored at the provider: reasoning travels back, encrypted, with each request."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from rienda.core.messages import AssistantMessage, Call, Image, Part, Reasoning, Stop, Text, ToolResult, UserMessage
from rienda.core.text import scrub
from rienda.models.contract import Draft, Request
from rienda.models.failures import stream_failure
from rienda.models.reader import Json, Reader, broken_off, inclusive_usage, marking, stream_cut
from rienda.models.wire import HttpModel, valid_arguments

_STOPS: dict[str, Stop] = {"max_output_tokens": "truncated", "content_filter": "refused"}
_NO_REASONING = r"gpt-[34]|chatgpt"  # these refuse a request that mentions it


class ResponsesModel(HttpModel):
    path = "/responses"
    conversation_field = "input"

    def fields(self, request: Request) -> Json:
        prefix = request.prefix
        fields: Json = {"model": self.model_id, "stream": True, "store": False}
        if self.provider.cache_key:
            fields["prompt_cache_key"] = request.session
        if max_output := self.max_output(request):
            fields["max_output_tokens"] = max_output
        if not re.match(_NO_REASONING, self.model_id):
            fields["include"] = ["reasoning.encrypted_content"]
            if self.thinking:
                off = self.thinking == "off"
                fields["reasoning"] = {"effort": "none"} if off else {"effort": self.thinking, "summary": "auto"}
        if prefix.tools:  # strict is the default, and fills optional arguments with empty values
            fields["tools"] = [{"type": "function", "strict": False, **msgspec.to_builtins(t)} for t in prefix.tools]
        return fields

    def user(self, message: UserMessage, request: Request, last_role: str) -> Iterator[Json]:
        yield {"role": "user", "content": self._content(message.text, message.images, request)}

    def _content(self, text: str, images: Sequence[Image], request: Request) -> str | list[Json]:
        text, loaded = self.with_images(text, images, request)
        parts = [{"type": "input_image", "detail": "auto", "image_url": image.url} for image in loaded]
        return [{"type": "input_text", "text": text}, *parts] if parts else text

    def assistant(self, message: AssistantMessage) -> Iterator[Json]:
        """A reasoning item is refused unless the item that followed it comes too, under its own id."""
        reasoning: list[Json] = []
        for part, marks in self.marked_parts(message):
            if isinstance(part, Reasoning):
                reasoning += [marks["item"]] if "item" in marks else []
            elif isinstance(part, Call) or part.text:
                yield from reasoning
                yield self._item(part, marks)
                reasoning = []

    def _item(self, part: Text | Call, marks: Json) -> Json:
        if isinstance(part, Call):
            call = {"call_id": self.wire_id(part.id), "name": part.name, "arguments": valid_arguments(part)}
            return {"type": "function_call", **call, **marks}
        if "id" not in marks:
            return {"role": "assistant", "content": part.text, **marks}
        content = [{"type": "output_text", "text": part.text, "annotations": []}]
        return {"type": "message", "role": "assistant", "content": content, **marks}

    def results(self, results: Sequence[ToolResult], request: Request) -> Iterator[Json]:
        for result in results:
            output = self._content(result.text, result.images, request)
            yield {"type": "function_call_output", "call_id": self.wire_id(result.call_id), "output": output}

    def reader(self, draft: Draft) -> Reader[Any]:
        return _ResponsesReader(draft)


class _Cached(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    input_tokens_details: _Cached | None = None


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    usage: _Usage | None = None
    incomplete_details: _Incomplete | None = None
    error: Any = None


class _Event(Struct, gc=False):
    type: str = ""
    delta: str = ""
    output_index: int = 0
    summary_index: int = 0
    item: Json | None = None
    response: _Response | None = None
    error: Any = None
    message: Any = None  # an `error` event has its fields at the top level
    code: Any = None


class _ResponsesReader(Reader[_Event]):
    decoder = msgspec.json.Decoder(_Event)

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._items: dict[int, Json] = {}  # those that are done; an earlier sight of one may be partial
        self._unfinished: dict[int, list[str]] = {}  # the text of each item that is not
        self._names: dict[int, str] = {}  # of the tools that are being called
        self._outcome: str | None = None

    def take(self, frame: _Event) -> None:
        match frame.type.removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                self.text.append(frame.delta)
                self._unfinished.setdefault(frame.output_index, []).append(frame.delta)
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self.reasoning.append(frame.delta)
            case "reasoning_summary_part.added" if frame.summary_index:
                self.reasoning.append("\n\n")
            case "function_call_arguments.delta":
                self.draft.received += len(frame.delta)
                self._unfinished.setdefault(frame.output_index, [])
                self.draft.on_arguments(frame.output_index, self._names.get(frame.output_index, ""), frame.delta)
            case "output_item.added" if frame.item:
                self._names[frame.output_index] = frame.item.get("name") or ""
            case "output_item.done" if frame.item:
                self._items[frame.output_index] = scrub(frame.item)
                self._unfinished.pop(frame.output_index, None)
            case "completed" | "incomplete" | "failed" as outcome:
                self._end(outcome, frame.response or _Response())
            case kind if kind == "error" or frame.error:
                raise stream_failure(frame.error or {"message": frame.message, "code": frame.code})

    def _end(self, outcome: str, response: _Response) -> None:
        if (usage := response.usage) and usage.input_tokens:
            cached = usage.input_tokens_details or _Cached()
            self.draft.usage = inclusive_usage(
                usage.input_tokens,
                cached.cached_tokens,
                cached.cache_write_tokens,
                usage.output_tokens,
                usage.total_tokens,
            )
        if outcome == "failed":
            raise stream_failure(response.error or "the provider gave up on the reply")
        self.ended = True
        self._outcome = (response.incomplete_details and response.incomplete_details.reason) or outcome

    def finish(self) -> None:
        if self._outcome is None or (self._outcome == "completed" and self._unfinished):
            raise stream_cut()
        if self._outcome not in ("completed", *_STOPS):
            raise broken_off(self._outcome)
        parts: list[Part] = []
        for _, item in sorted(self._items.items()):
            parts += _parts(item, after_reasoning=any(isinstance(p, Reasoning) and "item" in p.opaque for p in parts))
        parts += [Text(scrub("".join(pieces))) for pieces in self._unfinished.values() if pieces]
        self.draft.parts, self.draft.stop = tuple(parts), _STOPS.get(self._outcome, "done")


def _parts(item: Json, after_reasoning: bool) -> Iterator[Part]:
    kind, content = item.get("type"), item.get("content") or ()
    if kind == "reasoning":
        text = "\n\n".join(piece.get("text") or "" for piece in item.get("summary") or content)
        whole = item.get("encrypted_content") or content  # else its id would refer to something that was not stored
        yield Reasoning(
            text, {"item": {key: value for key, value in item.items() if value is not None}} if whole else {}
        )
    elif kind in ("message", "function_call"):
        marks = (
            {"id": item["id"], "status": item.get("status") or "completed"}
            if after_reasoning and item.get("id")
            else {}
        )
        if item.get("phase"):
            marks["phase"] = item["phase"]
        if marks:
            yield marking(marks)
        if kind == "message":
            yield Text("".join(piece.get("text") or piece.get("refusal") or "" for piece in content))
        else:
            yield Call(item.get("call_id") or "", item.get("name") or "", item.get("arguments") or "")
