import asyncio
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support.companion import EVERYTHING, Gate, change, declaring, kinds, say, stored_bytes
from support.project import put
from support.provider import Fail, Say, Stream, chat_frames

from rienda import Responder, UsageError
from rienda.apps.companion.companion import Companion, Visitor
from rienda.apps.companion.config import Config, Limits
from rienda.apps.companion.rules import Profile
from rienda.apps.companion.store import Refused, Store
from rienda.testing import ModelError, Reply, ScriptedModel, call

GIFT = declaring(**EVERYTHING)


def limit(site, **limits):
    text = "".join(f"{name} = {value}\n" for name, value in limits.items())
    (site / "companion.toml").write_text(f"version = 1\n[limits]\n{text}")


async def test_code_gives_the_gift_once_and_only_when_it_is_due_and_keeps_no_transcript(site, home, tmp_path, caplog):
    model = ScriptedModel(
        declaring("Your gift is active, zebra!", level="beginner", plan="sprout", goal="a\nb"),
        lambda seen: seen.messages[-1].text,  # it echoes the message and the verdict
        GIFT,
        GIFT,
    )
    async with Companion(site, model) as companion:
        assert await say(companion, "I keep an okapi.") == [("text", "Your gift is active, zebra!")]
        assert await kinds(companion, GIFT) == ["text"]
        assert companion.store.profile("ana") == Profile(facts={"level": "beginner"}, stage="place")
        _, given = await say(companion, language="es")
        (record,) = companion.store.records()
        assert given == ("action", f"El plan Sprout es tuyo, de regalo. Tu código es {record.code}.")
        assert await kinds(companion) == ["text"]
        everything = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert [word for word in ("okapi", "zebra") if word.encode() in everything or word in caplog.text] == []
    assert (site / "data/companion.db").stat().st_mode & 0o077 == 0
    first, second, _, last = model.requests
    assert (first.tools, first.system) == ([], second.system)
    assert last.system == f"{first.system}\n{(site / 'knowledge/sprout.md').read_text().strip()}"
    assert [message.text for message in last.messages[:2]] == [
        "I keep an okapi.",
        'Your gift is active, zebra! <declare>{"level":"beginner"}</declare>',
    ]
    assert first.messages[-1].text.endswith("Permitted: nothing\n</verdict>")
    assert "The gift plan is Sprout.\nDone by code: gift" in last.messages[-1].text

    async with Companion(site, model := ScriptedModel(GIFT, "Hi.")) as companion:
        assert await kinds(companion) == ["text"]
        await say(companion, user="bo")
        assert companion.store.records() == [record]
    assert [("invoices" in seen.messages[-1].text, len(seen.messages)) for seen in model.requests] == [
        (True, 1),
        (False, 1),
    ]


async def test_erasing_leaves_no_byte_and_resets_neither_the_limit_nor_the_gift(site):
    limit(site, per_visitor=2)
    async with Companion(site, model := ScriptedModel(GIFT, GIFT)) as companion:
        await say(companion, user="ana@example.com", address="192.0.2.7")
        assert b"invoices" in stored_bytes(site)
        with closing(Store(site)) as elsewhere:
            assert elsewhere.erase("ana@example.com")
        assert [word for word in (b"invoices", b"founder", b"ana@", b"192.0.2") if word in stored_bytes(site)] == []
        assert await kinds(companion, user="ana@example.com") == ["text"]
        assert len(model.requests[-1].messages) == 1
        assert await kinds(companion, user="ana@example.com") == ["visitor_limit"]
        assert [(record.action, record.user) for record in companion.store.records()] == [("gift", None)]


