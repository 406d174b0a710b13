"""Google's Gemini wire."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct

from rienda.core.messages import AssistantMessage, Call, Part, Reasoning, Stop, Text, ToolResult, UserMessage
from rienda.core.text import scrub, to_json
from rienda.models.contract import Draft, Request
from rienda.models.failures import stream_failure
from rienda.models.reader import Json, Reader, broken_off, inclusive_usage, marking, stream_cut
from rienda.models.wire import HttpModel, valid_arguments

# Every other reason is a filter of some kind.
_STOPS: dict[str, Stop] = {"STOP": "done", "MAX_TOKENS": "truncated", "CONTINUATION": "truncated"}
_BROKEN_OFF = ("MALFORMED_RESPONSE", "MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "OTHER")
_SIGNATURE = "thoughtSignature"
_UNSIGNED = "skip_thought_signature_validator"  # Google's stand-in, for a call that another model made
_NO_THINKING = r"gemma|gemini-(1|2\.0)"
_TAKES_BUDGET = r"gemini-2\.5"
_BUDGETS = {"off": 0, "minimal": 512, "low": 2048, "medium": 8192}
_LEAST_BUDGET_OF_PRO = 128
_TAKES_MINIMAL = r"gemini-3(\.[0-6])?-flash"
_LEVELS = {"off": "LOW", "minimal": "LOW", "low": "LOW", "medium": "MEDIUM"}


class GeminiModel(HttpModel):
    conversation_field = "contents"

    @property
    def path(self) -> str:
        model = quote(self.model_id.removeprefix("models/"), safe="", errors="replace")
        return f"/models/{model}:streamGenerateContent?alt=sse"

    def headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def fields(self, request: Request) -> Json:
        prefix, config = request.prefix, Json()
        if max_output := self.max_output(request):
            config["maxOutputTokens"] = max_output
        if not re.match(_NO_THINKING, self.model_id):
            config["thinkingConfig"] = {"includeThoughts": self.thinking != "off", **self._effort()}
        fields: Json = {"generationConfig": config}
        if prefix.system:
            fields["systemInstruction"] = {"parts": [{"text": prefix.system}]}
        if prefix.tools:
            declared = [
                {"name": t.name, "description": t.description, "parametersJsonSchema": _without_const(t.parameters)}
                for t in prefix.tools
            ]
            fields["tools"] = [{"functionDeclarations": declared}]
        return fields

    def _effort(self) -> Json:
        if self.thinking is None:
            return {}
        if re.match(_TAKES_BUDGET, self.model_id):
            least = _LEAST_BUDGET_OF_PRO if "-pro" in self.model_id else 0
            return {"thinkingBudget": max(least, _BUDGETS.get(self.thinking, 24_576))}
        if self.thinking in ("off", "minimal") and re.match(_TAKES_MINIMAL, self.model_id):
            return {"thinkingLevel": "MINIMAL"}
        return {"thinkingLevel": _LEVELS.get(self.thinking, "HIGH")}

    def opening(self, request: Request) -> list[Json]:
        return []

    def user(self, message: UserMessage, request: Request, last_role: str) -> Iterator[Json]:
        text, loaded = self.with_images(message.text, message.images, request)
        images = [{"inlineData": {"mimeType": image.media_type, "data": image.data}} for image in loaded]
        yield {"role": "user", "parts": [{"text": text or "(empty)"}, *images]}

    def assistant(self, message: AssistantMessage) -> Iterator[Json]:
        """A signature goes back on the very part that carried it, even an empty one."""
        parts: list[Json] = []
        for part, marks in self.marked_parts(message):
            signed = {_SIGNATURE: marks[_SIGNATURE]} if _SIGNATURE in marks else {}
            if isinstance(part, Call):
                call = {
                    "id": self.wire_id(part.id),
                    "name": part.name,
                    "args": msgspec.json.decode(valid_arguments(part)),
                }
                parts.append({"functionCall": call, **signed})
            elif isinstance(part, Reasoning):
                parts += [{"text": part.text, "thought": True, **signed}] if signed else []
            elif part.text or signed:
                parts.append({"text": part.text, **signed})
        first_call = next((part for part in parts if "functionCall" in part), None)
        if first_call and not re.match(f"{_NO_THINKING}|{_TAKES_BUDGET}", self.model_id):
            first_call.setdefault(_SIGNATURE, _UNSIGNED)
        if first_call or message.text:
            yield {"role": "model", "parts": parts}

    def results(self, results: Sequence[ToolResult], request: Request) -> Iterator[Json]:
        responses = [
            {"id": self.wire_id(r.call_id), "name": r.name, "response": {"error" if r.error else "output": r.text}}
            for r in results
        ]
        yield {"role": "user", "parts": [{"functionResponse": response} for response in responses]}
        yield from self.images_of(results, request)

    def reader(self, draft: Draft) -> Reader[Any]:
        return _GeminiReader(draft)


def _without_const(schema: Any) -> Any:
    """Gemini ignores `const`, but not an `enum` of one. A property that is named const holds a schema, and stays."""
    if isinstance(schema, list):
        return [_without_const(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return dict(
        ("enum", [value]) if key == "const" and not isinstance(value, dict) else (key, _without_const(value))
        for key, value in schema.items()
    )


class _Call(Struct, gc=False):
    id: str | None = None
    name: str | None = None
    args: Any = None


class _Piece(Struct, rename="camel", gc=False):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: _Call | None = None


class _Content(Struct, gc=False):
    parts: list[_Piece] | None = None


class _Candidate(Struct, rename="camel", gc=False):
    content: _Content | None = None
    finish_reason: str | None = None


class _Feedback(Struct, rename="camel"):
    block_reason: str | None = None


class _Usage(Struct, rename="camel", gc=False):
    prompt_token_count: int = 0
    cached_content_token_count: int = 0
    candidates_token_count: int = 0
    thoughts_token_count: int = 0


class _Chunk(Struct, rename="camel", gc=False):
    candidates: list[_Candidate] | None = None
    prompt_feedback: _Feedback | None = None
    usage_metadata: _Usage | None = None
    error: Any = None


class _GeminiReader(Reader[_Chunk]):
    decoder = msgspec.json.Decoder(_Chunk)

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._pieces: list[_Piece] = []
        self._finish_reason: str | None = None

    def take(self, frame: _Chunk) -> None:
        if frame.error:
            raise stream_failure(frame.error)
        if (usage := frame.usage_metadata) and usage.prompt_token_count:
            output = usage.candidates_token_count + usage.thoughts_token_count
            self.draft.usage = inclusive_usage(usage.prompt_token_count, usage.cached_content_token_count, 0, output)
        if frame.prompt_feedback and frame.prompt_feedback.block_reason:
            self._finish_reason = "the prompt was blocked"
        for candidate in frame.candidates or ():
            self._finish_reason = candidate.finish_reason or self._finish_reason
            for piece in (candidate.content and candidate.content.parts) or ():
                self._pieces.append(piece)
                if piece.function_call:
                    self.draft.received += len(to_json(piece.function_call.args))
                elif piece.text:
                    (self.reasoning if piece.thought else self.text).append(piece.text)

    def finish(self) -> None:
        if self._finish_reason is None:
            raise stream_cut()
        if self._finish_reason in _BROKEN_OFF:
            raise broken_off(self._finish_reason)
        self.draft.parts = tuple(part for piece in _joined(self._pieces) for part in _parts(piece))
        self.draft.stop = _STOPS.get(self._finish_reason, "refused")


def _joined(pieces: list[_Piece]) -> Iterator[_Piece]:
    """Runs of text, or of thought, as one piece each. A call or a signed piece stands alone."""
    for (alone, thought), run in groupby(pieces, lambda p: (bool(p.function_call or p.thought_signature), p.thought)):
        if alone:
            yield from run
        elif text := "".join(piece.text or "" for piece in run):
            yield _Piece(text, thought)


def _parts(piece: _Piece) -> Iterator[Part]:
    text, signed = scrub(piece.text or ""), {_SIGNATURE: piece.thought_signature} if piece.thought_signature else {}
    if piece.thought and not piece.function_call:
        yield Reasoning(text, signed)
        return
    if signed:
        yield marking(signed)
    if call := piece.function_call:
        yield Call(scrub(call.id or ""), scrub(call.name or ""), to_json(call.args or {}).decode())
    else:
        yield Text(text)
