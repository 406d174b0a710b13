"""The many ways in which servers stream Chat Completions."""

import pytest
from models.wires import CHAT, DONE, ask, chunk, reply_to
from support.provider import Stream

from rienda.core.messages import Reasoning, Text

A, B = '{"text":"a"}', '{"text":"b"}'


def piece(arguments="", name=None, **place):
    return {**place, "function": {"arguments": arguments, **({"name": name} if name else {})}}


TWO_CALLS = {
    "later deltas carry only the index": [
        [piece("", "note", index=0, id="x"), piece("", "note", index=1, id="y")],
        [piece(B[:5], index=1)],
        [piece(A, index=0)],
        [piece(B[5:], index=1)],
    ],
    "only the position tells them apart": [
        [piece(A[:5], "note"), piece(B[:5], "note")],
        [piece(A[5:]), piece(B[5:])],
    ],
    "one after the other with neither index nor id": [[piece(A[:5], "note")], [piece(A[5:])], [piece(B, "note")]],
    "interleaved by id": [
        [piece(A[:5], "note", id="x")],
        [piece(B[:5], "note", id="y")],
        [piece(A[5:], id="x")],
        [piece(B[5:], id="y")],
    ],
    "one index for both": [[piece(A, "note", index=0, id="x")], [piece(B, "note", index=0, id="y")]],
    "one index and no id": [[piece(A, "note", index=0)], [piece(B, "note", index=0)]],
    "one id for both": [[piece(A, "note", index=0, id="x")], [piece(B, "note", index=1, id="x")]],
    "the name in every delta": [[piece(A[:5], "note")], [piece(A[5:], "note")], [piece(B, "note")]],
    "arguments as objects": [[piece({"text": "a"}, "note", index=0), piece({"text": "b"}, "note", index=1)]],
}


@pytest.mark.parametrize("deltas", TWO_CALLS.values(), ids=TWO_CALLS)
async def test_calls_are_put_together_however_they_are_labelled(provider, deltas):
    provider.play(Stream([*(chunk(tool_calls=calls) for calls in deltas), chunk("stop"), DONE]), "Done.")
    played = await ask(CHAT.model)
    assert played.result.status == "unverified"
    assert list(provider.requests[1].results.values()) == ["noted a", "noted b"]


@pytest.mark.parametrize("ending", [[chunk("stop")], [DONE], [b"data: [DONE]"], [chunk("a_new_reason"), DONE]])
async def test_either_a_finish_reason_or_done_ends_a_reply(provider, ending):
    reply = await reply_to(provider, CHAT.model, [chunk(content="Hi."), *ending])
    assert (reply.text, reply.stop) == ("Hi.", "done")


@pytest.mark.parametrize(
    "frames",
    [
        [chunk(content="Half")],
        [DONE],
        [chunk(content="Half"), chunk("error"), DONE],
        [chunk(content="Half"), chunk("insufficient_system_resource"), DONE],
        [chunk(content="Half"), {"object": "error", "message": "the engine died", "code": 500}, DONE],
    ],
    ids=["no ending", "nothing but the ending", "error", "out of resources", "an error at the top level"],
)
async def test_a_reply_that_was_broken_off_is_asked_for_again(provider, frames):
    provider.play(Stream(frames), "Whole.")
    assert (await ask(CHAT.model)).result.text == "Whole."


@pytest.mark.parametrize(
    ("reason", "stop"), [("length", "truncated"), ("model_length", "truncated"), ("content_filter", "refused")]
)
async def test_finish_reasons(provider, reason, stop):
    assert (await reply_to(provider, CHAT.model, [chunk(reason, content="Hi")])).stop == stop


async def test_content_may_be_a_list_of_parts(provider):
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "One, "}, {"type": "text", "text": None}]
    reply = await reply_to(provider, CHAT.model, [chunk(content=parts), chunk("stop", content="two.")])
    assert reply.parts == (Text("One, two."),)


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
async def test_reasoning_is_shown_apart_from_the_answer(provider, field):
    provider.play(Stream([chunk(**{field: "Hm"}), chunk(**{field: "m."}), chunk("stop", content="Yes.")]))
    played = await ask(CHAT.model)
    assert "".join(delta.text for delta in played.of("reasoning_delta")) == "Hmm."
    assert played.of("assistant")[0].parts == (Reasoning("Hmm.", {"field": field}), Text("Yes."))


async def test_comments_crlf_a_bom_and_data_over_several_lines_are_all_events(provider):
    first = b'\xef\xbb\xbfdata:{"choices":[{"delta":\r\ndata: {"content":"a"}}]}\r\n\r\n'
    frames = [first, b": still working\n\n", b"id: 3\nretry: 5\n\n\n", {"choices": None}, chunk("stop", content="b")]
    assert (await reply_to(provider, CHAT.model, frames)).text == "ab"
