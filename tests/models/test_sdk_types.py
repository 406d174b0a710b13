"""Our requests and the stand-in's streams, held against the types of the vendors' own SDKs."""

import collections.abc
import types
import typing

import pytest
import typing_extensions
from models.wires import THINKING, agent, message, note, png, text_block
from msgspec.structs import replace
from support.provider import Call, Say, Stream, chat_frames, messages_frames

from rienda.models import select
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


async def test_a_chat_request_fits_openai_s_type(provider, monkeypatch):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Params

    # At its own address, OpenAI gets the fields that compatible servers are spared.
    monkeypatch.setitem(select.PROVIDERS, "openai", replace(PROVIDERS["openai"], url=f"{provider.url}/v1"))
    body = await last_body(provider, "openai/m:low", "Seen.")
    assert {"prompt_cache_key", "max_completion_tokens"} < body.keys()
    assert fits(body, Params)
    assert not fits({**body, "messages": [{"role": "tool", "content": "no id"}]}, Params)


@pytest.mark.parametrize("model", ["claude-opus-5-5:minimal", "claude-haiku-4-5:high"])
async def test_a_messages_request_fits_anthropic_s_type(provider, model):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params

    body = await last_body(provider, f"anthropic/{model}", Stream(message(*THINKING, *text_block(1, "Seen."))))
    assert fits(body, Params)
    assert not fits({**body, "system": [{"type": "text", "text": "", "unknown": 1}]}, Params)


def test_the_stand_in_streams_what_openai_s_sdk_expects():
    from openai.types.chat import ChatCompletionChunk

    chunks = [ChatCompletionChunk.model_validate(frame) for frame in chat_frames(SAY)[:-1]]
    assert chunks[-1].usage.prompt_tokens == 100


def test_the_stand_in_streams_what_anthropic_s_sdk_expects():
    from anthropic.types import RawMessageStreamEvent
    from pydantic import TypeAdapter

    frames = [*messages_frames(SAY), *message(*THINKING, *text_block(1, "Hi."))]
    events = TypeAdapter(list[RawMessageStreamEvent]).validate_python(frames)
    assert [event.type for event in events] == [frame["type"] for frame in frames]
