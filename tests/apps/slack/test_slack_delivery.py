"""The real SDK against the stand-in: both transports, the filters, and one answer whatever goes wrong."""

import asyncio
import contextlib
import json
import os
import re
import signal
import sys
from urllib.parse import urlsplit

import pytest
from support.provider import Call, Hold

from rienda import RiendaError, UsageError
from rienda.testing import call

SMALLEST = '[channels.C1]\nprofile = "p"\nteams = ["TOURS", "TACME"]\n[channels.C2]\nprofile = "p"\n[profiles.p]\n'
WITH_TEAM = f'team_channel = "CTEAM"\n{SMALLEST}tools = ["hand_over"]\n'
LONG = "\n\n".join(f"{number} " + "word " * 700 for number in range(3))


def echo(seen):
    return f"re: {seen.messages[-1].text.split()[-1]}"


@contextlib.asynccontextmanager
async def connected(transport, bot, slack):
    from rienda.apps.slack import transports

    way = await transports.choose(bot.slack, "127.0.0.1", None if transport == "socket" else 0)
    async with transports.receiving(bot.intake, way) as port:
        slack.events_url = port and f"http://127.0.0.1:{port}/slack/events"
        yield


def drops(caplog):
    found = re.findall(r"dropped filter=(\w+)", caplog.text)
    caplog.clear()
    return found


@pytest.mark.parametrize("transport", ["socket", "events"])
async def test_a_partner_is_answered_once_and_a_stranger_never(transport, running, slack, caplog, monkeypatch):
    from rienda.apps.slack.store import Store

    async with running(f"{SMALLEST}tools = []", *[echo] * 9) as bot, connected(transport, bot, slack):
        slack.faults["chat.postMessage"] += ["limit", "limit"]
        slack.faults["users.info"] += ["limit", "outage"]
        ts = await slack.say("UACME", "C1", "first")
        await slack.deliver(slack.event("UACME", "C1", "first", ts=ts))
        await bot.idle()
        await slack.deliver(slack.event("UACME", "C1", "first", ts=ts))
        assert drops(caplog) == ["duplicate"] * 3

        await slack.say("USTRANGER", "C1", "let-me-in")
        await slack.say("UACME", "C2", "let-me-in")  # with no `teams`, only our own
        await bot.idle()
        assert "let-me-in" not in caplog.text
        assert sorted(drops(caplog)) == ["duplicate"] * 2 + ["stranger"] * 2

        if transport == "socket":
            await slack.ask_to_reconnect()
        add = Store.add

        def full_once(*_):
            monkeypatch.setattr(Store, "add", add)
            raise RiendaError("the disk is full")

        monkeypatch.setattr(Store, "add", full_once)
        monkeypatch.setattr(slack, "patience", 0.3 if transport == "socket" else 3)
        assert await slack.deliver(slack.event("UOWN", "C2", "second")) > 1  # what is not stored is not acknowledged
        await bot.idle()

    assert (slack.texts(), slack.too_soon, len(bot.model.requests)) == (["re: first", "re: second"], [], 2)
    quiet = {"thread_ts": ts, "unfurl_links": False, "unfurl_media": False, "link_names": False, "parse": "none"}
    assert quiet.items() <= slack.posts[0].items()


async def test_an_event_is_on_the_disk_before_it_is_acknowledged_and_an_answer_before_it_is_posted(
    running, slack, monkeypatch
):
    synced = []
    monkeypatch.setattr(
        "rienda.apps.database.Database._sync", lambda _: synced.append((slack.acknowledged[:], slack.posts[:]))
    )
    async with running(SMALLEST, echo) as bot, connected("events", bot, slack):
        await slack.deliver(slack.event("UOWN", "C1", "first"))
        await bot.idle()
    assert (synced[0], [posts for _, posts in synced], slack.texts()) == (([], []), [[], []], ["re: first"])


