"""`task`: its types, its answers, and what a child leaves in its parent's session."""

import asyncio
import json
import os
from pathlib import Path

import pytest
from support.crew import PARENT, Crew, task, work
from support.project import commit, put, rienda, run_agent
from support.provider import Call
from support.sandboxes import processes_named

from rienda import Agent, UsageError
from rienda.testing import Reply, ScriptedModel, call


async def test_what_children_write_belongs_to_the_parents_run(workspace):
    commit(workspace, {"a": "1\n", "b": "1\n", ".gitignore": "ignored\n"})
    children = {
        "one": [call("write", path="ignored", content="x"), call("bash", command="echo 2 > a")],
        "two": [call("bash", command="echo 2 > b; echo 2 > c")],
    }
    crew, events = Crew([[task("one"), task("two")]], children), []
    options = {"tools": ["+task"], "checks": ["grep -q 2 a"], "approver": lambda _: False}
    async with Agent.from_project(workspace, model=crew, **options) as agent:
        agent.subscribe(events.append)
        result = await agent.run(PARENT)
        assert (result.status, result.changed) == ("verified", ["a", "b", "c", "ignored"])
        edits = [(Path(e.path).name, e.by) for event in events if event.type == "changed" for e in event.edits]
        assert sorted(edits) == [("a", "echo 2 > a"), *((name, "echo 2 > b; echo 2 > c") for name in "bc")]
        await agent.history.go(await agent.history.plan_undo())
        assert [summary.id for summary in agent.history.sessions()] == [result.session]
    assert {path.name: path.read_text() for path in workspace.glob("[a-z]*")} == {"a": "1\n", "b": "1\n"}

    starts = [event for event in events if event.type == "child_start"]
    calls = [event.call_id for event in events if event.type == "call_start" and event.name == "task"]
    headers = [json.loads(Path(start.journal).read_text().split("\n")[0]) for start in starts]
    assert [start.name for start in starts] == ["general", "general-2"]
    assert [header["parent_call"] for header in headers] == calls
    assert crew.results() == ["Done: one", "Done: two"]


async def test_an_abort_stops_the_children_and_leaves_no_process(workspace):
    marker = f"600.{os.getpid()}"

    async def stop(_):
        assert processes_named(marker)
        agent.abort()
        await asyncio.Event().wait()

    escape = call("bash", command=f"setsid sleep {marker} >/dev/null 2>&1 & until pgrep -x sleep; do :; done")
    crew = Crew([task("one")], {"one": [escape, task("two")], "two": [stop]})
    async with Agent(crew, workspace=workspace, tools=["+task"]) as agent:
        assert (await agent.run(PARENT)).status == "aborted"
        assert not processes_named(marker)


async def test_only_so_many_work_at_once_and_so_deep():
    names = [f"child {number}" for number in range(5)]
    crew = Crew([[task(name) for name in names]], {name: [] for name in names})
    played = await work(None, crew, ["task"], settings={"limits": {"subagents": 2}})
    steps = [1 if e.type == "child_start" else -1 for e in played.events if e.type in ("child_start", "child_end")]
    assert max(sum(steps[: at + 1]) for at in range(len(steps))) == 2
    assert crew.results() == [f"Done: {name}" for name in names]

    await work(None, crew := Crew([task("one")]), ["task"], settings={"limits": {"subagent_depth": 0}})
    assert "limits.subagent_depth is 0" in crew.results()[0]


async def test_a_typed_result_is_corrected_and_bad_calls_are_named():
    item = {"type": "object", "properties": {"line": {"type": "integer"}, "kind": {"enum": ["bug"]}}}
    schema = {"type": "array", "items": item | {"required": ["line"]}}
    calls = [
        task("one", schema=schema),
        task("two", schema=schema),
        task("x", schema={"type": "list"}),
        task("x", schema={"properties": {"a": {"$ref": "#/b"}}}),
        task("x", agent="nobody"),
        task(" "),
        task("x", isolated=True),
    ]
    answers = {
        "one": ['[{"line": true}]', "[{}]", 'Here:\n```json\n[{"line": 3}]\n```'],
        "two": ['[{"line": 1, "kind": 2}]'] * 3,
    }
    crew = Crew([calls], answers)
    await work(None, crew, ["task"])
    assert "$[0].line must be of type integer" in crew.seen_by("one").messages[3].text
    good, *bad = crew.results()
    assert good == '[{"line":3}]'
    causes = ['must be one of ["bug"]', "schema.type", "schema.a has a $ref", "scout", "empty", "no workspace to copy"]
    assert all(cause in text for cause, text in zip(causes, bad, strict=True))


