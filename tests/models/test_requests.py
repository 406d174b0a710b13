"""What is sent: a history that only grows, in the shape that each provider demands."""

import re
from itertools import pairwise

import pytest
from models.wires import CHAT, DONE, MESSAGES, THINKING, agent, ask, block, chunk, message, png, text_block
from support.provider import Call, Say, Stream

from rienda import Agent

CALL = {"index": 0, "id": "x", "function": {"name": "note", "arguments": '{"text": "a"}'}}
REDACTED = {"type": "redacted_thinking", "data": "b3BhcXVl"}
THOUGHTFUL = {
    "chat": Stream([chunk(reasoning_content="Let me think."), chunk("stop", content="Yes."), DONE]),
    "messages": Stream(message(*THINKING, *block(1, REDACTED), *text_block(2, "Yes."))),
}


def replies(request):
    return [sent for sent in request.body["messages"] if sent["role"] == "assistant"]


async def test_each_request_extends_the_last_byte_for_byte_also_on_resume(provider, wire, tmp_path):
    both = Say("é\u2028", [Call("note", '{ "text":"1.0" }'), Call("note", '{"text": 1e3, "broken')])
    provider.play(both, Call("note", {"text": "😀"}), THOUGHTFUL[wire.name], "Again.", Call("note", {}), "Resumed.")
    async with agent(wire.model, journal=tmp_path / "journal") as running:
        await running.run("One.", images=[png()])
        await running.run("Two.")
    assert (await ask(wire.model, "Three.", journal=tmp_path / "journal")).result.text == "Resumed."
    assert len(provider.requests) == 6
    for earlier, later in pairwise(provider.requests):
        assert later.raw.startswith(earlier.raw.removesuffix(b"]}") + b",")


async def test_messages_marks_the_prefix_and_the_conversation_for_caching(provider):
    provider.play("Done.")
    await ask(MESSAGES.model)
    body, headers = provider.requests[0].body, provider.requests[0].headers
    assert body["cache_control"] == body["system"][-1]["cache_control"] == {"type": "ephemeral"}
    assert (headers["x-api-key"], headers["anthropic-version"]) == ("anthropic-key-0123456789", "2023-06-01")
    assert provider.requests[0].path == "/v1/messages"


async def test_signed_and_redacted_thinking_go_back_unchanged_and_in_order(provider, tmp_path):
    provider.play(THOUGHTFUL["messages"], "Done.")
    for _ in range(2):
        await ask(MESSAGES.model, journal=tmp_path / "journal")
    signed = {"type": "thinking", "thinking": "Let me think.", "signature": "c2ln"}
    assert replies(provider.requests[1])[0]["content"] == [signed, REDACTED, {"type": "text", "text": "Yes."}]


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
async def test_reasoning_goes_back_in_the_field_that_it_came_in(provider, field):
    provider.play(Stream([chunk(**{field: "Hm."}), chunk("tool_calls", tool_calls=[CALL])]), "Done.")
    await ask(CHAT.model)
    (sent,) = replies(provider.requests[1])
    assert {key: value for key, value in sent.items() if "reasoning" in key} == {field: "Hm."}


async def test_deepseek_gets_reasoning_content_on_every_reply_and_no_image(provider, serve_as):
    serve_as("deepseek")
    provider.play(Stream([chunk("stop", reasoning_content="Hm.", tool_calls=[CALL])]), Call("note", {}), "Done.")
    async with agent("deepseek/m") as running:
        await running.run("Look.", images=[png()])
    assert [sent["reasoning_content"] for sent in replies(provider.requests[2])] == ["Hm.", ""]
    assert "cannot take it" in provider.requests[0].body["messages"][1]["content"]


async def test_openrouter_gets_its_reasoning_details_merged(provider, serve_as):
    serve_as("openrouter")
    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "index": 1, "data": "eA=="}
    details = [{**text, "text": "H", "signature": None}, {**text, "text": "m."}, {**text, "signature": "s"}, sealed]
    provider.play(Stream([*(chunk(reasoning_details=[d]) for d in details), chunk("stop", tool_calls=[CALL])]), "Done.")
    await ask("openrouter/anthropic/m:high")
    body = provider.requests[1].body
    assert replies(provider.requests[1])[0]["reasoning_details"] == [{**text, "text": "Hm.", "signature": "s"}, sealed]
    assert (body["cache_control"], body["reasoning"]) == ({"type": "ephemeral"}, {"effort": "high"})