async def test_each_of_the_ten_filters_drops_before_the_model_and_says_so(running, slack, caplog):
    from rienda.apps.slack import filters

    def sent(user="UOWN", channel="C1", **fields):
        return json.dumps(slack.event(user, channel, "confidential", **fields)).encode()

    async with running(SMALLEST, "ok") as bot, connected("events", bot, slack):
        challenge = b'{"type": "url_verification", "challenge": "abc"}'
        assert await slack.post(challenge) == (200, b'{"challenge": "abc"}')
        once = sent()
        assert (await slack.post(once, headers={"Host": "bot.example.net"}))[0] == 200
        cases = {
            "signature": [(sent(), {"secret": "other"}), (sent(), {"age": 400}), (challenge, {"secret": "other"})],
            "not_a_message": [b"[", b"[]", b'{"event": 3}', sent(type="reaction_added"), sent(ts="../x")],
            "bot": [sent(bot_id="B1"), sent("UBOT")],
            "subtype": [sent(subtype="message_changed"), sent("")],
            "unknown_channel": [sent(channel="C9")],
            "not_addressed": [sent(mention=False)],
            "duplicate": [once],
            "identity": [sent("UNOBODY"), sent("UGONE")],
            "stranger": [sent("USTRANGER")],
            "guest": [sent("UGUEST")],
        }
        for name, bodies in cases.items():
            for body, how in (case if name == "signature" else (case, {}) for case in bodies):
                assert (await slack.post(body, **how))[0] == (401 if name == "signature" else 200)
                await bot.idle()
                assert "confidential" not in caplog.text
                assert drops(caplog) == [name]
    table = (*filters.ON_REQUEST, *filters.ON_EVENT, *filters.BEFORE_STORING, *filters.BEFORE_THE_TURN)
    assert [test.__name__ for test in table] == list(cases)
    assert (slack.texts(), len(bot.model.requests)) == (["ok"], 1)


async def test_who_is_answered_is_asked_live_and_channels_may_admit_more(running, slack):
    toml = "[channels.C1]\nguests = true\nfollow_threads = true\n[channels.D1]\n"
    async with running(toml, *[echo] * 9) as bot:
        assert await bot.ask("a", "UGUEST", ts="5.5") == ["re: a"]
        assert await bot.ask("b", mention=False, thread_ts="5.5", subtype="thread_broadcast") == ["re: b"]
        assert await bot.ask("<@UGUEST> c", mention=False, thread_ts="5.5") == []
        assert await bot.ask("d", mention=False, thread_ts="6.6") == []
        assert await bot.ask("e", channel="D1", mention=False, channel_type="im") == ["re: e"]
        slack.people["UOWN"] = {"team_id": "TELSE"}
        assert await bot.ask("f") == []


@pytest.mark.parametrize("faults", [["lose"], ["outage"], [None, None, "lose", "limit"], ["internal_error", "lose"]])
async def test_a_post_whose_fate_is_unknown_is_looked_for_before_it_is_sent_again(faults, running, slack):
    async with running(SMALLEST, LONG) as bot:
        slack.faults["chat.postMessage"] += faults
        slack.faults["conversations.replies"] += ["limit", "outage"]
        assert [text[0] for text in await bot.ask("hello")] == ["0", "1", "2"]


async def test_the_team_hears_of_a_hand_over_once_and_a_failure_is_not_hidden(running, slack):
    asking = call("hand_over", summary="wants <!channel> a person")
    async with running(WITH_TEAM, asking, asking, "They know.", asking, lambda s: s.results[-1].text) as bot:
        slack.faults["chat.postMessage"] += ["lose"]
        note, reply = await bot.ask("a person, please", ts="7.5")
        assert (slack.posts[0]["channel"], reply) == ("CTEAM", "They know.")
        assert note.endswith("C1 <#C1> https://ours.example/archives/C1/p75\n> wants &lt;!channel&gt; a person")
        slack.faults["chat.postMessage"] += ["not_in_channel"]
        assert await bot.ask("again") == ["The team could not be told. Say so."]


