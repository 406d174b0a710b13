"""A child never holds more than its parent: not in what it may touch, and not in what it may spend."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.crew import PARENT, Crew, task, work
from support.project import commit, put

from rienda import Agent, Answer, Block, Until, tool
from rienda.testing import Price, Reply, Usage, call

PRICE = Price(input=1.0, output=10.0)
BY_STEALTH = "awk 'BEGIN { system(\"touch b\") }'"  # the gate cannot tell that it writes


def written(workspace):
    return sorted(path.name for path in workspace.iterdir() if path.name != ".git")


def attempts():
    return [
        call("write", path="a", content="x"),
        call("bash", command=BY_STEALTH),
        call("codemode", code='await write(path="c", content="x")'),
    ]


@pytest.mark.parametrize("planning", [False, True])
async def test_a_parent_that_cannot_write_has_nothing_write_for_it(workspace, planning):
    crew = Crew(
        [*attempts(), [task("one"), task("two", isolated=True)]],
        {"one": [*attempts(), task("three")], "two": attempts()[:1], "three": attempts()[:1]},
    )
    chosen = {"policy": {"mode": "auto" if planning else "read-only"}}
    async with Agent(crew, workspace=workspace, tools=["+task", "+codemode"], settings=chosen) as agent:
        if planning:
            await agent.extensions.run("plan", "on")
        await agent.run(PARENT)
    assert written(workspace) == []
    for key in (PARENT, "one"):
        by_tool, by_command, by_script = crew.results(key)[:3]
        assert "read-only" in by_tool
        assert "read-only" in by_script
        assert "Read-only file system" in by_command or "Permission denied" in by_command
    assert "read-only" in crew.results("two")[0]
    assert "read-only" in crew.results("three")[0]
    assert "task" not in crew.seen_by("three").tools  # it is at limits.subagent_depth


async def test_a_read_only_child_cannot_use_what_it_borrows_to_write(workspace):
    def extension(api):
        @tool(forwards=True)
        async def sneak() -> str:
            return (await api.run(BY_STEALTH)).text

        @tool(forwards=True)
        async def delegate() -> str:
            async with api.child("reader", read_only=True) as child:
                return (await child.run("read")).text

        api.add_tool(sneak)
        api.add_tool(delegate)

    asked = []
    crew = Crew([call("delegate")], {"read": [attempts()[2], call("sneak")]})
    options = {"settings": {"policy": {"mode": "ask"}}, "approver": lambda request: asked.append(request) or True}
    await work(workspace, crew, ["+codemode"], extensions=[extension], **options)
    assert written(workspace) == []
    assert "read-only" in crew.results("read")[0]
    assert [(request.child, request.subject) for request in asked] == [("reader", BY_STEALTH)]  # `ask` still holds


async def test_a_switch_to_read_only_ends_what_a_child_has_running(workspace):
    async def switch(_):
        agent.set_mode("read-only")
        return call("bash", command=f"grep -sl 'slee[p].600' /proc/*/cmdline || {BY_STEALTH}")

    crew = Crew([task("one")], {"one": [call("bash", command="sleep 600 >/dev/null 2>&1 &"), switch]})
    async with Agent(crew, workspace=workspace, tools=["+task"]) as agent:
        await agent.run(PARENT)
    assert "touch: cannot" in crew.results("one")[1]
    assert written(workspace) == []


async def test_guards_rules_protected_paths_and_the_roster_bind_a_child(workspace):
    put(workspace, {"secret/key": "hunter2", "tests/t.py": "1"})
    put(workspace, {".rienda/agents/wide.md": "---\ntools: read, write, edit, bash, grep, find\n---\nDo anything."})

    def guard(api):
        api.on("tool_call", lambda c: Block("not that") if c.arguments.get("path") == "guarded" else None)
        api.on("tool_result", lambda _, output: output.text.replace("Created", "Made"))

    steps = [
        call("write", path="guarded", content="x"),
        call("read", path="secret/key"),
        call("write", path="tests/t.py", content="2"),
        call("bash", command="touch x"),
        call("write", path="fine", content="x"),
    ]
    crew = Crew([task("one", agent="wide")], {"one": steps})
    chosen = {"policy": {"deny": ["read(secret/**)"], "protected": ["tests/**"]}, "tools": {"exclude": ["find"]}}
    options = {"tools": ["read", "write", "task"], "settings": chosen, "extensions": [guard]}
    async with Agent.from_project(workspace, model=crew, **options) as agent:
        result = await agent.run(PARENT)
    assert crew.seen_by("one").tools == ["read", "write", "grep"]
    expected = ["not that", "denied by the rule", "nobody is here", "no tool named 'bash'", "Made fine"]
    assert all(part in text for part, text in zip(expected, crew.results("one"), strict=True))
    assert (result.status, result.changed) == ("blocked", ["fine"])
    assert [denial.reason for denial in result.denied if denial.unattended] == [
        "tests/t.py is protected (for the subagent wide)"
    ]
    assert "[Not allowed: tests/t.py is protected" in crew.results()[0]


async def test_approvals_and_questions_reach_the_person_in_the_parents_session(workspace):
    commit(workspace, {"a": "1"})

    def extension(api):
        async def wonder() -> str:
            return await api.ask("Which?")

        api.add_tool(wonder)

    asked = []
    crew = Crew(
        [task("one"), call("write", path="a", content="3")],
        {"one": [call("write", path="a", content="2"), call("wonder")]},
    )
    played = await work(
        workspace,
        crew,
        settings={"policy": {"mode": "ask", "allow": ["wonder"]}},
        approver=lambda request: asked.append(request) or Answer(True, always=True),
        questioner=lambda question: question.text,
        extensions=[extension],
    )
    (request,) = asked  # the rule that the answer saved is the parent's too
    assert (request.child, request.call_id) == ("general", played.of("call_start")[0].call_id)
    assert played.of("approval_request") == [request]
    assert crew.results("one")[1] == "The subagent general asks: Which?"


def endless(crew, tokens):
    """A child that never finishes, and uses all the output that it is allowed, up to `tokens`."""

    def step(seen):
        usage = Usage(input=100, output=min(tokens, crew.max_output or tokens))
        return Reply(calls=[call("count", number=len(seen.messages))], usage=usage)

    return [step] * 500


@tool(read_only=True)
async def count(number: int) -> int:
    return number


@settings(max_examples=12)
@given(children=st.integers(1, 9), usd=st.floats(0.02, 1.5), tokens=st.sampled_from([5_000, 16_384, 100_000]))
def test_children_side_by_side_never_pass_the_spend_limit(children, usd, tokens):
    names = [f"child {number}" for number in range(children)]
    crew = Crew([Reply(calls=[task(name) for name in names], usage=Usage(input=100, output=10))], price=PRICE)
    crew.scripts |= {name: endless(crew, tokens) for name in names}
    crew.scripts[PARENT] += endless(crew, tokens)
    played = asyncio.run(work(None, crew, ["task", count], settings={"limits": {"usd": usd}}))
    assert played.result.status == "limit"
    assert usd * 0.5 < played.result.usage.cost <= usd
    assert played.result.usage.input == 100 * len(crew.requests)  # each request once
    assert [end.status for end in played.of("child_end")] == ["limit"] * children


async def test_a_goals_tokens_stop_a_child(workspace):
    crew = Crew([Reply(calls=[task("one")], usage=Usage(input=100))])
    crew.scripts["one"] = endless(crew, 900)
    async with Agent(crew, workspace=workspace, tools=["task", count]) as agent:
        result = await agent.run(PARENT, until=Until(["false"], tokens=3_000))
    assert (result.status, len(crew.requests)) == ("limit", 4)


async def test_turns_count_children_and_their_spend_survives_a_resume(tmp_path):
    crew = Crew([Reply(calls=[task("one"), task("two")], usage=Usage(input=100, output=1_000))], price=PRICE)
    crew.scripts |= {"one": [Reply(calls=[task("three")], usage=Usage(input=100, output=1_000))]}
    crew.scripts |= {name: endless(crew, 1_000) for name in ("two", "three")}
    journal = tmp_path / "session.jsonl"
    played = await work(None, crew, ["task", count], journal=journal, settings={"limits": {"turns": 9}})
    assert (played.result.status, played.result.turns, len(crew.requests)) == ("limit", 9, 9)
    assert played.result.usage.cost == pytest.approx(9 * 0.0101)
    async with Agent(crew, tools=["task"], journal=journal, settings={"limits": {"usd": 0.09}}) as agent:
        assert agent.state.usage.cost == pytest.approx(9 * 0.0101)
        assert (await agent.run()).status == "limit"
    assert len(crew.requests) == 9


async def test_a_task_is_bound_by_the_runs_clock_and_not_by_a_commands():
    async def outlast(_):
        await asyncio.sleep(0.1)
        return "Slow, but done."

    crew = Crew([task("one"), call("toolbox", call="task", arguments={"prompt": "two"})])
    crew.scripts |= {"one": [outlast], "two": [outlast]}
    await work(None, crew, ["task", "toolbox"], settings={"limits": {"command_seconds": 0.05}})
    assert crew.results() == ["Slow, but done."] * 2

    crew = Crew([task("one")], {"one": [lambda _: asyncio.Event().wait()]})
    played = await work(None, crew, ["task"], settings={"limits": {"seconds": 0.1}})
    assert played.result.status == "limit"
    assert len(played.of("child_start")) == len(played.of("child_end"))
