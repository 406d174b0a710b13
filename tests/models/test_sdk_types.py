"""Our requests and the stand-in's streams, held against the types of the vendors' own SDKs."""

import collections.abc
import json
import types
import typing

import pytest
import typing_extensions
from models.wires import GEMINI, REASONING, RESPONSES, THINKING, agent, message, note, png, text_block
from msgspec.structs import replace
from support.provider import Call, Say, Stream, call_item, chat_frames, messages_frames, response_events

from rienda.models.providers import PROVIDERS

SAY = Say("Both.", [Call("note", {"text": "a"}), Call("note", "{broken")])


def fits(value, kind):
    """Stricter than pydantic, which lets unknown keys pass and checks iterables only when they are read."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.Annotated):
        return fits(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, choice) for choice in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    if typing_extensions.is_typeddict(kind):
        hints = typing.get_type_hints(kind, include_extras=True)
        required = {key for key, hint in hints.items() if typing.get_origin(hint) is typing.Required}
        complete = isinstance(value, dict) and required <= value.keys() <= hints.keys()
        return complete and all(fits(item, hints[key]) for key, item in value.items())
    return isinstance(value, origin or kind)


async def last_body(provider, model, *steps):
    provider.play(SAY, *steps, "Done.")
    async with agent(model, limits={"usd": 5}, tools=[note]) as running:
        await running.run("Look.", images=[png()])
        assert (await running.run("Again.")).text == "Done."
    return provider.requests[-1].body


async def test_a_chat_request_fits_openai_s_type(provider):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Params

    body = await last_body(provider, "openai/m:low", "Seen.")
    assert fits(body, Params)
    assert not fits({**body, "messages": [{"role": "tool", "content": "no id"}]}, Params)


async def test_openai_at_its_own_address_gets_a_responses_request_that_fits_its_type(provider, monkeypatch):
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Params

    monkeypatch.setitem(PROVIDERS, "openai", replace(PROVIDERS["openai"], url=f"{provider.url}/v1"))
    reasoned_call = response_events([REASONING, call_item(Call("note", {"text": "b"}))], Say())
    body = await last_body(provider, "openai/m:low", Stream(reasoned_call), Stream(RESPONSES.thoughtful))
    assert provider.requests[-1].path == "/v1/responses"
    assert {"prompt_cache_key", "max_output_tokens"} < body.keys()
    assert fits(body, Params)
    assert not fits({**body, "input": [{"type": "reasoning", "summary": []}]}, Params)


@pytest.mark.parametrize("model", ["gemini-4-argon:low", "gemini-2.5-pro:high"])
async def test_a_gemini_request_fits_google_s_types(provider, all_wires, model):
    from google.genai.types import Content, GenerationConfig, Tool
    from pydantic import ConfigDict, ValidationError, create_model

    fields = {
        "contents": list[Content],
        "systemInstruction": Content,
        "tools": list[Tool],
        "generationConfig": GenerationConfig,
    }
    params = create_model("Params", __config__=ConfigDict(extra="forbid"), **fields)
    body = await last_body(provider, f"gemini/{model}", Stream(GEMINI.thoughtful))
    assert (
        params.model_validate_json(json.dumps(body)).model_dump(mode="json", by_alias=True, exclude_none=True) == body
    )
    with pytest.raises(ValidationError):
        params.model_validate({**body, "contents": [{"parts": [{"unknown": 1}]}]})


async def test_a_messages_request_and_the_stand_ins_stream_fit_anthropic_s_types(provider):
    """They are one test, since this SDK takes seconds to import in each worker that needs it."""
    from anthropic.types import RawMessageStreamEvent
    from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params
    from pydantic import TypeAdapter

    thoughtful = message(*THINKING, *text_block(1, "Seen."))
    for model in ("claude-opus-5-5:minimal", "claude-haiku-4-5:high"):
        body = await last_body(provider, f"anthropic/{model}", Stream(thoughtful))
        assert fits(body, Params), model
    assert not fits({**body, "system": [{"type": "text", "text": "", "unknown": 1}]}, Params)

    frames = [*messages_frames(SAY), *thoughtful]
    events = TypeAdapter(list[RawMessageStreamEvent]).validate_python(frames)
    assert [event.type for event in events] == [frame["type"] for frame in frames]


def test_the_stand_in_streams_what_openai_s_sdk_expects():
    from openai.types.chat import ChatCompletionChunk

    chunks = [ChatCompletionChunk.model_validate(frame) for frame in chat_frames(SAY)[:-1]]
    assert chunks[-1].usage.prompt_tokens == 100


def test_the_stand_in_streams_responses_as_openai_s_sdk_expects():
    from openai.types.responses import ResponseStreamEvent
    from pydantic import TypeAdapter

    frames = [*RESPONSES.frames(SAY), *RESPONSES.frames(Say("Cut", truncated=True)), *RESPONSES.thoughtful]
    events = TypeAdapter(list[ResponseStreamEvent]).validate_python(frames)
    assert [event.type for event in events] == [frame["type"] for frame in frames]


def test_the_stand_in_streams_what_google_s_sdk_expects():
    from google.genai.types import GenerateContentResponse

    chunks = [GenerateContentResponse.model_validate(frame) for frame in (*GEMINI.thoughtful, *GEMINI.frames(SAY))]
    assert chunks[-1].usage_metadata.prompt_token_count == 100