async def test_start_up_names_the_credential_that_is_wrong(running, slack, monkeypatch, closed_port):
    from rienda.apps.slack import transports

    async def problem(socket=True, **variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            with pytest.raises(RiendaError) as raised:
                async with running(SMALLEST) as bot:
                    await transports.choose(bot.slack, "127.0.0.1", None if socket else 0)
        return str(raised.value)

    assert await problem(SLACK_BOT_TOKEN="xoxb-old") == "Slack refuses SLACK_BOT_TOKEN: invalid_auth"
    assert await problem(SLACK_APP_TOKEN="xapp-old") == "Slack refuses SLACK_APP_TOKEN: invalid_auth"
    assert "SLACK_SIGNING_SECRET is not set" in await problem(False, SLACK_SIGNING_SECRET=" ")
    assert "cannot be reached" in await problem(SLACK_API_URL=f"http://127.0.0.1:{closed_port}")
    async with running(SMALLEST) as bot:
        taken = transports.EventsApi("127.0.0.1", urlsplit(slack.url).port)
        with pytest.raises(UsageError, match="cannot listen on"):
            await transports.receiving(bot.intake, taken).__aenter__()
        with pytest.raises(UsageError, match="already answering"):
            await running(SMALLEST).__aenter__()
    slack.scopes = "chat:write"
    assert "lacks users:read" in await problem()


@contextlib.asynccontextmanager
async def command(file, slack, transport):
    flags = ["--port", "0"] if transport == "events" else []
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "rienda", "slack", file, *flags, stdout=asyncio.subprocess.PIPE, env=os.environ
    )
    try:
        ready = (await process.stdout.readline()).decode()
        assert "answers in 2 channels" in ready
        slack.events_url = ready.split()[-1] if flags else None
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


POST = "chat.postMessage"
MOMENTS = {
    "between a post and its record": (POST, [None, None, "take and hold"]),
    "while the sender is looked up": ("users.info", ["hold"]),
    "while the model thinks": None,
    "before the hand-over arrives": (POST, ["hold"]),
    "after the hand-over arrives": (POST, ["take and hold"]),
    "before the first part arrives": (POST, [None, "hold"]),
    "after the last part arrives": (POST, [None, None, None, "take and hold"]),
}


@pytest.mark.sampled(14)
@pytest.mark.parametrize("transport", ["socket", "events"])
@pytest.mark.parametrize("moment", MOMENTS)
async def test_a_kill_at_any_moment_leaves_one_answer(moment, transport, file, slack, provider):
    file.write_text(WITH_TEAM)
    thinking, loop = asyncio.Event(), asyncio.get_running_loop()

    def think(*_):
        loop.call_soon_threadsafe(thinking.set)
        return Hold()

    provider.play(Call("hand_over", {"summary": "help"}), *[think] * (not MOMENTS[moment]), LONG, "Again.")
    if MOMENTS[moment]:
        slack.faults[MOMENTS[moment][0]] += MOMENTS[moment][1]
    async with command(file, slack, transport):
        ts = await slack.say("UACME", "C1", "hello")
        await (slack.until(lambda: slack.held) if MOMENTS[moment] else thinking.wait())
    async with command(file, slack, transport) as process:
        await slack.deliver(slack.event("UACME", "C1", "hello", ts=ts))
        process.send_signal(signal.SIGSTOP)  # acknowledging does not depend on the turns
        await slack.say("UACME", "C1", "and now?", thread_ts=ts)
        process.send_signal(signal.SIGCONT)
        await slack.until(lambda: "Again." in slack.texts())
        process.terminate()
        assert await process.wait() == 0
    assert ([text[0] for text in slack.texts("C1")], len(slack.texts("CTEAM"))) == (["0", "1", "2", "A"], 1)
    assert json.dumps(provider.requests[-1].body).count("hello") == 1


async def test_an_answer_that_only_the_journal_holds_is_posted_without_asking_again(running, slack, monkeypatch):
    from rienda.apps.slack.store import Store

    def end(*_):
        raise asyncio.CancelledError

    with monkeypatch.context() as patch:
        patch.setattr(Store, "answer", end)
        async with running(SMALLEST, "Kept.") as bot:
            assert await bot.ask("hello") == []
    async with running(SMALLEST) as bot:
        bot.resume()
        await bot.idle()
    assert (slack.texts(), bot.model.requests) == (["Kept."], [])
