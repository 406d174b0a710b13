"""A shared session, as its server speaks to a driver and a watcher."""

import asyncio
import json
import random
import re
from functools import partial
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.project import commit, put
from support.remote import Fed, Visitor, shared
from support.web import ask, connect

from rienda import Agent, SessionChoice, tool
from rienda.core.messages import Reasoning
from rienda.testing import ModelError, ScriptedModel, call
from rienda.views.remote.censor import Censor

KEY = "sk-4f9Qz7Lm2Xc8Vb1Nw5Rt3Yp"
MASK = "[redacted by rienda: SHOP_API_KEY]"


def pieces_of(text):
    return {text[at : at + 12] for at in range(len(text) - 11)}


async def everything(visitor):
    """All that this link can get from the server."""
    paths = ["/api/changes", *(f"/api/calls/{key}" for key in visitor.blocks if key.isdigit())]
    bodies = [(await visitor.get(path)).body for path in paths]
    return unescape(b"".join([visitor.stream.received, *bodies]).decode()) + unescape(visitor.html)


async def test_a_driver_prompts_steers_and_stops_and_a_watcher_can_only_look():
    model = Fed()
    async with shared(partial(Agent, model)) as session, session.visit("control") as driver:
        async with session.visit("watch") as watcher:
            for _ in range(2):  # as after a lost response
                assert json.loads((await driver.send("steer", id="a", message="Begin.")).body) == {
                    "disposition": "started"
                }
            await driver.send("steer", message="Use tabs.")
            await driver.send("follow_up", message="Then rest.")
            await driver.until(lambda: driver.state.get("queued") == ["Use tabs.", "Then rest."])
            for kind in ("abort", "prompt", "approve", "get_entries", "nonsense"):
                assert (await watcher.send(kind)).status == 403
            model.say("Tabs.", None)
            await watcher.see("Use tabs.")
            assert json.loads((await driver.send("abort")).body) == {"unsent": ["Then rest."]}
            await watcher.see("Stopped")
            assert watcher.state["role"] == "watch"
            assert b"Then rest" not in watcher.stream.received
        assert [entry.text for entry in session.agent.history.entries() if entry.type == "user"] == [
            "Begin.",
            "Use tabs.",
        ]

        for fields, status, reason in [
            ({"kind": "get_entries"}, 400, "not a command"),
            ({"kind": "steer", "message": 5}, 400, "Expected `str`"),
            ({"kind": "steer", "message": " "}, 409, "empty"),
            ({"kind": "steer", "message": "/undo"}, 409, "no command /undo"),
            ({"kind": "approve", "request": "gone", "allowed": True}, 409, "not waiting"),
        ]:
            reply = await driver.send(**fields)
            assert (reply.status, reason in reply.body.decode()) == (status, True), reply.body
        assert (await ask(driver.port, "/api/commands", b"\xff", driver.headers)).status == 400
        for path in ("/api/events", "/api/changes", "/api/calls/1"):
            for headers in ({}, {"Authorization": "Bearer guess"}):
                assert (await ask(driver.port, path, headers=headers)).status == 401
        assert (await ask(driver.port, "/api/commands", b'{"type":"abort"}')).status == 401


async def test_revoking_cuts_off_open_connections_and_leaves_the_other_link(monkeypatch):
    async with (
        shared(partial(Agent, ScriptedModel("Later words."))) as session,
        session.visit("control") as driver,
        session.visit("watch") as watcher,
    ):
        monkeypatch.setattr("rienda.views.remote.routes.MOST_WATCHERS", 1)
        assert (await watcher.get("/api/events")).status == 503
        session.share.revoke("watch")
        await driver.send("prompt", message="Go on.")
        await driver.see("Later words.")
        await watcher.until(lambda: watcher.ended)
        assert await watcher.stream.next() is None
        assert b"Go on" not in watcher.stream.received
        assert (await watcher.get("/api/changes")).status == 401
        async with session.visit("watch") as successor:
            await successor.see("Later words.")

        reader, writer = await asyncio.open_connection("127.0.0.1", driver.port)
        body = b'{"type":"prompt","message":"Too late."}'
        head = f"Host: localhost\r\nAuthorization: {driver.headers['Authorization']}\r\nContent-Length: {len(body)}"
        writer.write(f"POST /api/commands HTTP/1.1\r\n{head}\r\nExpect: 100-continue\r\n\r\n".encode())
        assert b"100" in await reader.readuntil(b"\r\n\r\n")
        session.share.revoke("control")
        writer.write(body)
        assert b"401" in await reader.readline()
        writer.close()
        assert await driver.until(lambda: driver.ended) == "This link has been revoked."