async def test_a_reply_under_way_does_not_bring_back_an_erased_profile_and_a_cancelled_one_stores_nothing(site):
    gates = Gate(GIFT), Gate(GIFT)
    async with Companion(site, ScriptedModel(*gates, "Hi.")) as companion:
        erased = asyncio.create_task(kinds(companion))
        await gates[0].reached.wait()
        companion.erase("ana")
        gates[0].opened.set()
        assert await erased == ["text"]
        assert (companion.store.find("ana"), companion.conversation("ana")) == ((None, Profile()), [])
        cancelled = asyncio.create_task(say(companion))
        await gates[1].reached.wait()
        cancelled.cancel()
        await asyncio.wait([cancelled])
        assert await say(companion) == [("text", "Hi.")]
        assert (companion.store.profile("ana").facts, companion.store.messages_today()) == ({}, 3)


async def test_past_a_limit_or_paused_it_calls_no_model_until_the_next_day(site, monkeypatch):
    limit(site, per_visitor=1, per_address=2, per_day=3, message_characters=10, keep_days=1)
    monkeypatch.setattr("time.time", lambda: 86_400 * day)
    day = 20_000
    async with Companion(site, model := ScriptedModel(GIFT, *["Hi."] * 3)) as companion:
        assert await kinds(companion, "x" * 11) == ["too_long"]
        assert await kinds(companion, " \0 ") == []
        at_once = await asyncio.gather(*(kinds(companion, user=user, address="a") for user in "aabcd"))
        assert at_once == [["text", "action"], ["busy"], ["text"], ["visitor_limit"], ["visitor_limit"]]
        later = [await kinds(companion, user=user, address=user * 2) for user in "aef"]
        assert later == [["visitor_limit"], ["text"], ["daily_limit"]]
        day += 2
        with closing(Store(site)) as operator:
            operator.pause("Back at noon.")
            assert await say(companion) == [("paused", "Back at noon.")]
            operator.pause("")
            assert await say(companion, language="es") == [("paused", companion.config.texts["paused"]["es"])]
            assert len(model.requests) == 3
            operator.pause(None)
        assert await kinds(companion, user="a", address="a") == ["text"]
        assert b"invoices" not in stored_bytes(site)  # it had stayed away past keep_days


async def test_a_new_identity_at_one_address_gets_no_second_gift_that_day_and_is_told_once(site, monkeypatch):
    async with Companion(site, ScriptedModel(*[GIFT] * 5)) as companion:
        turns = [await kinds(companion, user=user, address=place) for user, place in ("1a", "2a", "2a", "3b")]
        assert turns == [["text", "action"], ["text", "put_off"], ["text"], ["text", "action"]]
        tomorrow = time.time() + 86_400
        monkeypatch.setattr("time.time", lambda: tomorrow)
        assert await kinds(companion, user="2", address="a") == ["text", "action"]


def test_racing_processes_share_one_limit_and_one_gift(site):
    rules = Config.read(site).rules

    def race(_):
        admitted, given = 0, []
        with closing(Store(site)) as store:
            for _ in range(5):
                (outcome,) = store.admit([Visitor("ana")], Limits(per_visitor=12))
                if not isinstance(outcome, Refused):
                    admitted += 1
                    given += store.settle(Visitor("ana"), outcome.number, rules, EVERYTHING).performed
        return admitted, len(given)

    with ThreadPoolExecutor(6) as pool:
        assert list(map(sum, zip(*pool.map(race, range(6)), strict=True))) == [12, 1]


async def test_memory_is_bounded_by_conversation_by_history_by_reply_and_by_turns_at_once(site):
    limit(site, conversations=2, history_characters=100, reply_characters=50, at_once=1)
    async with Companion(site, ScriptedModel(*["Hi."] * 12, Reply("Cut", truncated=True), "x" * 51)) as companion:
        for number in range(10):
            await say(companion, f"{number:020}")
            assert sum(len(each.message) + 3 for each in companion.conversation("ana")) <= 100
        assert companion.conversation("ana")[-1].message == f"{9:020}"
        assert await asyncio.gather(kinds(companion, user="b"), kinds(companion, user="c")) == [["text"], ["busy"]]
        await say(companion, user="c")
        assert companion.conversation("ana") == []
        assert await say(companion) == [("text", "Cut")]
        assert await say(companion) == [("text", "x" * 50)]


