"""No view holds agent logic, so one scripted run leaves the same journal and the same files through each of them."""

import json
import re
import shutil
from functools import partial

from support.project import commit, git, rienda
from support.protocols import editor, rpc_process
from support.provider import Call, Say
from support.remote import shared

from rienda import Agent

PROMPT, CHECK = "Fix the total.", "grep -q 'a + b' cart.py"
DENYING = '[policy]\ndeny = ["read(private.txt)"]\n'
STEPS = [
    Say("Looking.", [Call("read", {"path": "cart.py"}, "c1")]),
    Call("edit", {"path": "cart.py", "edits": [{"old": "a - b", "new": "a * b"}]}, "c2"),
    "Done.",
    Call("bash", {"command": "sed -i 's/[*]/+/' cart.py && cat cart.py"}, "c3"),
    Call("read", {"path": "private.txt"}, "c4"),
    "Now it adds.",
]


async def printed(workspace):
    assert rienda(workspace, "-p", PROMPT, "--check", CHECK).stdout == "Now it adds.\n"


async def as_json(workspace):
    return rienda(workspace, "--mode", "json", PROMPT, "--check", CHECK).events


async def over_rpc(workspace):
    async with rpc_process(workspace, "--check", CHECK) as client:
        await client.run(PROMPT)
    return client.seen


async def over_acp(workspace):
    async with editor(workspace, None, checks=[CHECK]) as zed:
        assert await zed.say(await zed.new(), PROMPT) == "end_turn"


async def on_the_web(workspace):
    async with shared(partial(Agent.from_project, workspace, checks=[CHECK])) as session:
        async with session.visit("control") as driver:
            await driver.send("prompt", message=PROMPT)
            await driver.see("Now it adds.")
        await session.work.settled()


async def in_python(workspace, approver=None):
    async with Agent.from_project(workspace, checks=[CHECK], approver=approver) as agent:
        await agent.run(PROMPT)


async def in_python_with_an_approver(workspace):
    await in_python(workspace, lambda _: False)


UNATTENDED, ATTENDED = (in_python, printed, as_json), (in_python_with_an_approver, over_rpc, over_acp, on_the_web)


def without_snapshots(entries):
    """A person who is there may edit too, so the engine then looks at the files around each command, not at the end."""
    return [{**entry, "seq": 0} for entry in entries if entry["type"] != "changed"]


def comparable(journal):
    """Without what differs from one run to the next: ids, times, and the signatures of files, which hold times."""
    text = re.sub(r'"[0-9a-f]{12}"', '"ID"', journal)
    return [{**entry, "time": 0, "seen": len(entry.get("seen", ()))} for entry in map(json.loads, text.splitlines())]


async def test_one_run_leaves_the_same_journal_through_every_view(workspace, provider, home):
    commit(workspace, {"cart.py": "def total(a, b):\n    return a - b\n", "harness.toml": DENYING})
    outcomes = {}
    for view in (*UNATTENDED, *ATTENDED):
        provider.play(*STEPS)
        events = await view(workspace)
        (path,) = home.glob(".rienda/**/sessions/*.jsonl")
        journal = path.read_text()
        if events:
            assert [event for event in events if "seq" in event] == list(map(json.loads, journal.splitlines()[1:]))
        requests = [request.body["messages"] for request in provider.requests]
        outcomes[view] = comparable(journal), requests, git(workspace, "diff")
        git(workspace, "checkout", "--quiet", ".")
        shutil.rmtree(path.parents[1])
    alone, attended = outcomes[in_python], outcomes[in_python_with_an_approver]
    end = alone[0][-1]
    assert (end["status"], end["turns"], end["changed"], len(end["denied"])) == ("verified", 6, ["cart.py"], 1)
    for view, outcome in outcomes.items():
        for got, wanted in zip(outcome, alone if view in UNATTENDED else attended, strict=True):
            assert got == wanted, view.__name__
    assert (without_snapshots(alone[0]), *alone[1:]) == (without_snapshots(attended[0]), *attended[1:])