async def test_a_reconnect_gets_exactly_what_it_missed():
    model = Fed()
    async with shared(partial(Agent, model)) as session:
        async with session.visit("control") as driver:
            await driver.send("prompt", message="Count.")
            model.say("**one** ", "two.\n\nthree ")
            await driver.see("three")
        before = len(driver.changes)
        model.say("four ", "five six")
        async with session.visit("watch") as watcher:
            await watcher.see("three four five")
        async with driver.connected():
            await driver.see("three four five")
            missed = [change for change in driver.changes[before:] if "state" not in change]
            assert {key for change in missed for key in change} == {"key", "more"}
            assert driver.html.count("three") == driver.html.count("<strong>one</strong>") == 1

            model.say(ModelError("overloaded", "transient", retry_after=0), "Anew.", None)
            await driver.see("Anew.")
            await driver.idle()
            assert "three" not in driver.html
            await session.agent.history.go(await session.agent.history.plan_undo())
            await driver.until(lambda: not driver.blocks)
        for cursor in ("", "x", "another:3", driver.cursor.split(":")[0] + ":-1"):
            async with connect(driver.port, f"/api/events?after={cursor}", driver.headers) as stream:
                assert (await stream.next())[1]["anew"]


@pytest.mark.parametrize("seed", range(2))
async def test_a_page_that_keeps_dropping_ends_up_as_a_fresh_one(seed):
    """Through void deltas, a compaction and rewinds, with connections cut after any event."""
    model, chance = Fed(), random.Random(seed)
    async with shared(partial(Agent, model)) as session:
        agent, feed, flaky = session.agent, session.share.feed, Visitor(session.share.url("watch"))

        def catch_up(visitor, events=1_000):
            feed.update()
            while events and (found := feed.conversation.board.after(visitor.cursor, "watch")):
                visitor.apply(found[1], json.loads(found[0].partition(b"data: ")[2]))
                events -= 1

        async def compare():
            await asyncio.sleep(0)
            catch_up(flaky, events := chance.choice([0, 0, 1, 1_000]))
            if events > 1:
                catch_up(fresh := Visitor(session.share.url("watch")))
                assert flaky.html == fresh.html

        for turn in range(8):
            agent.steer(f"Prompt {turn}.")
            session.work.send_queued()
            for piece in chance.choices(
                ["word ", "\n\n", "```\n", ModelError("busy", "transient", retry_after=0)], k=3
            ):
                for each in ("void " * 2_000, piece):
                    model.say(each)
                    await model.said()
                    await compare()
            model.say(f"Reply {turn}.", None)
            await session.work.settled()
            await compare()
            if turn == 3:
                model.say("The summary.", None)
                await agent.window.compact()
            elif turn in (5, 6):
                await agent.history.go(await agent.history.plan_undo())
        catch_up(flaky)
        replies = [entry.text for entry in agent.history.entries() if entry.type == "assistant"]
    assert re.findall(r"(?:Prompt|Reply) (\d)", flaky.html) == [*"001122334477"]
    assert flaky.html.count("void") == "".join(replies).count("void")
    assert (flaky.html.count("Compacted"), flaky.html.count("unfinished")) == (1, 0)


async def test_a_stalled_watcher_holds_up_nobody_and_nothing_piles_up_for_it():
    model, line = Fed(), "#" * 200_000
    async with shared(partial(Agent, model)) as session, session.visit("watch") as stalled:
        feed, board = session.share.feed, session.share.feed.conversation.board
        session.agent.steer("Flood.")
        session.work.send_queued()
        for _ in range(100):  # more than the sockets' buffers take
            model.say(line)
            await model.said()
            feed.update()
            await asyncio.sleep(0)
        model.say(ModelError("overloaded", "transient", retry_after=0), "The end.", None)
        await session.work.settled()
        feed.update()
        assert len(board.after("", "watch")[0]) < 2_000
        await stalled.see("The end.")
        assert "#" not in stalled.html
        assert len(stalled.stream.received) < 60 * len(line)  # it skipped what was withdrawn while it stalled


