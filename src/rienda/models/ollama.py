"""Ollama's own wire. On its Chat Completions the window cannot be set, and what does not fit is dropped in silence."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rienda.core.messages import AssistantMessage, Call, Part, Reasoning, Text, ToolResult, UserMessage
from rienda.core.text import scrub, to_json
from rienda.core.usage import Usage
from rienda.models.contract import Draft, Request
from rienda.models.failures import stream_failure
from rienda.models.reader import Json, Reader, stream_cut
from rienda.models.sse import LineSplitter
from rienda.models.wire import HttpModel, valid_arguments

_CONTEXT = 32_768  # a model's whole window seldom fits in the memory
_TAKES_LEVEL = "gpt-oss"
_LEVELS = {"off": "low", "minimal": "low", "low": "low", "medium": "medium"}


class _Shown(Struct):
    parameters: str = ""
    model_info: Json | None = None
    capabilities: list[str] | None = None


class OllamaModel(HttpModel):
    path = "/api/chat"
    splitter = LineSplitter

    async def prepare(self) -> None:
        """Settles the window, and leaves out what the model would refuse."""
        shown = await self._client.probe("/api/show", _Shown, {"model": self.model_id}) or _Shown()
        stated = re.search(r"^num_ctx\s+(\d+)", shown.parameters, re.MULTILINE)
        info = shown.model_info or {}
        wanted = self.context or (int(stated[1]) if stated else _CONTEXT)
        self.context = min(wanted, info.get(f"{info.get('general.architecture')}.context_length") or wanted)
        if shown.capabilities is not None:
            self.provider = replace(self.provider, text_only="vision" not in shown.capabilities)
            self.thinking = self.thinking if "thinking" in shown.capabilities else None

    def fields(self, request: Request) -> Json:
        options = {"num_ctx": self.context}
        if max_output := self.max_output(request):
            options["num_predict"] = max_output
        fields: Json = {"model": self.model_id, "stream": True, "truncate": False, "shift": False, "options": options}
        if self.thinking:
            fields["think"] = (
                _LEVELS.get(self.thinking, "high") if _TAKES_LEVEL in self.model_id else self.thinking != "off"
            )
        if request.prefix.tools:
            fields["tools"] = [{"type": "function", "function": tool} for tool in request.prefix.tools]
        return fields

    def user(self, message: UserMessage, request: Request, last_role: str) -> Iterator[Json]:
        text, loaded = self.with_images(message.text, message.images, request)
        yield {"role": "user", "content": text, **({"images": [image.data for image in loaded]} if loaded else {})}

    def assistant(self, message: AssistantMessage) -> Iterator[Json]:
        encoded: Json = {"role": "assistant", "content": message.text}
        for part, _ in self.marked_parts(message):
            if isinstance(part, Reasoning):
                encoded["thinking"] = part.text
            elif isinstance(part, Call):
                function = {"name": part.name, "arguments": msgspec.json.decode(valid_arguments(part))}
                encoded.setdefault("tool_calls", []).append({"id": self.wire_id(part.id), "function": function})
        if "tool_calls" in encoded or encoded["content"]:
            yield encoded

    def results(self, results: Sequence[ToolResult], request: Request) -> Iterator[Json]:
        for r in results:
            yield {"role": "tool", "tool_call_id": self.wire_id(r.call_id), "tool_name": r.name, "content": r.text}
        yield from self.images_of(results, request)

    def reader(self, draft: Draft) -> Reader[Any]:
        return _OllamaReader(draft)


class _Function(Struct, gc=False):
    name: str = ""
    arguments: Any = None


class _Call(Struct, gc=False):
    function: _Function
    id: str = ""


class _Message(Struct, gc=False):
    content: str = ""
    thinking: str = ""
    tool_calls: list[_Call] | None = None


class _Line(Struct, gc=False):
    message: _Message | None = None
    done: bool = False
    done_reason: str = ""
    prompt_eval_count: int = 0
    eval_count: int = 0
    error: Any = None


class _OllamaReader(Reader[_Line]):
    decoder = msgspec.json.Decoder(_Line)

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._said: list[str] = []
        self._thought: list[str] = []
        self._calls: list[Call] = []
        self._last: _Line | None = None

    def take(self, frame: _Line) -> None:
        if frame.error:
            raise stream_failure(frame.error)
        if message := frame.message:
            self._said.append(message.content)
            self.text.append(message.content)
            self._thought.append(message.thinking)
            self.reasoning.append(message.thinking)
            for call in message.tool_calls or ():
                arguments = to_json(call.function.arguments or {}).decode()
                self._calls.append(Call(scrub(call.id), scrub(call.function.name), arguments))
                self.draft.received += len(arguments)
        if frame.done:
            self.ended, self._last = True, frame

    def finish(self) -> None:
        if (last := self._last) is None:
            raise stream_cut()
        if last.prompt_eval_count:
            self.draft.usage = Usage(input=last.prompt_eval_count, output=last.eval_count)
        thought, said = scrub("".join(self._thought)), scrub("".join(self._said))
        parts: list[Part] = [Reasoning(thought, {})] if thought else []
        self.draft.parts = (*parts, *([Text(said)] if said else []), *self._calls)
        self.draft.stop = "truncated" if last.done_reason == "length" else "done"