async def test_types_come_from_the_project_the_user_and_claude_code(workspace, home, provider):
    claude = (
        "\ufeff---\r\nname: auditor\r\ndescription: Use it when: audits are due\r\n"
        "tools:\r\n  - Read\r\n  - Glob\r\n  - MultiEdit\r\n  - Bash(git diff:*)\r\n  - WebSearch\r\n"
        "model: haiku\r\nmaxTurns: 1\r\n---\r\nAudit it.\r\n"
    )
    put(workspace, {".claude/agents/x.md": claude, ".rienda/agents/broken.md": "---\nmax-turns: many\n---\nHm."})
    put(workspace, {".rienda/agents/dear.md": "---\nmodel: anthropic/scripted\ndisallowedTools: Bash, Task\n---\nPay."})
    put(home, {".rienda/agents/scout.md": "---\nmodel: anthropic/scripted\ntools: []\n---\nMy own scout."})
    put(home, {"kit/agents/packed.md": "From a package."})
    assert rienda(workspace, "install", str(home / "kit")).code == 0
    provider.play(lambda _: [Call("find", {"pattern": "*"})], "From the user's scout.")
    crew = Crew([task("one", agent="auditor"), task("two", agent="scout"), task("three", agent="dear")], {"three": []})
    roles = {"roles": {"small": "openai/scripted"}}
    played = await run_agent(Agent.from_project(workspace, model=crew, tools=["+task"], settings=roles), crew, PARENT)

    auditor, scout = provider.requests
    assert [tool["function"]["name"] for tool in json.loads(auditor.raw)["tools"]] == ["read", "edit", "find"]
    assert b"Audit it." in auditor.raw
    assert "the limit of 1 turn was reached" in crew.results()[0]
    assert ("messages" in scout.path, "tools" in json.loads(scout.raw)) == (True, False)
    assert crew.seen_by("three").tools == ["read", "write", "edit"]  # and a project's file cannot pick a provider
    listed = played.of("prefix")[0].tools[-1].description.split("\n")
    assert {"auditor: Use it when: audits are due", "packed: From a package."} < set(listed)
    assert [text.rpartition("/")[2] for text in played.notices] == [
        "broken.md was not loaded: max-turns is 'many', and must be a whole number above 0"
    ]


async def test_a_child_that_is_left_running_ends_with_the_run():
    made, started = [], asyncio.Event()

    async def hang(_):
        started.set()
        await asyncio.Event().wait()

    async def finish(_):
        await started.wait()
        return Reply("Done.")

    def extension(api):
        async def stray():
            async with api.child("stray", model=ScriptedModel(hang), background=True) as child:
                return child, await child.run("Wait.")

        api.on("run_start", lambda _: made.append(asyncio.create_task(stray())))

    played = await work(None, Crew([finish]), [], extensions=[extension])
    child, result = await made[0]
    assert (result.status, played.result.status) == ("aborted", "unverified")
    with pytest.raises(UsageError, match="has ended"):
        await child.run("Again.")


async def test_children_work_on_the_other_machine_too(workspace, tmp_path):
    (there := tmp_path / "machine" / "app").mkdir(parents=True)
    sandbox = {"command": ["env", f"HOME={there.parent}"], "workspace": "~/app"}
    children = {"one": [call("write", path="a", content="x")], "two": [call("bash", command="echo x > b")]}
    crew = Crew([[task("one"), task("two", agent="scout")]], children)
    played = await work(workspace, crew, settings={"sandbox": sandbox})
    assert (played.result.changed, os.listdir(there)) == (["a"], ["a"])
    assert "read-only" in crew.results("two")[0]


async def test_steering_reaches_the_subagents_at_once_and_the_parent_afterwards(workspace):
    def interrupted(_):
        agent.steer("Use tabs.")
        return call("read", path="a")

    crew = Crew([task("one")], {"one": [task("two")], "two": [interrupted]})
    async with Agent(crew, workspace=workspace, tools=["+task"]) as agent:
        await agent.run(PARENT)
    heard = [crew.seen_by(key).messages[-1] for key in ("two", "one", PARENT)]
    assert [(message.source, message.text[-9:]) for message in heard] == [
        *[("harness", "Use tabs.")] * 2,
        ("person", "Use tabs."),
    ]
