"""Anthropic's stream of blocks."""

import pytest
from models.wires import DONE, MESSAGES, THINKING, ask, block, message, reply_to, text_block
from support.provider import Stream

from rienda.core.messages import Call, Reasoning, Text


def use(index, call_id, *pieces, given=None):
    start = {"type": "tool_use", "id": call_id, "name": "note", "input": given or {}}
    return block(index, start, *({"type": "input_json_delta", "partial_json": piece} for piece in pieces))


async def test_blocks_are_keyed_by_index_even_when_interleaved(provider):
    first, second = use(1, "x", '{"text":', '"a"}'), use(2, "y", '{"text":', '"b"}')
    mixed = [frame for pair in zip(second, first, strict=True) for frame in pair]
    reply = await reply_to(provider, MESSAGES.model, message(*THINKING, *mixed, stop="tool_use"))
    assert reply.parts == (
        Reasoning("Let me think.", {"type": "thinking", "signature": "c2ln"}),
        Call("x", "note", '{"text":"a"}'),
        Call("y", "note", '{"text":"b"}'),
    )


async def test_a_block_may_come_whole_in_its_start(provider):
    whole = [*block(0, {"type": "text", "text": "Here."}), *use(1, "x", given={"text": "a"})]
    provider.play(Stream(message(*whole)), "Done.")
    played = await ask(MESSAGES.model)
    assert (played.of("text_delta")[0].text, played.texts) == ("Here.", ["noted a"])


async def test_pings_and_unknown_events_and_blocks_are_passed_over(provider):
    unknown = [{"type": "ping"}, {"type": "novelty"}, *block(0, {"type": "novel"}, {"type": "novel_delta"})]
    assert (await reply_to(provider, MESSAGES.model, message(*unknown, *text_block(1, "Hi.")))).parts == (Text("Hi."),)


@pytest.mark.parametrize(
    ("reason", "stop"),
    [
        ("stop_sequence", "done"),
        ("a_new_reason", "done"),
        ("max_tokens", "truncated"),
        ("model_context_window_exceeded", "truncated"),
        ("refusal", "refused"),
    ],
)
async def test_stop_reasons(provider, reason, stop):
    assert (await reply_to(provider, MESSAGES.model, message(*text_block(0, "Hi"), stop=reason))).stop == stop


@pytest.mark.parametrize(
    "frames",
    [
        MESSAGES.pieces("Half")[:-1],
        [*MESSAGES.pieces("Half")[:3], DONE],
        message(*text_block(0, "Half"), stop="pause_turn"),
        message(*text_block(0, "Half"), stop="schema_enforcement_failed"),
        message({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": {"a": 1}}}),
    ],
    ids=["no message_stop", "a gateway's ending in its place", "paused", "schema", "an object for text"],
)
async def test_a_reply_that_was_broken_off_is_asked_for_again(provider, frames):
    provider.play(Stream(frames), "Whole.")
    assert (await ask(MESSAGES.model)).result.text == "Whole."
