"""The advisor and /review, and how subagents look to a person."""

import asyncio
import json
import threading

import pytest
from support.crew import Crew, work
from support.project import commit, git, put, rienda_here
from support.provider import Call, Hold
from support.terminal import Terminal

from rienda import Agent, LimitReached, UsageError
from rienda.testing import Price, ScriptedModel, call

ADVISED = {"roles": {"advisor": "openai/scripted"}, "models": {"openai/scripted": {"price": {"input": 1, "output": 4}}}}


async def test_the_advisor_steers_reads_only_and_holds_up_no_turn(workspace, provider):
    said, last = asyncio.Event(), Hold()
    concern = json.dumps({"level": "concern", "text": "That is the wrong file."})
    provider.play([Call("write", {"path": "b", "content": "x"}), Call("read", {"path": "~/.gitconfig"})], concern, last)

    async def after_the_advice(_):
        await said.wait()  # so this request did not wait for the advisor
        return call("read", path="a")

    async def while_the_advisor_thinks(_):
        while len(provider.requests) < 3:
            await asyncio.sleep(0.005)
        return "Done."

    def listen(api):
        api.on("event", lambda event: event.type == "notice" and said.set())

    crew = Crew([call("write", path="a", content="x"), after_the_advice, while_the_advisor_thinks])
    played = await work(workspace, crew, ["read", "write"], settings=ADVISED, extensions=[listen])
    assert (played.result.status, played.result.changed, played.result.denied) == ("unverified", ["a"], [])
    assert played.notices == ["Advisor: That is the wrong file."]
    assert crew.requests[-1].messages[-1].text.endswith("says: That is the wrong file.")
    assert b"Call: write" in provider.requests[0].raw
    assert b"no tool named 'write'" in provider.requests[1].raw
    assert played.result.usage.cost == pytest.approx(2 * 140e-6)
    assert await asyncio.to_thread(last.hung_up.wait, 20)


async def test_an_advisor_that_is_waited_for_reviews_the_last_answer(workspace, provider):
    def advise(request):
        claimed = (
            "All tests pass." in [text for text in request.user_texts if "Agent: " in text or "Call: " in text][-1]
        )
        return json.dumps({"level": "concern" if claimed else "none", "text": "No test was run."})

    provider.play(*[advise] * 4)
    crew = Crew([call("write", path="a", content="x"), "All tests pass.", "I ran none."])
    played = await work(workspace, crew, ["write"], settings=ADVISED | {"advisor": {"wait_seconds": 20}})
    assert (played.result.text, played.notices) == ("I ran none.", ["Advisor: No test was run."])
    assert b"Agent: I ran none." in provider.requests[-1].raw


async def test_near_a_spend_limit_the_agent_does_not_wait_for_the_advisor(workspace, provider):

    async def once_it_has_asked():
        while not provider.requests:
            await asyncio.sleep(0.005)
        return "It has."

    provider.play(Hold())
    crew = Crew([call("ls"), call("once_it_has_asked")], price=Price(input=1.0, output=4.0))
    played = await work(workspace, crew, ["ls", once_it_has_asked], settings=ADVISED | {"limits": {"usd": 0.05}})
    assert played.result.status == "unverified"


async def test_a_fresh_reviewer_gets_the_diff_and_the_author_gets_the_review(workspace):
    commit(workspace, {"a.py": "first\n"})
    git(workspace, "switch", "--quiet", "--create", "work")
    commit(workspace, {"a.py": "second\n"})
    model = ScriptedModel("I wrote it.", call("bash", command="echo x > a.py"), "a.py:1 is wrong.", "Fine.", "Fixed.")
    async with Agent(model, workspace=workspace) as agent:
        await agent.run("My secret reasoning.")
        with pytest.raises(UsageError, match="no changes to review"):
            await agent.extensions.run("review")
        put(workspace, {"a.py": "third\n", "new.py": "", ".env": "KEY=1"})
        assert await agent.extensions.run("review", "mind the tests") is None
        await agent.extensions.run("review", "main")
        await agent.run("Fix it.")
    _, review, refused, of_the_branch, fixing = model.requests
    (assignment,) = review.messages[:1]
    assert all(part in assignment.text for part in ("-second\n+third", "new.py", "mind the tests"))
    assert ".env" not in assignment.text
    assert not any("secret reasoning" in message.text for message in review.messages)
    assert "read-only" in refused.results[0].text
    assert "-first\n+third" in of_the_branch.messages[0].text
    assert any("a.py:1 is wrong." in message.text for message in fixing.messages)


async def test_a_review_keeps_to_the_spend_limit_and_needs_no_commit(workspace):
    put(workspace, {"a.py": "x\n"})
    model = ScriptedModel(price=Price(input=1.0, output=4.0))
    async with Agent(model, workspace=workspace, settings={"limits": {"usd": 0.0001}}) as agent:
        with pytest.raises(LimitReached, match=r"limit of \$0.0001"):
            await agent.extensions.run("review")
    assert model.requests == []


def test_review_from_the_command_line(workspace, provider):
    put(workspace, {"a.py": "x\n"})
    provider.play(Call("read", {"path": "a.py"}), "One fault.", Call("read", {"path": "a.py"}), "One fault.")
    done = rienda_here(workspace, "-p", "/review")
    assert (done.code, done.stdout) == (0, "One fault.\n")
    assert "reviewer: read a.py" in done.stderr
    done = rienda_here(workspace, "--mode", "json", "-p", "/review")
    assert (done.end["type"], done.end["text"], done.end["usage"]["input"]) == ("run_end", "One fault.", 200)
    assert "call_start" in [event["event"]["type"] for event in done.events if event["type"] == "child_event"]


def test_progress_approvals_and_a_review_in_the_terminal(workspace, provider):
    commit(workspace, {"a.py": "x = 1\n"})
    seen = threading.Event()
    provider.play(
        Call("task", {"prompt": "Raise x.", "isolated": True}),
        Call("read", {"path": "a.py"}),
        lambda _: seen.wait(40) and Call("write", {"path": "a.py", "content": "x = 2\n"}),
        "It is 2 now.",
        "Done.",
        "**Line 1** has no test.",
    )
    terminal = Terminal(workspace, "--tools", "+task", "--approval", "ask", "Do it.")
    try:
        terminal.see("• task general (isolated): Raise x.\n  read a.py")
        seen.set()
        terminal.see("(for the subagent general)")
        terminal.choose("Always")
        terminal.see("It is 2 now.", "Applied to 1 file: a.py.", "Done.")
        terminal.idle()
        terminal.send("/review")
        for _ in range(2):
            terminal.choose("Yes, once")
        terminal.see("Line 1 has no test.")
    finally:
        terminal.close()
