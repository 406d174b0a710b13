import re

import pytest
from support.crew import PARENT, Crew, task
from support.project import put, rienda_here, start_rienda, wait_until
from support.provider import Call, Hold, Say

from rienda import Agent, Check, Until, UsageError
from rienda.batteries.goal.wording import parse
from rienda.testing import Price, Reply, ScriptedModel, Usage, call

CLAIM = "The goal is complete, and all checks pass."


def state(agent, name):
    found = [entry.data for entry in agent.history.entries() if entry.type == "custom" and entry.name == name]
    return found[-1] if found else None


def write(path):
    return call("write", path=path, content="")


async def test_a_model_that_only_claims_success_completes_no_goal(workspace):
    rounds = [step for name in "abcd" for step in (write(name), CLAIM)]
    model = ScriptedModel(CLAIM, CLAIM, CLAIM, "Hello.", *rounds, write("done"), "Now it is.", "Bye.")
    async with Agent(model, workspace=workspace) as agent:
        command = agent.extensions.expand
        with pytest.raises(UsageError, match="no action 'status'"):
            await command("/goal status")
        with pytest.raises(UsageError, match="a goal needs a check"):
            await command("/goal Finish it")
        with pytest.raises(UsageError, match="the checks pass already"):
            await command("/goal Finish it --check true")
        result = await agent.run(await command("/goal Finish it, don't stop --check 'test -e done'"))
        assert (result.status, result.turns, state(agent, "goal")["stage"]) == ("failed", 3, "active")
        with pytest.raises(UsageError, match="open already"):
            await command("/goal Another --check false")

        await command("/goal pause")
        assert (await agent.run("Say hello.")).checks == []
        assert "no longer applies" in model.requests[-1].messages[-1].text

        result = await agent.run(await command("/goal resume"))  # more rounds than check_rounds, since files change
        assert (result.status, state(agent, "goal")["stage"]) == ("verified", "complete")
        assert agent.history.entries()[-1] == result
        assert agent.extensions.statuses == []
        assert (await agent.run("Thanks.")).status == "unverified"


async def test_a_check_that_no_rule_lets_the_model_run_is_not_taken_for_a_failing_one(workspace):
    async with Agent(ScriptedModel(CLAIM), workspace=workspace, settings={"policy": {"mode": "listed"}}) as agent:
        with pytest.raises(UsageError, match="the checks pass already"):
            await agent.extensions.expand("/goal Finish it --check 'sh -c true'")


async def test_a_goals_money_stops_its_subagents(workspace):
    steps = [Reply("", [call("read", path=f"{n}")], Usage(input=10, output=5_000)) for n in range(30)]
    crew = Crew([[task("one"), task("two")]], {"one": steps, "two": steps}, price=Price(input=1.0, output=1.0))
    async with Agent(crew, workspace=workspace, tools=["+task"]) as agent:
        result = await agent.run(await agent.extensions.expand(f"/goal {PARENT} --check false --usd 0.05"))
        ends = [entry.status for entry in agent.history.entries() if entry.type == "child_end"]
    assert (result.status, ends) == ("limit", ["limit", "limit"])
    assert 0.02 < result.usage.cost <= 0.05


async def test_rewinding_restores_to_dos_goal_and_plan_but_refunds_nothing(workspace):
    def costing(tokens, *calls):
        return Reply("" if calls else "Stopping.", calls, Usage(input=tokens, cache_read=9999))

    model = ScriptedModel(
        call("todo", add=["one", "two"]),
        "Listed.",
        costing(100, call("todo", done=[1])),
        costing(100),
        costing(100),
        "# Plan\nMore.",
    )
    settings, notices = {"limits": {"check_rounds": 1}}, []
    async with Agent(model, workspace=workspace, tools=["+todo"], settings=settings) as agent:
        agent.subscribe(lambda event: event.type == "notice" and notices.append(event.text))

        async def rewind(text):
            point = next(point for point in agent.history.points() if point.text == text)
            await agent.history.go(await agent.history.plan(point.id))
            return agent.state.mode, sorted(agent.extensions.statuses)

        await agent.run("List.")
        await agent.run(await agent.extensions.expand("/goal Ship --check false --tokens 300"))
        await agent.run("Again.")
        await agent.extensions.expand("/goal drop")
        await agent.run(await agent.extensions.expand("/plan Think"))

        assert await rewind("Stopping.") == ("auto", ["goal: Ship", "to-do 1/2: two"])
        result = await agent.run("Once more.")
        assert (result.status, result.reason, result.turns) == ("limit", "the budget of 300 tokens is spent", 0)
        assert await rewind("Ship") == ("auto", ["to-do 0/2: one"])
        assert await rewind("# Plan More.") == ("read-only", ["planning", "to-do 1/2: two"])
        assert await rewind("List.") == ("auto", [])
        last_reply = [point for point in agent.history.points() if point.text == "Stopping."][1]
        await agent.history.go(await agent.history.plan(last_reply.id))  # the commands came after it
        assert (agent.state.mode, state(agent, "goal")["stage"]) == ("auto", "active")


