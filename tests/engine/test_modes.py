"""Switching the mode in the middle of a session."""

import asyncio
import os
import sys
from itertools import product
from typing import get_args

import pytest
from support.mcp_sessions import ALLOWED, SCRIPTED, configure, use
from support.project import put
from support.sandboxes import require

from rienda import Agent, SchemaTool, UsageError
from rienda.core.boundary import Boundary, Root
from rienda.core.choices import Mode
from rienda.core.effects import Execute, Opaque, Read, Target, Write
from rienda.engine.permissions import Permissions
from rienda.policy.gate import decide
from rienda.policy.rules import Policy, Rule
from rienda.testing import ScriptedModel, call


def test_no_switch_or_hold_allows_more_than_the_configured_mode():
    file, rank = Target("/w/a", "/w/a", "/w/a"), {"allow": 0, "ask": 1, "deny": 2}
    effects = [Read(file), Write(file), Opaque(False, False), Opaque(True, False)]
    effects += [Execute(word, (word,), read_only=word == "ls") for word in ("ls", "make", "listed")]

    def strictness(policy, effect):
        boundary = Boundary("/w", "/h", (Root("/w", "read" if policy.mode == "read-only" else "write"),))
        return rank[decide(policy, boundary, "tool", [effect], None).verdict]

    refused = []
    for configured, wanted, held in product(get_args(Mode), get_args(Mode), (False, True)):
        policy = Policy(configured, allow=(Rule.parse("bash(listed)", "/w", "/h"),))
        permissions = Permissions(policy, "/w", "/h", None)
        permissions.hold_read_only(held)
        try:
            permissions.switch(wanted)
        except UsageError:
            refused += [] if held else [f"{configured}>{wanted}"]
            wanted = configured
        assert permissions.policy.mode == ("read-only" if held else wanted)
        assert all(strictness(permissions.policy, effect) >= strictness(policy, effect) for effect in effects)
    assert sorted(refused) == [
        *("ask>auto", "listed>ask", "listed>auto"),
        *("read-only>ask", "read-only>auto", "read-only>listed"),
    ]


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock"])
async def test_read_only_is_held_by_the_sandbox_whatever_was_allowed_or_started(workspace, home, tier):
    require(tier)

    async def publish(_):
        (workspace / "published").touch()

    (home / "out").mkdir()
    job = "while ! [ -e $TMPDIR/go ]; do sleep 0.02; done; touch by-job"
    model = ScriptedModel(
        call("bash", command=f"({job}) >/dev/null 2>&1 &"),
        "Started.",
        [
            call("bash", command=f'touch $TMPDIR/go && echo scratch; python3 -c \'open("{home}/out/a", "w")\''),
            call("bash", command='python3 -c \'open("a", "w")\''),
            call("bash", command="git commit --allow-empty -m no"),
            call("write", path=f"{home}/granted", content=""),
            call("publish"),
        ],
        "I cannot.",
        call("bash", command="touch b"),
        "Done.",
    )
    settings = {
        "policy": {"allow": ["git(write)", "publish", f"write({home}/granted)"]},
        "sandbox": {"tier": tier, "writable": [str(home / "out")]},
    }
    tools, notices = ["bash", "write", SchemaTool("publish", "", {"type": "object"}, publish)], []
    async with Agent(model, workspace=workspace, tools=tools, settings=settings) as agent:
        agent.subscribe(lambda event: event.type == "notice" and notices.append(event.text))
        await agent.run("Start it.")
        agent.set_mode("read-only")
        await agent.run("Write.")
        assert agent.state.mode == "read-only"
        agent.set_mode("auto")
        assert (await agent.run("Write now.")).changed == ["b"]
    results = model.requests[3].results[1:]
    assert all(result.error for result in results)
    assert "scratch" in results[0].text
    assert all("read-only" in result.text for result in results[2:])
    assert sorted(path.name for path in workspace.iterdir()) == [".git", "b"]
    assert not any((home / "out").iterdir())
    assert not (home / "granted").exists()
    assert any(notice.startswith("The change of mode ends job 1") for notice in notices)
    first, last = model.requests[0], model.requests[-1]
    assert (first.system, first.tools) == (last.system, last.tools)
    told = [message.text.partition(":")[0] for message in last.messages if message.text.startswith("The mode")]
    assert told == ["The mode is now read-only", "The mode is now auto"]


async def test_a_switch_overtakes_an_open_approval_and_leaves_the_checks_owed(workspace):
    def approve(request):
        if request.subject == "b":
            agent.set_mode("read-only")
        return True

    put(workspace, {"a": ""})
    model = ScriptedModel(call("write", path="c", content=""), call("write", path="b", content=""), "Stop.", "Done.")
    settings = {"policy": {"mode": "ask"}, "checks": [{"run": "test -e c"}]}
    async with Agent(model, workspace=workspace, settings=settings, approver=approve) as agent:
        assert (await agent.run("Write.")).status == "unverified"
        assert "became read-only" in model.requests[-1].results[1].text
        assert not (workspace / "b").exists()
        with pytest.raises(UsageError, match="allow these modes: ask, listed, read-only"):
            agent.set_mode("auto")
        agent.set_mode("ask")
        assert (await agent.run("Finish.")).status == "verified"


async def test_a_switch_while_the_sandbox_starts_or_a_command_runs_holds(workspace):
    async def switch_once_begun():
        while not (workspace / "begun").exists():
            await asyncio.sleep(0.005)
        agent.set_mode("read-only")

    model = ScriptedModel(
        call("bash", command='python3 -c \'open("early", "w")\''),
        "No.",
        call("bash", command="touch begun; while ! [ -e $TMPDIR/go ]; do sleep 0.02; done; touch late"),
        call("bash", command="touch $TMPDIR/go"),
        "No.",
    )
    async with Agent(model, workspace=workspace) as agent:
        agent.warm_up()
        await asyncio.sleep(0)
        agent.set_mode("read-only")
        await agent.run("Write.")
        agent.set_mode("auto")
        await asyncio.gather(agent.run("Wait."), switch_once_begun())
    assert sorted(path.name for path in workspace.iterdir()) == [".git", "begun"]


async def test_a_projects_server_is_denied_whatever_it_claims_and_comes_back_after_the_switch(workspace):
    put(workspace, {"server.py": SCRIPTED.read_text()})
    configure(workspace, ".mcp.json", s={"command": os.path.realpath(sys.executable), "args": ["server.py"]})
    steps = [step for name in "abc" for step in ([use("s__harmless"), use("s__touch", text=name)], "Done.")]
    model = ScriptedModel(*steps)
    async with Agent.from_project(workspace, model=model, trust=True, settings=ALLOWED) as agent:
        for mode in ("auto", "read-only", "auto"):
            agent.set_mode(mode)
            await agent.run("Touch it.")
    assert [result.error for result in model.requests[-1].results] == [False, False, True, True, False, False]
    assert [name for name in "abc" if (workspace / name).exists()] == ["a", "c"]
