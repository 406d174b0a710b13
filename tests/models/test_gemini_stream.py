"""What is particular to the Gemini wire."""

import pytest
from models.wires import GEMINI, STOP, ask, reply_to
from support.provider import Call, Stream, candidate

from rienda.models.gemini import _without_const

pytestmark = pytest.mark.usefixtures("all_wires")


def call(call_id, **fields):
    return {"functionCall": {"id": call_id, "name": "note", "args": {"text": call_id}}, **fields}


async def test_the_key_goes_in_a_header_and_the_model_in_the_path(provider, monkeypatch):
    monkeypatch.setenv("GEMINI_BASE_URL", provider.url)
    provider.play("Done.")
    await ask("gemini/a b?c")
    (request,) = provider.requests
    assert request.path == "/v1beta/models/a%20b%3Fc:streamGenerateContent?alt=sse"
    assert request.headers["x-goog-api-key"] == "gemini-key-0123456789"


async def test_each_signature_goes_back_on_the_part_that_carried_it(provider):
    parts = [
        {"text": "Hm.", "thought": True, "thoughtSignature": "YQ=="},
        {"text": "Two."},
        {"text": "", "thoughtSignature": "Yg=="},
        call("a", thoughtSignature="Yw=="),
        call("b"),
    ]
    provider.play(Stream([*map(candidate, parts), STOP]), "Done.")
    await ask(GEMINI.model)
    assert provider.requests[1].conversation[1] == {"role": "model", "parts": parts}


@pytest.mark.parametrize(
    ("model", "mark"), [("gemini-4-argon", "skip_thought_signature_validator"), ("gemini-2.5-pro", None)]
)
async def test_an_unsigned_call_gets_the_placeholder_where_one_is_demanded(provider, model, mark):
    provider.play([Call("note", {}), Call("note", {})], "Done.")
    await ask(f"gemini/{model}")
    assert [part.get("thoughtSignature") for part in provider.requests[1].conversation[1]["parts"]] == [mark, None]


@pytest.mark.parametrize("frame", [{"promptFeedback": {"blockReason": "OTHER"}}, candidate(finishReason="RECITATION")])
async def test_a_filter_is_a_refusal(provider, frame):
    assert (await reply_to(provider, GEMINI.model, [frame])).stop == "refused"


async def test_a_malformed_call_is_asked_for_again(provider):
    provider.play(Stream([candidate(finishReason="MALFORMED_FUNCTION_CALL")]), "Done.")
    assert (await ask(GEMINI.model)).result.text == "Done."


def test_a_constant_in_a_schema_becomes_a_choice_of_one():
    schema = {"properties": {"const": {"anyOf": [{"const": "a"}]}}}
    assert _without_const(schema) == {"properties": {"const": {"anyOf": [{"enum": ["a"]}]}}}
