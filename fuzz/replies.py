"""On every wire, frames give a reply that a journal can hold, or else a ModelError."""

import json

import msgspec

from rienda.core.messages import AssistantMessage
from rienda.core.text import to_json
from rienda.core.usage import Usage
from rienda.models import anthropic, chat, gemini, ollama, responses
from rienda.models.contract import Draft, ModelError

WORDS = "type text id name index error message code content summary signature arguments thinking input".split()
_FUNCTION = {"name": "read", "arguments": "{}"}
_DETAIL = {"type": "reasoning.text", "text": "a", "summary": "b", "index": 0}
_PART = {"type": "output_text", "text": "a", "refusal": "b"}
_ITEMS = [
    {"type": "message", "id": "m", "phase": "final_answer", "content": [_PART]},
    {"type": "reasoning", "id": "r", "summary": [_PART], "content": [_PART], "encrypted_content": "e"},
    {"type": "function_call", "id": "f", "call_id": "c", **_FUNCTION},
]
_BLOCKS = [
    {"type": "text", "text": "a"},
    {"type": "thinking", "thinking": "a", "signature": "s"},
    {"type": "redacted_thinking", "data": "d"},
    {"type": "tool_use", "id": "c", "name": "read", "input": {}},
]
_DELTAS = {"text": "text", "thinking": "thinking", "signature": "signature", "input_json": "partial_json"}
_TOKENS = {"input_tokens": 9, "output_tokens": 2}
_FRAMES = {
    chat.ChatModel: [
        {"choices": [{"delta": {"content": "a", "reasoning": "b", "reasoning_details": [_DETAIL]}}]},
        {"choices": [{"delta": {"content": [{"type": "text", "text": "a"}]}}]},
        {"choices": [{"delta": {"tool_calls": [{"index": 0, "id": "c", "function": _FUNCTION}]}}]},
        {"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 9, "completion_tokens": 2}},
        {"error": {"message": "no", "code": 500}},
    ],
    anthropic.MessagesModel: [
        {"type": "message_start", "message": {"usage": _TOKENS}},
        *({"type": "content_block_start", "index": 0, "content_block": block} for block in _BLOCKS),
        *({"type": "content_block_delta", "delta": {"type": f"{a}_delta", b: "{}"}} for a, b in _DELTAS.items()),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": _TOKENS},
        {"type": "message_stop"},
    ],
    responses.ResponsesModel: [
        *({"type": f"response.{kind}.delta", "delta": "a"} for kind in ("output_text", "function_call_arguments")),
        *({"type": f"response.output_item.{stage}", "item": item} for stage in ("added", "done") for item in _ITEMS),
        {"type": "response.completed", "response": {"status": "completed", "output": _ITEMS, "usage": _TOKENS}},
        {"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}}},
        {"type": "response.failed", "response": {"error": {"message": "no"}}},
    ],
    gemini.GeminiModel: [
        {"candidates": [{"content": {"parts": [{"text": "a", "thought": False, "thoughtSignature": "s"}]}}]},
        {"candidates": [{"content": {"parts": [{"functionCall": {"id": "c", "name": "read", "args": {}}}]}}]},
        {"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 9, "totalTokenCount": 11}},
        {"promptFeedback": {"blockReason": "SAFETY"}},
    ],
    ollama.OllamaModel: [
        {"message": {"content": "a", "thinking": "b", "tool_calls": [{"function": {"name": "read", "arguments": {}}}]}},
        {"done": True, "done_reason": "stop", "prompt_eval_count": 9, "eval_count": 2},
    ],
}


def check(source):
    wire, draft = source.pick(list(_FRAMES)), Draft(lambda: None, str.encode, str.encode)
    frames = source.give([source.spoiled(source.pick(_FRAMES[wire])) for _ in range(source.pick(range(7)))])
    reader = wire.reader(None, draft)
    try:
        reader.feed([json.dumps(frame).encode() for frame in frames])
        reader.end()
    except ModelError:
        return
    reply = AssistantMessage(parts=draft.parts, model="m", stop=draft.stop, usage=draft.usage or Usage())
    msgspec.json.decode(to_json(reply), type=AssistantMessage)
