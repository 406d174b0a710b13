"""Which failures are worth waiting for, and for how long."""

import json
import time
from base64 import b64encode
from email.utils import formatdate

import pytest
from models.wires import CHAT, MESSAGES, agent, ask, png
from support.provider import Call, Drop, Fail, Stream


def error(status, message, headers=None, **fields):
    return Fail(status, json.dumps({"error": {"message": message, **fields}}), headers or {})


@pytest.mark.parametrize(
    "failure",
    [
        *map(Fail, (408, 409, 429, 500, 503, 529)),
        Fail(502, "<html>Bad gateway</html>"),
        Drop(),
        error(429, "You exceeded your current quota", details=[{"quotaId": "PerMinute"}, {"retryDelay": "0.001s"}]),
        error(429, "Rate limit: too many tokens, reduce the length of the messages or see billing"),
        error(400, "try again", {"x-should-retry": "true"}),
        error(429, "soon", {"retry-after": "tomorrow"}),
        Stream([{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]),
        Stream([{"error": {"code": 0, "message": "upstream"}}]),
        Stream([{"error": "upstream"}]),
        Stream([b"data: <html>Bad gateway</html>\n\n"]),
        error(200, "upstream", code=502),
    ],
)
async def test_a_passing_failure_is_retried_with_the_same_request(provider, wire, failure):
    provider.play(failure, "Done.")
    played = await ask(wire.model)
    assert (played.result.text, played.result.turns) == ("Done.", 1)
    assert provider.requests[0].raw == provider.requests[1].raw


@pytest.mark.parametrize(
    ("failure", "shown"),
    [
        (error(429, "You are out", code="insufficient_quota"), "HTTP 429: You are out"),
        (error(402, "Pay first"), "Pay first"),
        (error(403, "No credits left"), "No credits left"),
        (error(400, "Your credit balance is too low"), "too low"),
        (error(413, "Too large on tokens per minute, reduce the length of the messages"), "per minute"),
        (error(401, "Bad key"), "_API_KEY)"),
        (error(400, "API key not valid. Please pass a valid API key."), "_API_KEY)"),
        (error(429, "You exceeded your current quota", details=[{"quotaId": "PerDay"}, {"retryDelay": "0s"}]), "quota"),
        (error(404, "No such model"), "No such model"),
        (error(500, "Never", {"x-should-retry": "false"}), "Never"),
        (error(429, "Later", {"retry-after": "3600"}), "a wait of 3,600 s"),
        (Fail(308, "", {"location": "/v2"}), "moved to /v2"),
        (Fail(200, "<html>Sign in</html>", {"content-type": "text/html"}), "did not answer with a stream"),
        (Fail(200, '{"error": null, "choices": []}'), "did not answer with a stream"),
        (error(200, "Bad key", code=401), "m: Bad key"),
        (Stream([{"type": "error", "error": {"type": "billing_error", "message": "Unpaid"}}]), "Unpaid"),
        (Stream([{"error": {"code": "400", "message": "Malformed"}}]), "Malformed"),
    ],
)
async def test_a_lasting_failure_ends_the_run_and_names_its_cause(provider, wire, failure, shown):
    provider.play(failure, "Never sent.")
    result = (await ask(wire.model)).result
    assert (result.status, len(provider.requests)) == ("error", 1)
    assert shown in result.reason


async def test_retries_back_off_and_run_out(provider, wire):
    provider.play(*[Fail(503)] * 9)
    played = await ask(wire.model, limits={"retries": 3})
    *waits, last = (failure.retry_in for failure in played.of("request_failed"))
    assert (played.result.status, len(provider.requests), last) == ("error", 4, None)
    assert waits[0] < waits[2]


@pytest.mark.parametrize(
    ("headers", "least", "most"),
    [
        (lambda: {"retry-after": "200"}, 200, 200),
        (lambda: {"retry-after": "200.5"}, 200.5, 200.5),
        (lambda: {"retry-after-ms": "200500", "retry-after": "1"}, 200.5, 200.5),
        (lambda: {"retry-after-ms": "nan", "retry-after": "200"}, 200, 200),
        (lambda: {"retry-after": formatdate(time.time() + 200, usegmt=True)}, 100, 200),
        (lambda: {"retry-after": formatdate(0, usegmt=True)}, 0, 0),
    ],
    ids=["seconds", "a fraction", "milliseconds first", "unreadable milliseconds", "a date", "a past date"],
)
async def test_the_wait_is_the_one_asked_for_and_can_be_aborted(provider, wire, headers, least, most):
    provider.play(Fail(429, headers=headers()))
    async with agent(wire.model) as running:
        failures = []
        running.subscribe(lambda event: event.type == "request_failed" and (failures.append(event), running.abort()))
        assert (await running.run("Go.")).status == "aborted"
    assert least <= failures[0].retry_in <= most


async def test_the_time_limit_ends_a_wait(provider):
    provider.play(Fail(429, headers={"retry-after": "200"}), "Never sent.")
    assert (await ask(CHAT.model, limits={"seconds": 0.2})).result.status == "limit"


async def test_a_key_that_the_provider_echoes_is_not_recorded(provider, tmp_path):
    provider.play(error(401, "Incorrect key: openai-key-0123456789"))
    assert "Incorrect key" in (await ask(CHAT.model, journal=tmp_path / "journal")).result.reason
    assert "key-0123456789" not in (tmp_path / "journal").read_text()


@pytest.mark.parametrize(
    "words",
    [
        "messages.1.content.0: Invalid `signature` in `thinking` block",
        "The encrypted content for item rs_1 could not be verified.",
        "Corrupted thought signature.",
    ],
)
async def test_reasoning_that_the_provider_rejects_is_dropped(provider, all_wires, tmp_path, words):
    provider.play(Stream(MESSAGES.thoughtful), error(400, words), "Done.")
    for _ in range(2):
        played = await ask(MESSAGES.model, journal=tmp_path / "journal")
    assert ([b"c2ln" in request.raw for request in provider.requests], played.result.text) == (
        [False, True, False],
        "Done.",
    )


OVERFLOWS = [
    error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
    error(413, "Too big", type="request_too_large"),
    error(400, "Too big", code="context_length_exceeded"),
    error(400, "This model's maximum context length is 8192 tokens"),
    error(400, "This model's maximum prompt length is 8192"),
    error(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)"),
    error(400, "Please reduce the length of the messages"),
    error(400, "the request exceeds the available context size"),
    Stream([{"error": {"message": "The number of tokens to keep is greater than the context length"}}]),
]


@pytest.mark.parametrize(
    "words",
    [
        "input length and `max_tokens` exceed context limit: 170000 + 32000 > 200000",
        "Input is too long for requested model.",
        "Your request exceeded model token limit: 262144",
        "invalid params, context window exceeds limit",
        "prompt token count of 130000 exceeds the limit of 128000",
        "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
        "Range of input length should be [1, 129024]",
    ],
)
async def test_other_providers_words_for_an_overflow(provider, words):
    provider.play(Call("note", {"text": "old " * 900}), error(400, words), "A summary.", "Done.")
    assert (await ask(CHAT.model)).result.text == "Done."


@pytest.mark.parametrize("overflow", OVERFLOWS)
async def test_an_overflow_is_recognised_and_makes_room(provider, wire, overflow):
    provider.play(Call("note", {"text": "old " * 900}), overflow, "A summary.", "Done.")
    assert (await ask(wire.model)).result.text == "Done."
    assert len(provider.requests[3].raw) < len(provider.requests[1].raw) / 2


@pytest.mark.parametrize(
    "refusal", [error(400, "Could not process it"), error(404, "No endpoints found that support image input")]
)
async def test_a_rejected_image_gives_way_to_a_note(provider, wire, refusal):
    provider.play(refusal, "Done.")
    async with agent(wire.model) as running:
        assert (await running.run("Look.", images=[png()])).text == "Done."
    assert [b64encode(png()) in request.raw for request in provider.requests] == [True, False]
    assert "image was removed" in provider.requests[1].user_texts[0]
