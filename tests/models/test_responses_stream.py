"""What is particular to the Responses wire."""

import pytest
from models.wires import REASONING, RESPONSES, ask, reply_to
from support.provider import Call, Say, Stream, call_item, message_item, response_events

pytestmark = pytest.mark.usefixtures("all_wires")
CALL = Call("note", {"text": "a"}, "call_1")


async def sent_back(provider, *items):
    provider.play(Stream(response_events(items, Say())), "Done.")
    await ask(RESPONSES.model)
    return provider.requests[1].conversation[2:-1]


def ending(kind, **response):
    return [*RESPONSES.pieces("Half")[:-1], {"type": f"response.{kind}", "response": response}]


async def test_reasoning_goes_back_with_the_items_that_followed_it(provider):
    items = [REASONING, message_item("First.", phase="commentary"), call_item(CALL)]
    assert await sent_back(provider, *items) == [item for item, _ in items]
    body = provider.requests[1].body
    assert (body["store"], body["include"], body["tools"][0]["strict"]) == (
        False,
        ["reasoning.encrypted_content"],
        False,
    )


async def test_reasoning_that_cannot_go_back_takes_the_item_ids_with_it(provider):
    unsealed = {**REASONING[0], "encrypted_content": None}, []
    assert await sent_back(provider, unsealed, message_item("First.", phase="commentary"), call_item(CALL)) == [
        {"role": "assistant", "content": "First.", "phase": "commentary"},
        {"type": "function_call", "call_id": "call_1", "name": "note", "arguments": CALL.text},
    ]


async def test_reasoning_that_nothing_followed_stays_out(provider):
    assert [item["type"] for item in await sent_back(provider, call_item(CALL), REASONING)] == ["function_call"]


@pytest.mark.parametrize(
    "frames",
    [
        [frame for frame in RESPONSES.frames(Say(calls=[CALL])) if "item" not in frame],
        ending("failed", error={"code": "server_error", "message": "Oops"}),
        ending("incomplete", incomplete_details={"reason": "something_new"}),
        [{"type": "error", "code": "rate_limit_exceeded", "message": "Slow down"}],
        response_events([({"type": "reasoning", "summary": [{"text": {"a": 1}}]}, [])], Say()),
        response_events([({"type": "function_call", "call_id": 7, "name": "note", "arguments": "{}"}, [])], Say()),
    ],
    ids=[
        "a call that is never done",
        "failed",
        "incomplete",
        "an error event",
        "an object for text",
        "a number for id",
    ],
)
async def test_a_broken_reply_is_asked_for_again(provider, frames):
    provider.play(Stream(frames), "Done.")
    played = await ask(RESPONSES.model)
    assert (played.result.text, played.of("call_start"), len(played.of("request_failed"))) == ("Done.", [], 1)


@pytest.mark.parametrize("code", ["invalid_prompt", "bio_policy", "misalignment_policy_violation"])
async def test_a_refused_prompt_is_not_retried(provider, code):
    provider.play(Stream(ending("failed", error={"code": code, "message": "Flagged"})), "Never sent.")
    assert "Flagged" in (await ask(RESPONSES.model)).result.reason


@pytest.mark.parametrize(("reason", "stop"), [("content_filter", "refused"), ("max_output_tokens", "truncated")])
async def test_an_incomplete_reply_keeps_its_unfinished_text(provider, reason, stop):
    frames = [frame for frame in ending("incomplete", incomplete_details={"reason": reason}) if "item" not in frame]
    reply = await reply_to(provider, RESPONSES.model, frames)
    assert (reply.text, reply.stop) == ("Half", stop)
