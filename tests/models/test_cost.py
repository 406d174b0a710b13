"""Each billed token counts once, an unknown price is never zero, and a spend limit holds."""

import pytest
from models.wires import CHAT, DONE, MESSAGES, ask, chunk, message, reply_to, text_block
from support.project import rienda_here
from support.provider import Call, Fail, Say, Stream

from rienda.core.errors import UsageError
from rienda.core.usage import Usage


@pytest.mark.parametrize(
    ("reported", "counts"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 800, "cache_write_tokens": 150}}, (50, 800, 150, 20)),
        ({"prompt_cache_hit_tokens": 800}, (200, 800, 0, 20)),
        ({"prompt_cache_hit_tokens": 800, "prompt_tokens_details": {"cached_tokens": 800}}, (200, 800, 0, 20)),
        ({"prompt_tokens_details": None, "total_tokens": 1500}, (1000, 0, 0, 500)),
    ],
    ids=["openai", "deepseek", "both forms", "reasoning only in the total"],
)
async def test_chat_usage_trails_and_includes_the_cached_tokens(provider, reported, counts):
    early = {**chunk(content="Hi."), "usage": {"prompt_tokens": 1000, "completion_tokens": 1}}
    usage = {"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 20, **reported}}
    reply = await reply_to(provider, CHAT.model, [early, chunk("stop"), usage, DONE])
    cost = sum(count * rate for count, rate in zip(counts, (1, 0.1, 1.25, 4), strict=True)) / 1e6
    assert (reply.usage, reply.estimated) == (Usage(*counts, pytest.approx(cost)), False)


async def test_messages_usage_is_cumulative_and_excludes_the_cached_tokens(provider):
    first = {"input_tokens": 40, "cache_read_input_tokens": 800, "cache_creation_input_tokens": 150, "output_tokens": 1}
    last = {"input_tokens": 50, "cache_read_input_tokens": None, "output_tokens": 20}
    reply = await reply_to(provider, MESSAGES.model, message(*text_block(0, "Hi."), first=first, last=last))
    assert reply.usage == Usage(50, 800, 150, 20, pytest.approx(397.5e-6))


async def test_cached_tokens_are_counted_once_and_reasoning_as_output(provider, wire):
    reply = await reply_to(provider, wire.model, wire.frames(Say("Hi.", tokens=(1000, 20), cached=800)))
    assert reply.usage == Usage(200, 800, 0, 20, pytest.approx(360e-6))


ZEROS = {"input_tokens": 0, "output_tokens": 0}


@pytest.mark.parametrize(
    ("model", "frames"),
    [
        (CHAT.model, CHAT.pieces("x" * 400)),
        (MESSAGES.model, message(*text_block(0, "x" * 400), first=ZEROS, last=ZEROS)),
    ],
    ids=["none", "zeros"],
)
async def test_usage_that_is_not_reported_is_estimated(provider, model, frames):
    reply = await reply_to(provider, model, frames)
    assert (reply.estimated, reply.usage.output, reply.usage.input > 0) == (True, 100, True)


def test_an_unknown_price_is_shown_as_null(provider, workspace):
    provider.play("Done.")
    run = rienda_here(workspace, "-p", "Go.", "--no-tools", "--mode", "json", "--model", "openai/unlisted")
    assert run.end["usage"] == {"input": 100, "cache_read": 0, "cache_write": 0, "output": 10, "cost": None}


async def test_a_spend_limit_without_a_price_is_refused(provider, wire):
    with pytest.raises(UsageError, match=f"price of {wire.model} is unknown"):
        await ask(wire.model, price=None, limits={"usd": 1})
    assert provider.requests == []


async def test_a_cut_reply_counts_once_and_a_refused_request_not_at_all(provider, wire):
    cut = Stream(wire.pieces("x" * 400)[:-2], complete=False)
    provider.play(Fail(503), cut, Say("Done.", tokens=(1000, 50)))
    played = await ask(wire.model)
    refused, broken = (failure.usage for failure in played.of("request_failed"))
    assert (refused, broken.output, broken.input > 0) == (Usage(), 100, True)
    assert played.result.usage == broken + Usage(1000, 0, 0, 50, 0.0012)


class Spender:
    """Bills as much as a provider could: a token for each byte of text, and all the output that was allowed."""

    def __init__(self):
        self.tokens = self.usd = self.known = 0

    def __call__(self, request):
        size = sum(len(text.encode()) for text in (*request.user_texts, *request.results.values()))
        prompt, output = self.tokens + size - self.known, min(request.max_output, 3000)
        self.tokens, self.known = prompt + output, size
        self.usd += (prompt + 4 * output) / 1e6
        return Say(calls=[Call("note", {"text": f"{'語' * 3000} {size}"})], tokens=(prompt, output))


@pytest.mark.parametrize("usd", [0.005, 0.015, 0.03, 0.05, 0.08, 0.2])
async def test_a_spend_limit_is_never_passed(provider, wire, usd):
    provider.play(*[spender := Spender()] * 50)
    result = (await ask(wire.model, "語" * 1000, limits={"usd": usd})).result
    assert (result.status, result.usage.cost) == ("limit", pytest.approx(spender.usd))
    assert usd / 3 < spender.usd <= usd


async def test_retries_cannot_pass_the_spend_limit(provider, wire):
    def cut(request):
        return Stream(wire.pieces("xxxx" * min(request.max_output, 1000))[:-2], complete=False)

    provider.play(*[cut] * 7)
    result = (await ask(wire.model, limits={"usd": 0.009})).result
    assert result.status == "limit"
    assert 0.008 < result.usage.cost <= 0.009


async def test_a_resumed_run_has_only_what_was_left(provider, wire, tmp_path):
    options = {"limits": {"usd": 0.05}, "journal": tmp_path / "journal"}
    provider.play(*[Spender()] * 50)
    first = (await ask(wire.model, **options)).result
    provider.play("Done.")
    assert ((await ask(wire.model, None, **options)).result.reason, provider.requests) == (first.reason, [])
    assert (await ask(wire.model, None, **{**options, "limits": {"usd": 1}})).result.text == "Done."
