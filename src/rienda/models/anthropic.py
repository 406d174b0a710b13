"""Anthropic's Messages wire."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import asdict, replace

from rienda.core.messages import AssistantMessage, Call, Image, Part, Reasoning, Stop, Text, ToolResult, UserMessage
from rienda.core.text import scrub, to_json
from rienda.core.usage import Usage
from rienda.models.contract import Draft, Request
from rienda.models.failures import stream_failure
from rienda.models.reader import Json, Reader, broken_off, stream_cut
from rienda.models.wire import USUAL_MAX_OUTPUT, HttpModel, valid_arguments

_CACHE = {"type": "ephemeral"}
_STOPS: dict[str, Stop] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
}
_BROKEN_OFF = ("pause_turn", "schema_enforcement_failed")
# Models up to 4.5 take a budget of thinking tokens; later ones take an effort.
_TAKES_BUDGET = r"claude-(3|\w+-4(-[0-5])?(-\d{8})?$)"
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192}


class MessagesModel(HttpModel):
    path = "/v1/messages"

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}

    def fields(self, request: Request) -> Json:
        prefix, max_tokens = request.prefix, self.max_output(request) or USUAL_MAX_OUTPUT
        # The top-level marker follows the end of the conversation, so no message ever has to change.
        fields: Json = {"model": self.model_id, "stream": True, "max_tokens": max_tokens, "cache_control": _CACHE}
        if prefix.tools:
            tools = prefix.tools
            fields["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters} for t in tools
            ]
        if prefix.system:
            fields["system"] = [{"type": "text", "text": prefix.system, "cache_control": _CACHE}]
        if self.thinking is None or self.thinking == "off":
            return fields
        if not re.match(_TAKES_BUDGET, self.model_id):
            fields["thinking"] = {"type": "adaptive", "display": "summarized"}
            fields["output_config"] = {"effort": "low" if self.thinking == "minimal" else self.thinking}
        elif (budget := min(_BUDGETS.get(self.thinking, 16_384), max_tokens // 2)) >= 1024:
            fields["thinking"] = {"type": "enabled", "budget_tokens": budget}
        return fields

    def opening(self, request: Request) -> list[Json]:
        return []

    def user(self, message: UserMessage, request: Request, last_role: str) -> Iterator[Json]:
        yield {"role": "user", "content": self._blocks(message.text, message.images, request)}

    def _blocks(self, text: str, images: Sequence[Image], request: Request) -> list[Json]:
        text, loaded = self.with_images(text, images, request)
        blocks = [{"type": "image", "source": {"type": "base64", **image._asdict()}} for image in loaded]
        return [{"type": "text", "text": text if text.strip() else "(empty)"}, *blocks]

    def assistant(self, message: AssistantMessage) -> Iterator[Json]:
        blocks: list[Json] = []
        for part, marks in self.marked_parts(message):
            if isinstance(part, Call):
                arguments = msgspec.json.decode(valid_arguments(part))
                blocks.append({"type": "tool_use", "id": self.wire_id(part.id), "name": part.name, "input": arguments})
            elif isinstance(part, Text):
                blocks += [{"type": "text", "text": part.text}] if part.text.strip() else []
            elif "type" in marks:
                blocks.append({"thinking": part.text, **marks} if "signature" in marks else marks)
        if any(block["type"] in ("text", "tool_use") for block in blocks):
            yield {"role": "assistant", "content": blocks}

    def results(self, results: Sequence[ToolResult], request: Request) -> Iterator[Json]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": self.wire_id(result.call_id),
                "content": self._blocks(result.text, () if result.error else result.images, request),
                "is_error": result.error,
            }
            for result in results
        ]
        yield {"role": "user", "content": blocks}

    def reader(self, draft: Draft) -> Reader[Any]:
        return _MessagesReader(draft)


class _Delta(Struct, gc=False):
    text: str | None = None
    partial_json: str | None = None
    thinking: str | None = None
    signature: str | None = None
    stop_reason: str | None = None


class _Usage(Struct):
    input: int | None = field(default=None, name="input_tokens")
    cache_read: int | None = field(default=None, name="cache_read_input_tokens")
    cache_write: int | None = field(default=None, name="cache_creation_input_tokens")
    output: int | None = field(default=None, name="output_tokens")


class _Start(Struct):
    usage: _Usage | None = None


class _Frame(Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: _Delta | None = None
    content_block: Json | None = None
    message: _Start | None = None
    usage: _Usage | None = None
    error: Any = None


class _Block(Struct):
    start: Json
    pieces: list[str]
    signature: str = ""

    def part(self) -> Part | None:
        kind, content = self.start.get("type"), scrub("".join(self.pieces))
        if kind == "text":
            return Text(content)
        if kind == "tool_use":
            arguments = content or to_json(self.start.get("input") or {}).decode()
            return Call(scrub(self.start.get("id") or ""), scrub(self.start.get("name") or ""), arguments)
        if kind == "thinking":
            return Reasoning(content, {"type": kind, "signature": (self.start.get("signature") or "") + self.signature})
        return Reasoning("", self.start) if kind == "redacted_thinking" else None


class _MessagesReader(Reader[_Frame]):
    decoder = msgspec.json.Decoder(_Frame)

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._blocks: dict[int, _Block] = {}
        self._stop_reason = ""
        self._stopped = False
        self._usage = Usage()

    def take(self, frame: _Frame) -> None:
        delta = frame.delta
        if frame.type == "content_block_delta" and delta and (block := self._blocks.get(frame.index)):
            if delta.text:
                self.text.append(delta.text)
            elif delta.thinking:
                self.reasoning.append(delta.thinking)
            elif delta.partial_json:
                self.draft.received += len(delta.partial_json)
                self.draft.on_arguments(frame.index, block.start.get("name") or "", delta.partial_json)
            block.pieces.append(delta.text or delta.thinking or delta.partial_json or "")
            block.signature += delta.signature or ""
        elif start := frame.content_block:
            text, thinking = start.get("text") or "", start.get("thinking") or ""
            self._blocks[frame.index] = _Block(start, [text or thinking])
            self.text.append(text)
            self.reasoning.append(thinking)
        elif frame.error:
            raise stream_failure(frame.error)
        elif frame.type == "message_stop":
            self.ended = self._stopped = True
        else:
            self._stop_reason = (delta and delta.stop_reason) or self._stop_reason
            if usage := frame.usage or (frame.message and frame.message.usage):
                self._count(usage)

    def _count(self, usage: _Usage) -> None:
        """Counts are cumulative, and a later frame leaves out those that have not changed."""
        counts = {name: count for name, count in asdict(usage).items() if count is not None}
        self._usage = replace(self._usage, **counts)
        if self._usage.prompt:  # a gateway that does not count sends zeros
            self.draft.usage = self._usage

    def finish(self) -> None:
        if not self._stopped:
            raise stream_cut()
        if self._stop_reason in _BROKEN_OFF:
            raise broken_off(self._stop_reason)
        self.draft.parts = tuple(part for _, block in sorted(self._blocks.items()) if (part := block.part()))
        self.draft.stop = _STOPS.get(self._stop_reason, "done")
