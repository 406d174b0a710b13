"""What is sent: a history that only grows, in the shape that each provider demands."""

import re
from base64 import b64encode
from itertools import pairwise

import pytest
from models.wires import CHAT, MESSAGES, REDACTED, WIRES, agent, ask, chunk, png
from support.provider import Call, Say, Stream

from rienda import Agent, SchemaTool

CALL = {"index": 0, "id": "x", "function": {"name": "note", "arguments": '{"text": "a"}'}}


def replies(request):
    return [sent for sent in request.conversation if sent.get("role") in ("assistant", "model")]


async def test_each_request_extends_the_last_byte_for_byte_also_on_resume(provider, wire, tmp_path):
    both = Say("é\u2028", [Call("note", '{ "text":"1.0" }'), Call("note", '{"text": 1e3, "broken')])
    provider.play(both, Call("note", {"text": "😀"}), Stream(wire.thoughtful), "Again.", Call("note", {}), "Resumed.")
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
    provider.play(Stream(MESSAGES.thoughtful), "Done.")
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


@pytest.mark.parametrize("other", WIRES, ids=lambda wire: wire.name)
async def test_a_session_moves_between_any_two_wires_and_back(provider, wire, other):
    calls = [Call("note", {"text": "a"}), Call("note", {"text": "b"})]
    provider.play(calls, Stream(wire.thoughtful), Call("note", {"text": "c"}), Stream(other.thoughtful), "Back.")
    async with agent(wire.model) as running:
        await running.run("One.", images=[png()])
        await running.set_model(f"{other.model}2")
        await running.run("Two.")
        await running.set_model(wire.model)
        assert (await running.run("Three.")).text == "Back."
    _, before, switched, _, back = provider.requests
    reasoning = rb"Yes|Let me think|c2ln|rs_1|msg_1|final_answer"
    assert re.findall(reasoning, switched.raw) == [b"Yes"]
    assert list(back.results.values()) == ["noted a", "noted b", "noted c"]
    assert back.raw.startswith(before.raw.removesuffix(b"]}"))
    assert back.raw.count(b"Let me think") + back.raw.count(b"c2ln") == {"chat": 1, "gemini": 1}.get(wire.name, 2)


async def test_a_model_that_keeps_its_name_on_another_wire_goes_on(provider, wire, tmp_path):
    provider.play(Stream(wire.thoughtful), *["Done."] * 4)
    for name in (wire.name, *(other.name for other in WIRES)):
        settings = {"providers": {"mine": {"url": provider.url, "wire": name}}}
        async with Agent("mine/m", settings=settings, journal=tmp_path / "journal") as running:
            assert (await running.run("Go.")).status == "unverified"
        assert b"c2ln" not in provider.requests[-1].raw or name == wire.name


async def test_images_of_a_prompt_and_of_a_result_are_sent(provider, wire, workspace):
    (workspace / "a.png").write_bytes(png())
    provider.play(Call("read", {"path": "a.png"}), "Done.")
    async with agent(wire.model, workspace=workspace, tools=["read"]) as running:
        assert (await running.run("Look.", images=[png()])).text == "Done."
    assert [request.raw.count(b64encode(png())) for request in provider.requests] == [1, 2]


@pytest.mark.parametrize(
    ("name", "shape"),
    [("anthropic", "[A-Za-z0-9_-]{1,64}"), ("openai", ".{1,40}"), ("xai", ".{1,64}"), ("mistral", "[A-Za-z0-9]{9}")],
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


@pytest.mark.parametrize(
    ("made_up", "sent"), [("note<|channel|>a.b", "note__channel__a_b"), ("", "_"), ("n" * 300, "n" * 64)]
)
async def test_a_made_up_tool_name_goes_back_in_a_shape_that_providers_accept(provider, wire, made_up, sent):
    provider.play(Call(made_up, {}), "Done.")
    await ask(wire.model)
    assert set(re.findall(r'"name":"([^"]*)"', provider.requests[1].raw.decode())) == {"note", sent}


async def test_alternatives_at_the_root_of_a_schema_become_words(provider, wire):
    by_id = {"properties": {"id": {"type": "integer"}}, "required": ["id"]}
    schema = {"type": "object", "properties": {"url": {"type": "string"}}, "oneOf": [by_id, {"required": ["url"]}]}
    provider.play("Done.")
    await ask(wire.model, tools=[SchemaTool("find", "Finds.", schema, None)])
    sent = provider.requests[0].raw.decode()
    assert '{"type":"object","properties":{"id":{"type":"integer"},"url":{"type":"string"}}}' in sent
    assert r"Finds.\nThe arguments must also fit this schema: {\"oneOf\":[" in sent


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
    assert provider.requests[0].max_output == 777


@pytest.mark.parametrize(
    ("model", "field", "value"),
    [
        ("openai/m:high", "reasoning_effort", "high"),
        ("openai/gpt-6.2-sol:high", "reasoning_effort", "none"),
        ("anthropic/claude-opus-5-5:high", "output_config", {"effort": "high"}),
        ("anthropic/claude-opus-5-5:off", "thinking", None),
        ("anthropic/claude-haiku-4-5-20251001:low", "thinking", {"type": "enabled", "budget_tokens": 2048}),
        ("xai/m:high", "reasoning", {"effort": "high", "summary": "auto"}),
        ("xai/gpt-4.1:high", "include", None),
        (
            "gemini/gemini-4-argon:max",
            "generationConfig",
            {"thinkingConfig": {"includeThoughts": True, "thinkingLevel": "HIGH"}},
        ),
        *(
            (f"gemini/gemini-{model}:off", "generationConfig", {"thinkingConfig": {"includeThoughts": False, **least}})
            for model, least in {
                "2.5-flash": {"thinkingBudget": 0},
                "2.5-pro": {"thinkingBudget": 128},
                "3.5-flash": {"thinkingLevel": "MINIMAL"},
                "3.1-pro-preview": {"thinkingLevel": "LOW"},
            }.items()
        ),
    ],
)
async def test_a_thinking_level_takes_the_form_that_the_model_accepts(provider, all_wires, model, field, value):
    provider.play("Done.")
    await ask(model)
    assert provider.requests[0].body.get(field) == value
