"""Frames of the wires, and an agent with one tool that talks to the test's server."""

import asyncio
import io
import json
from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image
from support.project import run_agent
from support.provider import (
    Say,
    Stream,
    candidate,
    chat_frames,
    gemini_frames,
    message_item,
    messages_frames,
    response_events,
    responses_frames,
)

from rienda import Agent

DONE = b"data: [DONE]\n\n"
PRICE = {"input": 1.0, "output": 4.0, "cache_read": 0.1, "cache_write": 1.25}


@dataclass
class Wire:
    name: str
    model: str
    frames: Callable
    pieces: Callable  # the frames of a reply whose text comes in these pieces, and which end in two more
    thoughtful: list  # the frames of a reply that reasons, "Let me think.", and says "Yes."


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def text_block(index, *pieces):
    return block(index, {"type": "text", "text": ""}, *({"type": "text_delta", "text": piece} for piece in pieces))


def message(*frames, stop="end_turn", first=None, last=None):
    """`first` and `last` are the usage at the start and at the end."""
    usage = first or {"input_tokens": 100, "output_tokens": 1}
    start = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    end = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": last or {"output_tokens": 10}}
    return [{"type": "message_start", "message": start}, *frames, end, {"type": "message_stop"}]


THINKING = block(
    0,
    {"type": "thinking", "thinking": "", "signature": ""},
    {"type": "thinking_delta", "thinking": "Let me "},
    {"type": "thinking_delta", "thinking": "think."},
    {"type": "signature_delta", "signature": "c2ln"},
)
REDACTED = {"type": "redacted_thinking", "data": "b3BhcXVl"}
SUMMARY = [{"type": "summary_text", "text": "Let me think."}]
REASONING = {"type": "reasoning", "id": "rs_1", "summary": SUMMARY, "encrypted_content": "c2ln"}, ["Let me ", "think."]
THOUGHTS = [candidate({"text": text, "thought": True}) for text in ("Let me ", "think.")]
STOP = candidate(finishReason="STOP")

CHAT = Wire(
    "chat",
    "openai/m",
    chat_frames,
    lambda *texts: [*(chunk(content=text) for text in texts), chunk("stop"), DONE],
    [chunk(reasoning_content="Let me think."), chunk("stop", content="Yes."), DONE],
)
MESSAGES = Wire(
    "messages",
    "anthropic/m",
    messages_frames,
    lambda *texts: message(*text_block(0, *texts)),
    message(*THINKING, *block(1, REDACTED), *text_block(2, "Yes.")),
)
RESPONSES = Wire(
    "responses",
    "xai/m",
    responses_frames,
    lambda *texts: response_events([message_item(*texts)], Say()),
    response_events([REASONING, message_item("Yes.", phase="final_answer")], Say()),
)
GEMINI = Wire(
    "gemini",
    "gemini/m",
    gemini_frames,
    lambda *texts: [*(candidate({"text": text}) for text in texts), STOP, {"usageMetadata": {"promptTokenCount": 100}}],
    [
        *THOUGHTS,
        candidate({"text": "Ye"}),
        candidate({"text": "s."}),
        candidate({"text": "", "thoughtSignature": "c2ln"}),
        STOP,
    ],
)
WIRES = (CHAT, MESSAGES, RESPONSES, GEMINI)


def as_bytes(frames):
    return b"".join(f if isinstance(f, bytes) else f"data: {json.dumps(f)}\n\n".encode() for f in frames)


def note(text: str) -> str:
    """Keeps a note."""
    return f"noted {text}"


def agent(model, price=PRICE, limits=None, **options):
    facts = {str(model).partition(":")[0]: {"context": 128_000, "price": price}} if price else {}
    options = {"tools": [note], "instructions": "Be brief.", **options}
    return Agent(model, settings={"models": facts, "limits": limits or {}}, **options)


async def ask(model, prompt="Go.", **options):
    return await run_agent(agent(model, **options), None, prompt)


async def reply_to(provider, model, frames):
    """The reply that rienda makes of `frames`, which must need no retry."""
    provider.play(Stream(frames), "Done.")
    played = await ask(model)
    assert played.of("request_failed") == []
    return played.of("assistant")[0]


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.002)


def png():
    Image.new("RGB", (4, 4)).save(data := io.BytesIO(), "PNG")
    return data.getvalue()