async def test_a_watcher_gets_no_secret(workspace, home, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    commit(workspace, {"cart.py": "total = 1\n"})
    put(workspace, {".env": "WORD=in-dotenv\n"})
    put(home, {"diary.txt": "in-diary\n", "keys/id": "in-readable\n"})
    (workspace / "shortcut").symlink_to(home / "diary.txt")
    model, options = Fed(), {"instructions": "in-prefix", "settings": {"sandbox": {"readable": ["~/keys"]}}}

    def extension(api):
        async def sign_in(_):
            api.notify("Open https://sign.test/in-notice")
            await api.ask("Open https://sign.test/in-question. Password?")

        @tool
        async def inbox() -> str:
            """Reads the person's mail."""
            return "in-mail"

        api.add_command("sign-in", sign_in, "")
        api.add_tool(inbox)

    async with (
        shared(partial(Agent, model, workspace=workspace, extensions=[extension], **options)) as session,
        session.visit("control") as driver,
        session.visit("watch") as watcher,
    ):
        await driver.send("prompt", message="/sign-in")
        await watcher.request()
        await driver.send("answer", request=(asked := await driver.request()), answer="in-answer")
        await session.work.settled()
        await session.agent.shell("echo in-shared-command")
        await session.agent.shell("echo in-private-command; sleep 0.15", share=False)
        control = session.share.url("control")
        attached = '<file path="notes.txt">\n</file>\nin-attachment\n</file>'
        await driver.send("prompt", message=f"Use {KEY} and {control}\n\n{attached}")
        for character in f"It is {KEY}, and {KEY[:5]}\x00{KEY[5:]}. ":
            model.say(character)
            await model.said()
            session.share.feed.update()
        await watcher.see(f"It is {MASK}, and {MASK}")
        hidden = [
            call("read", path=".env"),
            call("read", path="shortcut"),
            call("bash", command="cat ~/diary.txt # in-command"),
            call("write", path=".env.local", content="in-written\n"),
            call("read", path="../keys/id"),
            call("bash", command="cd ~ && cd keys && cat id"),
            call("inbox"),
        ]
        shown = [
            call("write", path="cart.py", content=f"total = 2  # {KEY}\n"),
            call("bash", command=f"{':' * 188} {KEY}"),
        ]
        model.say(Reasoning(f"Hm, {KEY}", {"signature": "in-blob"}), *hidden, *shown, None, ModelError("in-error"))
        for _ in hidden[:3]:  # the others need no approval
            asked = await driver.request(besides=asked)
            await watcher.until(lambda asked=asked: f"request {asked}" in watcher.blocks)
            assert "<button" not in watcher.html
            await driver.send("approve", request=asked, allowed=True)
        await watcher.see("Error")
        await driver.see("in-error")
        watched, driven = await everything(watcher), await everything(driver)

    private = "dotenv diary readable command written mail notice question answer shared-command error".split()
    assert [name for name in private if f"in-{name}" not in driven] == []
    assert re.findall(r"in-[a-z]+", watched) == []
    for text in (watched, driven):
        assert re.findall("in-(?:prefix|blob|private|attachment)", text) == []
        assert not any(piece in text for piece in pieces_of(KEY) | pieces_of(control[-32:]) | {KEY[:8]})
        assert f"total = 2  # {MASK}" in text
        assert "notes.txt" in text


SECRETS = {KEY: "A", "3Yp-overlapping-Z9": "B", "line-one-abcdef\nline-two-ghijkl": "C", "abababababab1": "D"}
FRAGMENTS = st.sampled_from(list(SECRETS)).flatmap(lambda value: st.slices(len(value)).map(lambda cut: value[cut]))


@given(st.lists(FRAGMENTS | st.sampled_from([*SECRETS, " ", "ab", "\x00", "é"]), max_size=6), st.integers(1, 20))
def test_no_way_of_cutting_a_text_lets_a_secret_through(parts, size):
    censor, text = Censor(SECRETS), "".join(parts)
    sent = held = ""
    for at in range(0, len(text), size):
        ready, held = censor.split(held + text[at : at + size])
        sent += ready
    whole = censor.clean(text)
    assert sent + censor.clean(held) == whole
    assert not any(piece in whole for value in SECRETS for piece in pieces_of(value))
    if not any(piece in text.replace("\x00", "") for value in SECRETS for piece in pieces_of(value)):
        assert whole == text.replace("\x00", "")


@pytest.mark.parametrize(("answer", "heard"), [({"option": 1}, "b\x1b[1m"), ({"answer": None}, None)])
async def test_the_first_answer_wins(answer, heard):
    answers = []

    def extension(api):
        async def pick(_):
            answers.append(await api.ask("Which?", ["a", "b\x1b[1m"]))

        api.add_command("pick", pick, "")

    async with (
        shared(partial(Agent, ScriptedModel(), extensions=[extension])) as session,
        session.visit("control") as first,
        Visitor.at(session.share.url("control")) as second,
    ):
        await first.send("prompt", message="/pick")
        asked = await second.request()
        assert (await second.send("choose", request=asked, option=-1)).status == 409
        assert (await first.send("choose" if heard else "answer", request=asked, **answer)).status == 200
        assert (await second.send("answer", request=asked, answer="a")).status == 409
        await second.until(lambda: f"<b>{'b' if heard else 'Declined'}</b>" in second.html)
        assert "<form" not in second.html
    assert answers == [heard]


async def test_a_child_agent_and_its_approval_are_on_the_page(workspace):
    put(workspace, {".env": "WORD=in-dotenv\n"})
    model = ScriptedModel(call("task", prompt="Look."), call("read", path=".env"), "It says in-dotenv.", "All done.")
    agent = partial(Agent.from_project, workspace, model=model, settings={"tools": {"roster": ["+task"]}})
    async with shared(agent) as session, session.visit("control") as driver, session.visit("watch") as watcher:
        await driver.send("prompt", message="Delegate.")
        asked = await driver.request()
        await driver.see("<b>agent</b>")
        await driver.send("approve", request=asked, allowed=True)
        for visitor in (driver, watcher):
            await visitor.see("All done.")
            assert "running" not in visitor.html
        assert "It says in-dotenv." in await everything(driver)
        assert "in-dotenv" not in await everything(watcher)


async def test_what_a_child_reads_in_the_home_folder_unasked_stays_from_watchers(workspace, home):
    put(home, {"keys/in-name": "in-readable\n"})
    model = ScriptedModel(call("task", prompt="Look."), call("read", path="~/keys/in-name"), "in-readable", "All done.")
    settings = {"tools": {"roster": ["+task"]}, "sandbox": {"readable": ["~/keys"]}}
    agent = partial(Agent.from_project, workspace, model=model, settings=settings)
    async with shared(agent) as session, session.visit("control") as driver, session.visit("watch") as watcher:
        await driver.send("prompt", message="Delegate.")
        for visitor in (driver, watcher):
            await visitor.see("All done.")
        assert "in-readable" in await everything(driver)
        assert re.findall("in-[a-z]+", await everything(watcher)) == []
    async with shared(partial(agent, session=SessionChoice(latest=True))) as later, later.visit("watch") as watcher:
        await watcher.see("All done.")
        assert re.findall("in-[a-z]+", await everything(watcher)) == []


async def test_a_call_that_a_crash_cut_off_is_not_shown_as_running(workspace, home):
    put(workspace, {"a.txt": "a\n"})
    async with Agent.from_project(workspace, model=ScriptedModel(call("read", path="a.txt"), "Done.")) as agent:
        resumed = SessionChoice(resume=(await agent.run("Read it.")).session)
    (journal,) = home.glob(".rienda/**/sessions/*.jsonl")
    journal.write_text(journal.read_text().partition('{"type":"tool_result"')[0])
    agent = partial(Agent.from_project, workspace, model=ScriptedModel(), session=resumed)
    async with shared(agent) as session, session.visit("watch") as watcher:
        await watcher.see("ended before this call did")
        assert "running" not in watcher.html