async def test_the_goal_and_the_to_dos_are_in_sight_right_after_a_compaction(workspace):
    def answer(seen):
        if not seen.tools:
            return "A summary that forgets everything."
        if any("forgets everything" in message.text for message in seen.messages):
            return "Stopping."
        return Reply("Thinking. " * 1500, [call("todo", add=[f"Step {len(model.requests)}"])])

    model = ScriptedModel(*[answer] * 20)
    model.context = 16_000
    async with Agent(model, workspace=workspace, tools=["+todo"], settings={"limits": {"check_rounds": 1}}) as agent:
        await agent.run(await agent.extensions.expand("/goal Ship --check 'test -e shipped'"))
    seen = [message.text for message in model.requests[-1].messages]
    assert "forgets everything" in seen[0]
    assert any("Ship" in text and "$ test -e shipped" in text for text in seen[1:])
    assert any("[ ] 1. Step 1" in text for text in seen[1:])


def test_checks_and_spend_survive_a_sigkill_and_changed_settings(workspace, provider):
    put(workspace, {"harness.toml": '[[checks]]\nname = "tests"\nrun = "test -e done"\n'})
    provider.play(Say(CLAIM, tokens=(600, 100)), Hold())
    with start_rienda(workspace, "-p", "/goal Finish it --tokens 1k --time 1h") as running:
        wait_until(lambda: len(provider.requests) == 2)
        running.kill()
    put(workspace, {"harness.toml": '[[checks]]\nname = "tests"\nrun = "true"\n'})
    provider.play(Say(CLAIM, tokens=(300, 100)))
    done = rienda_here(workspace, "-c", "-p")
    assert done.code == 4
    assert "700 of 1,000 tokens" in done.stderr
    assert "1,000 tokens is spent" in done.stderr
    assert rienda_here(workspace, "-c", "-p", "/goal budget --tokens 5k").code == 0
    provider.play(Call("write", {"path": "done", "content": ""}), "Done.")
    done = rienda_here(workspace, "-c", "--mode", "json")
    assert (done.code, done.end["type"], done.end["status"]) == (0, "run_end", "verified")


async def test_money_and_time_are_hard_limits_across_the_runs_of_one_name(workspace):
    paid = Reply(CLAIM, usage=Usage(input=10, output=600_000))
    model = ScriptedModel(paid, call("bash", command="sleep 600"), price=Price(input=1.0, output=1.0))
    async with Agent(model, workspace=workspace, settings={"limits": {"check_rounds": 1}}) as agent:
        money = Until(["false"], usd=0.6005, name="money")
        assert (await agent.run("Go.", until=money)).status == "failed"
        result = await agent.run("Go. " * 500, until=money)
        assert (result.status, result.turns) == ("limit", 0)
        time = Until([Check("never", "false")], seconds=0.2, name="time")
        assert [(await agent.run("Go.", until=time)).status for _ in range(2)] == ["limit", "limit"]
        model.tariff = None
        assert "price of scripted is unknown" in (await agent.run("Go.", until=Until(["false"], usd=1))).reason


def test_what_is_typed():
    typed = parse(
        """Fix Bob's --verbose flag --check "pytest -k 'a b'" --check=make --tokens 1.5m --usd $2 --time 1h"""
    )
    assert typed == (
        "Fix Bob's --verbose flag",
        ["pytest -k 'a b'", "make"],
        {"tokens": 1500000, "usd": 2, "seconds": 3600},
    )
    for text, cause in {
        "x --check pytest -q": "'-q' is no option",
        "x --check 'make": "not closed",
        "x --check ''": "needs a value",
        "x --usd 1,50": "not an amount",
        "x --usd nan": "not an amount",
        "x --tokens 1.000": "not a number of tokens",
        "x --time soon": "not a time",
    }.items():
        with pytest.raises(UsageError, match=re.escape(cause)):
            parse(text)
    for bad in ({"checks": []}, {"checks": "make"}, {"checks": [" "]}, {"checks": ["make"], "usd": 0}):
        with pytest.raises(UsageError):
            Until(**bad)