@pytest.mark.parametrize("other", ["openai/other", "anthropic/other"])
async def test_another_model_never_sees_the_reasoning(provider, wire, other, tmp_path):
    provider.play(THOUGHTFUL[wire.name], "Done.")
    await ask(wire.model, journal=tmp_path / "journal")
    await ask(other, journal=tmp_path / "journal")
    assert re.findall(rb"Yes|think|reasoning|c2ln", provider.requests[1].raw) == [b"Yes"]


@pytest.mark.parametrize(
    ("name", "shape"), [("anthropic", "[A-Za-z0-9_-]{1,64}"), ("openai", ".{1,40}"), ("mistral", "[A-Za-z0-9]{9}")]
)
async def test_foreign_call_ids_are_rewritten_on_call_and_result(provider, serve_as, tmp_path, name, shape):
    serve_as(name)
    ids = ["functions.note:0", "x" * 70 + "1", "x" * 70 + "2", "ñ"]
    provider.play([Call("note", {"text": "a"}, call_id) for call_id in ids], "Done.", "Switched.")
    await ask(CHAT.model, journal=tmp_path / "journal")
    assert (await ask(f"{name}/other", journal=tmp_path / "journal")).result.text == "Switched."
    assert [bool(re.fullmatch(shape, call_id)) for call_id in provider.requests[-1].results] == [True] * 4


@pytest.mark.parametrize("call_id", ["", "call_0"])
async def test_ids_that_are_missing_or_start_again_are_made_unique(provider, wire, call_id):
    provider.play(Call("note", {"text": "a"}, call_id), Call("note", {"text": "b"}, call_id), "Done.")
    await ask(wire.model)
    assert list(provider.requests[2].results.values()) == ["noted a", "noted b"]


async def test_an_empty_reply_is_left_out_of_the_history(provider, wire, tmp_path):
    provider.play("", "Done.")
    for _ in range(2):
        await ask(wire.model, journal=tmp_path / "journal")
    assert replies(provider.requests[1]) == []


async def test_mistral_never_gets_a_user_message_straight_after_a_result(provider, serve_as, tmp_path):
    serve_as("mistral")
    provider.play(Call("note", {"text": "a"}), "", "Done.")
    for _ in range(2):
        await ask("mistral/m", journal=tmp_path / "journal")
    body = provider.requests[2].body
    assert [sent["role"] for sent in body["messages"][-3:]] == ["tool", "assistant", "user"]
    assert ("stream_options" in body, "prompt_cache_key" in body) == (False, True)


async def test_a_compatible_server_gets_nothing_but_the_common_fields(provider):
    provider.play("Done.")
    await ask(CHAT.model)
    assert set(provider.requests[0].body) == {"model", "stream", "stream_options", "tools", "messages"}
    assert provider.requests[0].body["messages"][0] == {"role": "system", "content": "Be brief."}


async def test_a_stated_output_size_is_sent(provider, wire):
    provider.play("Done.")
    async with Agent(wire.model, settings={"models": {wire.model: {"max_output": 777}}}) as running:
        await running.run("Go.")
    assert provider.requests[0].body["max_tokens"] == 777


@pytest.mark.parametrize(
    ("model", "field", "value"),
    [
        ("openai/m:high", "reasoning_effort", "high"),
        ("openai/gpt-6.2-sol:high", "reasoning_effort", "none"),
        ("anthropic/claude-opus-5-5:high", "output_config", {"effort": "high"}),
        ("anthropic/claude-opus-5-5:off", "thinking", None),
        ("anthropic/claude-haiku-4-5-20251001:low", "thinking", {"type": "enabled", "budget_tokens": 2048}),
    ],
)
async def test_a_thinking_level_takes_the_form_that_the_model_accepts(provider, model, field, value):
    provider.play("Done.")
    await ask(model)
    assert provider.requests[0].body.get(field) == value
