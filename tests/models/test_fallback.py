"""When a model is down, the next of its chain answers, at its own price."""

import pytest
from models.wires import CHAT
from support.project import run_agent
from support.provider import Call, Fail, Say, Stream

from rienda import Agent
from rienda.core.errors import UsageError
from rienda.core.messages import Prefix, UserMessage
from rienda.harness.layers import combine
from rienda.harness.roles import Roles
from rienda.models import fallback
from rienda.models.contract import Draft, ModelError, Request

MODELS = {
    "openai/a": {"context": 100_000, "price": {"input": 1, "output": 1}},
    "anthropic/b": {"context": 200_000, "price": {"input": 100, "output": 100}},
}


def chained(model=None, chain=("anthropic/b",), key="default", limits=None, **options):
    roles = {"default": "openai/a", "spare": "anthropic/b"}
    return Agent(
        model, settings={"roles": roles, "models": MODELS, "fallback": {key: chain}, "limits": limits or {}}, **options
    )


def asked(provider):
    return "".join(request.body["model"] for request in provider.requests)


@pytest.mark.parametrize("outage", [Fail(503), Fail(429, headers={"retry-after": "3600"}), Fail(402)])
async def test_the_next_model_answers_at_once_and_goes_on(provider, outage):
    provider.play(outage, Call("nothing", {}), Say("Done.", tokens=(1000, 0)))
    played = await run_agent(chained(), None, "Go.")
    (failure,), reply = played.of("request_failed"), played.of("assistant")[-1]
    assert (asked(provider), failure.retry_in, failure.error.endswith("trying anthropic/b")) == ("abb", 0, True)
    assert (reply.model, reply.usage.cost) == ("anthropic/b", pytest.approx(0.1))
    assert played.notices == ["anthropic/b stands in for openai/a."]


async def test_a_cut_reply_is_charged_at_the_price_of_the_model_that_began_it(provider):
    provider.play(Stream(CHAT.frames(Say("Half"))[:1], complete=False), "Done.")
    usage = (await run_agent(chained(), None, "Go.")).of("request_failed")[0].usage
    assert usage.cost == pytest.approx((usage.input + usage.output) / 1e6) != 0


async def test_the_first_model_returns_after_its_rest(provider, monkeypatch):
    provider.play(Fail(503), "One.", "Two.")
    async with chained() as running:
        await running.run("Go.")
        assert (running.state.model, running.state.window) == ("anthropic/b", 200_000)
        monkeypatch.setattr(fallback, "time", type("Later", (), {"monotonic": lambda: 1e12}))
        await running.run("Again.")
        assert (asked(provider), running.state.model) == ("aba", "openai/a")


async def test_it_says_who_stands_in_and_who_cannot(provider):
    provider.play(Fail(503), "Done.")
    notices = []
    draft = Draft(lambda: None, print, print, on_notice=notices.append)
    request = Request(Prefix(system="", tools=()), [UserMessage(text="Go.")], {}, "session", lambda _: None, 20)
    settings = {"models": MODELS, "fallback": {"openai/a": ["openai/unlisted", "anthropic/b"]}, "limits": {"usd": 1}}
    model = await (roles := Roles(combine([settings]), None)).open("openai/a")
    with pytest.raises(ModelError, match="trying anthropic/b"):
        await model.respond(request, draft)
    await model.respond(request, draft)
    await roles.close()
    assert "price of openai/unlisted is unknown" in notices[0]
    assert notices[1:] == ["anthropic/b stands in for openai/a."]


@pytest.mark.parametrize(
    ("steps", "order", "status"),
    [
        ([Fail(503)] * 9, "abab", "error"),
        ([Fail(503), Fail(402), Fail(503), "Done."], "abaa", "unverified"),
        ([Fail(402)] * 9, "ab", "error"),
        ([Fail(400)], "a", "error"),
        ([Fail(401)], "a", "error"),
    ],
    ids=["all down", "the spare has no credit", "none has credit", "a bad request", "a bad key"],
)
async def test_only_outages_move_on_and_retries_still_run_out(provider, steps, order, status):
    provider.play(*steps)
    result = (await run_agent(chained(limits={"retries": 3}), None, "Go.")).result
    assert (asked(provider), result.status) == (order, status)


async def test_a_spend_limit_passes_over_unpriced_models_and_holds_at_a_dearer_one(provider):
    provider.play(Fail(503), lambda request: Say("Done.", tokens=(10, request.max_output)))
    played = await run_agent(chained(chain=["openai/unlisted", "spare"], limits={"usd": 0.5}), None, "Go.")
    assert (asked(provider), played.result.text) == ("ab", "Done.")
    assert 0.4 < played.result.usage.cost <= 0.5


@pytest.mark.parametrize(
    ("model", "key", "order"),
    [
        ("openai/a", "default", "ab"),
        (None, "openai/a", "ab"),
        ("openai/c", "default", "cc"),
        ("spare", "default", "bb"),
    ],
)
async def test_a_chain_belongs_to_its_role_or_model_alone(provider, model, key, order):
    provider.play(Fail(503), "Done.")
    await run_agent(chained(model, key=key), None, "Go.")
    assert asked(provider) == order


@pytest.mark.parametrize(
    ("options", "shown"),
    [({"key": "defualt"}, "did you mean 'default'"), ({"chain": ["groq/m"]}, "fallback.default: groq/m needs a key")],
)
async def test_a_mistake_in_a_chain_shows_at_the_start(provider, options, shown):
    with pytest.raises(UsageError, match=shown):
        await run_agent(chained(**options), None, "Go.")


async def test_a_resumed_session_goes_back_to_the_chosen_model_and_its_level(provider, tmp_path):
    provider.play(Fail(503), "One.", "Two.", "Three.")
    async with chained("openai/a:high", journal=tmp_path / "journal") as running:
        await running.run("Go.")
        await running.run("Again.")
        assert (running.state.chosen_model, running.state.thinking) == ("openai/a", "high")
    await run_agent(chained(journal=tmp_path / "journal"), None, "Once more.")
    assert (asked(provider), provider.requests[-1].body["reasoning_effort"]) == ("abba", "high")