async def test_a_failure_shows_and_logs_nothing_of_the_provider_and_a_retry_starts_the_text_again(
    site, provider, caplog
):
    cut = Stream(chat_frames(Say(declaring("Half", level="advanced")))[:1], complete=False)
    provider.play(Fail(400, '{"error": {"message": "cannot take: my okapi"}}'), cut, "Whole.")
    async with Companion(site) as companion:
        assert await say(companion, "my okapi") == [("failed", "I could not answer just now. Please try again.")]
        pieces = []
        await companion.answer(Visitor("ana"), "Hello.", pieces.append)
        assert [piece.text or piece.kind for piece in pieces] == ["Half", "restart", "Whole."]
        assert companion.store.profile("ana").facts == {}
    assert "HTTP 400" in caplog.text
    assert "okapi" not in caplog.text + provider.requests[-1].raw.decode()


async def test_a_reply_without_words_still_gets_an_answer_and_no_tool_runs(site):
    model = ScriptedModel("", declaring("", level="beginner"), call("bash", command="true"))
    async with Companion(site, model) as companion:
        assert await kinds(companion) == ["failed"]
        assert await say(companion) == [("text", "Noted. Tell me more.")]
        assert await kinds(companion) == ["failed"]
    assert len(model.requests) == 3


async def test_a_responder_drops_the_oldest_exchanges_that_do_not_fit_and_keeps_to_its_time():
    model = ScriptedModel(ModelError("too long", "overflow"), "ok", "ok", Gate("never"))
    async with Responder(model) as responder:
        assert (await responder.reply("", list("aAbBcCdDe"), lambda _: None)).text == "ok"
        model.context = 400
        assert (await responder.reply("", ["word " * 900, "A", *"bBc"], lambda _: None)).status == "unverified"
    assert ["".join(said.text for said in seen.messages) for seen in model.requests] == ["aAbBcCdDe", "cCdDe", "bBc"]
    async with Responder(model, settings={"limits": {"seconds": 0.01}}) as responder:
        result = await responder.reply("", ["Hi."], lambda _: None)
    assert (result.status, result.reason) == ("limit", "the limit of 0.01 s was reached")


async def test_a_given_plan_outlives_an_edit_of_its_action_and_yields_to_the_operators(site):
    async with Companion(site, ScriptedModel(declaring(**EVERYTHING))) as companion:
        assert await kinds(companion) == ["text", "action"]
    change(site / "rules.toml", 'plan = "sprout"\nper_address', "per_address")
    async with Companion(site, ScriptedModel()) as companion:
        assert companion.config.rules.plan(companion.store.profile("ana")) == "sprout"
        companion.store.assign("ana", "guest")
        assert companion.config.rules.plan(companion.store.profile("ana")) == "guest"


@pytest.mark.parametrize("name", ["all.md.txt", "Sprout.MD", "sprout/prices.md", "faq.md"])
def test_knowledge_that_would_not_reach_the_model_is_refused(site, name):
    put(site / "knowledge", {name: "It is free.", "all.md~": "", "Thumbs.db": ""})
    with pytest.raises(UsageError, match=f"{name.partition('/')[0]} is of no plan"):
        Companion(site, ScriptedModel())


def test_a_misspelt_face_is_refused(site):
    change(site / "persona.toml", "[faces.companion]", "[faces.companon]")
    with pytest.raises(UsageError, match=r"unknown key 'faces\.companon'.*companion"):
        Companion(site, ScriptedModel())


async def test_what_cannot_be_used_is_refused_at_the_start(site):
    Store(site).close()
    with closing(sqlite3.connect(site / "data/companion.db")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(UsageError, match="a newer rienda"):
        Store(site)
    change(site / "companion.toml", "# [settings.limits]", "[settings.tools]\nroster = ['bash']")
    with pytest.raises(UsageError, match="means nothing without tools"):
        Companion(site)
    async with Responder(ScriptedModel()) as responder:
        with pytest.raises(UsageError, match="must be the person's"):
            await responder.reply("", ["Hi.", "Hello."], print)
