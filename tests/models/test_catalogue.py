"""Prices from genai-prices, and their cache."""

from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot
from models.wires import ask
from support.provider import Say

from rienda.core.usage import Usage
from rienda.models import catalogue
from rienda.models.providers import PROVIDERS

HOSTED = [provider for provider in PROVIDERS.values() if provider.catalogue]
MODEL = ("anthropic", "claude-opus-5-5")


def their_cost(provider, model, usage, when=None):
    cached = {"cache_read_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
    theirs = genai_prices.Usage(input_tokens=usage.prompt, output_tokens=usage.output, **cached)
    price = genai_prices.calc_price(theirs, model, provider_id=provider, genai_request_timestamp=when)
    return pytest.approx(float(price.total_price))


@pytest.fixture
def set_clock(monkeypatch):
    def set_to(when):
        monkeypatch.setattr("time.time", when.timestamp)
        return when

    return set_to


@pytest.mark.parametrize("provider", HOSTED, ids=lambda provider: provider.name)
def test_costs_agree_with_the_catalogue_s_own_on_both_sides_of_each_tier(provider, set_clock):
    now = set_clock(datetime.now(UTC))
    listed = next(entry.models for entry in get_snapshot().providers if entry.id == provider.catalogue)
    assert catalogue.look_up(provider.catalogue, provider.default_model, None).tariff
    for model in (provider.default_model, *(entry.id for entry in listed[:: len(listed) // 30 + 1])):
        if tariff := catalogue.look_up(provider.catalogue, model, None).tariff:
            for size in {max(band.above_tokens, 1000) + step for band in tariff.bands for step in (0, 1)}:
                usage = Usage(size - 500, 300, 200, 400)
                assert tariff.price(size).cost(usage) == their_cost(provider.catalogue, model, usage, now), model


def test_off_peak_prices_follow_the_clock(set_clock):
    tariff, usage = catalogue.look_up("deepseek", "deepseek-v4-pro", None).tariff, Usage(1000, 0, 0, 1000)
    for hour in range(24):
        when = set_clock(datetime.now(UTC).replace(hour=hour, minute=0))
        assert tariff.price(1000).cost(usage) == their_cost("deepseek", "deepseek-v4-pro", usage, when)


async def test_a_run_is_priced_from_the_catalogue(provider):
    provider.play(Say("Done.", tokens=(300_000, 50)))
    result = (await ask("openai/gpt-6.2-sol", price=None)).result
    assert result.usage.cost == their_cost("openai", "gpt-6.2-sol", Usage(300_000, output=50))


@pytest.fixture
def questions(monkeypatch):
    """The look-ups that reached the catalogue itself."""
    asked, real = [], catalogue._ask_catalogue
    monkeypatch.setattr(catalogue, "_ask_catalogue", lambda *question: asked.append(question) or real(*question))
    return asked


@pytest.mark.parametrize("model", [MODEL[1], "unlisted", "../../" + "é" * 300])
def test_the_second_look_up_comes_from_the_cache(tmp_path, questions, model):
    first, second = (catalogue.look_up("anthropic", model, str(tmp_path / "cache")) for _ in range(2))
    assert (second, len(questions)) == (first, 1)


def test_long_names_do_not_share_an_answer(tmp_path, questions):
    for ending in "ab":
        catalogue.look_up("openai", "x" * 300 + ending, str(tmp_path / "cache"))
    assert len(questions) == 2


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: b"{}", lambda data: data.replace(b"o", b"\xff")]
)
def test_a_damaged_cache_is_rebuilt(tmp_path, questions, damage):
    facts = catalogue.look_up(*MODEL, str(tmp_path / "cache"))
    (file,) = (tmp_path / "cache").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [catalogue.look_up(*MODEL, str(tmp_path / "cache")) for _ in range(2)] == [facts, facts]
    assert len(questions) == 2


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert catalogue.look_up(*MODEL, str(tmp_path / "file" / "cache")).tariff


def test_an_answer_expires_when_an_announced_price_takes_effect(tmp_path, monkeypatch):
    answers = [catalogue.Facts(context=1, expires=1.0), catalogue.Facts(context=2)]
    monkeypatch.setattr(catalogue, "_ask_catalogue", lambda *_: answers.pop(0))
    assert [catalogue.look_up(*MODEL, str(tmp_path / "cache")).context for _ in range(3)] == [1, 2, 2]
