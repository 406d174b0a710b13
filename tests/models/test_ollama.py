"""Ollama's own wire, which is there so that nothing is cut in silence."""

import pytest
from models.wires import agent, ask, png
from support.provider import Call, Fail, Say, Stream, line, ollama_frames

from rienda import Agent


@pytest.fixture(autouse=True)
def ollama(provider, monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", provider.url)


def trained_for(tokens):
    return {"model_info": {"general.architecture": "qwen3", "qwen3.context_length": tokens}}


@pytest.mark.parametrize(
    ("shown", "given", "window"),
    [
        ({}, {}, 32_768),
        (trained_for(8192), {}, 8192),
        (trained_for(262_144), {}, 32_768),
        ({**trained_for(262_144), "parameters": "top_k   20\nnum_ctx   65536"}, {}, 65_536),
        (trained_for(262_144), {"context": 100_000}, 100_000),
        (trained_for(8192), {"context": 100_000}, 8192),
    ],
)
async def test_the_window_is_stated_and_cutting_is_forbidden(provider, shown, given, window):
    provider.shown = shown
    provider.play("Done.")
    async with Agent("ollama/m", settings={"models": {"ollama/m": given}}) as running:
        await running.run("Go.")
        assert running.state.window == window
    body = provider.requests[0].body
    assert (body["options"]["num_ctx"], body["truncate"], body["shift"]) == (window, False, False)


async def test_a_prompt_that_does_not_fit_is_a_limit(provider):
    provider.play(*[Fail(400, '{"error": "the input length exceeds the context length"}')] * 3)
    assert (await ask("ollama/m")).result.status == "limit"


async def test_a_cut_stream_is_retried_and_thinking_and_calls_go_back(provider):
    whole = [line(message={"thinking": "Hm."}), *ollama_frames(Say("One.", [Call("note", {"text": "a"}, "x")]))]
    provider.play(Stream(whole[:-1], complete=False), Stream([whole[0][:9], 0.005, whole[0][9:], *whole[1:]]), "Done.")
    played = await ask("ollama/m")
    call = {"id": "x", "function": {"name": "note", "arguments": {"text": "a"}}}
    assert provider.requests[2].conversation[2:] == [
        {"role": "assistant", "content": "One.", "thinking": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "x", "tool_name": "note", "content": "noted a"},
    ]
    assert (played.texts, played.of("assistant")[0].usage.input) == (["noted a"], 100)


@pytest.mark.parametrize("able", [True, False])
async def test_a_model_gets_only_what_it_can_take(provider, able):
    provider.shown = {"capabilities": ["completion", *["vision", "thinking"] * able]}
    provider.play("Done.")
    async with agent("ollama/m:high") as running:
        await running.run("Look.", images=[png()])
    assert ("think" in provider.requests[0].body, "images" in provider.requests[0].conversation[-1]) == (able, able)
