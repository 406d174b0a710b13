"""`debug` with the real debugpy, and with adapters that misbehave."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.language_servers import debug, heard, mark, put_on_path, scripted, texts
from support.project import play, play_project, put
from support.sandboxes import processes_named

from rienda import Agent
from rienda.testing import ScriptedModel

CART = "def total(prices):\n    due = sum(prices)\n    due -= 1\n    return due\n"
TEST = "from cart import total\n\n\ndef test_total():\n    total([0])\n    got = total([1, 2])\n    assert got == 3\n"
STOPS = {
    "launch": {"first": [{"event": "initialized"}, {"event": "stopped", "body": {"reason": "entry", "threadId": 1}}]},
    "stackTrace": {"result": {"stackFrames": [{"id": 1, "name": "main", "line": 1}]}},
    "scopes": {"result": {"scopes": []}},
}


def toy(workspace, script, **settings):
    adapter = {"command": scripted(workspace, STOPS | script), "files": [".toy"]}
    return {"tools": ["+debug"], "settings": {"debug": {"toy": adapter}, **settings}}


async def test_debugpy_stops_in_a_failing_test_and_reads_a_variable(workspace, monkeypatch):
    put_on_path(monkeypatch, "pytest")
    put(workspace, {"cart.py": CART, "test_cart.py": TEST})

    def open_the_list(seen):
        return debug("variables", ref=int(seen.results[0].text.split("[ref ")[1].partition("]")[0]))

    played = await play(
        workspace,
        debug("launch", command="PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q", breakpoints=["cart.py:3 if due > 0"]),
        open_the_list,
        debug("stack"),
        debug("next"),
        debug("evaluate", expression="total.__name__ + 'é😀'", frame=1),
        debug("evaluate", expression="nope"),
        debug("continue"),
        debug("continue"),
        debug("stack"),
        tools=["+debug"],
    )
    stopped, members, stack, stepped, value, mistake, failed, ended, late = texts(played)
    assert (
        "Stopped (breakpoint) in total at cart.py:3\n3:     due -= 1\n  due: int = 3\n  prices: list = [1, 2]"
        in stopped
    )
    assert "  0: int = 1\n  1: int = 2" in members
    assert stack.startswith("#0 total at cart.py:3\n#1 test_total at test_cart.py:6")
    assert "due: int = 2" in stepped
    assert value == "'totalé😀'"
    assert "NameError" in mistake
    assert failed.endswith("test_cart.py:7\nAssertionError: assert 2 == 3\n7:     assert got == 3\n  got: int = 2")
    assert "1 failed" in ended
    assert ended.endswith("The program ended with code 1.")
    assert late == "No program is being debugged. Use launch."


@pytest.mark.exhaustive
async def test_a_projects_own_interpreter_runs_a_flood_that_is_bounded_and_esc_ends_it(workspace, monkeypatch):
    from rienda.batteries.debug.printed import Printed

    arrived, add = [], Printed.add  # the output takes two more hops after the program has written it
    monkeypatch.setattr(Printed, "add", lambda self, text: (add(self, text), arrived.append(len(text))))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", workspace / ".venv"], check=True)
    program = (
        "import sys, time\nprint(sys.prefix, repr(sys.stdin.read()))\nprint(('x' * 99 + '\\n') * 15_000 + 'the end')\n"
        "time.sleep(300)\n"
    )
    put(workspace, {"main.py": program})
    model = ScriptedModel(debug("launch", command=f"python main.py {mark(workspace)}"))
    settings, results = {"limits": {"output_kb": 2, "artifact_mb": 1}}, []
    async with Agent(model, workspace=workspace, tools=["+debug"], settings=settings) as agent:
        agent.subscribe(lambda event: event.type == "tool_result" and results.append(event.text))
        running = asyncio.create_task(agent.run("Run it."))
        while not (sum(arrived) > 1_500_000 or running.done()):
            await asyncio.sleep(0.02)
        assert processes_named(mark(workspace))
        agent.abort()
        assert (await running).status == "aborted"
        assert processes_named(mark(workspace)) == []
    assert results[0].startswith(f"{workspace}/.venv ''\nxxx")
    assert "are left out here" in results[0]
    assert len(results[0]) <= 2048


@pytest.mark.exhaustive
async def test_a_program_that_never_stops_is_paused_and_stepped(workspace):
    put(workspace, {"main.py": "def turn(n):\n    return n + 1\n\n\nn = 0\nwhile True:\n    n = turn(n)\n"})
    played = await play(
        workspace,
        debug("launch", command=f"main.py {mark(workspace)}", breakpoints=["main.py:7", "main.py:99"]),
        debug("breakpoints"),
        debug("step_in"),
        debug("step_out"),
        debug("continue", pause_after=0.2),
        debug("stop"),
        lambda _: str(processes_named(mark(workspace))),
        tools=["+debug"],
    )
    launched, _, inside, outside, paused, _ = texts(played)
    assert launched.startswith("[The breakpoint main.py:99 moved to line 7.]")
    assert inside.startswith("Stopped (step) in turn at main.py:2")
    assert outside.startswith("Stopped (step) in <module>")
    assert paused.startswith("Stopped (pause)")
    assert played.result.text == "[]"


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ({"launch": "crash"}, "toy ended unexpectedly. Its last words:\nout of cheese"),
        ({"launch": "hang"}, "Timed out"),
    ],
)
async def test_a_broken_adapter_gives_a_clear_result_and_leaves_nothing(workspace, script, told):
    options = toy(workspace, script, limits={"command_seconds": 0.5 if told == "Timed out" else 60})
    played = await play(
        workspace, debug("launch", command="a.toy"), lambda _: str(processes_named(mark(workspace))), **options
    )
    assert told in texts(played)[0]
    assert played.result.text == "[]"


async def test_an_adapter_gets_no_terminal_and_no_hidden_file(workspace):
    put(workspace, {".env": "the secret"})
    terminal = {"type": "request", "seq": 1, "command": "runInTerminal", "arguments": {"args": ["touch", "ran"]}}
    frames = [{"id": 1, "name": "main", "line": 1, "source": {"path": str(workspace / ".env")}}]
    script = {"initialize": {"first": [terminal]}, "stackTrace": {"result": {"stackFrames": frames}}}
    played = await play(workspace, debug("launch", command="a.toy"), **toy(workspace, script))
    assert texts(played) == ["Stopped (entry) in main at .env:1"]
    assert heard(workspace)[0]["success"] is False


@pytest.mark.exhaustive
async def test_a_flood_keeps_its_ends_and_a_program_that_cannot_be_paused_goes_on(workspace, monkeypatch):
    monkeypatch.setattr("rienda.batteries.debug.session.PAUSE_SECONDS", 0)
    script = {
        "initialize": {"first": [{"event": "output", "body": {"output": "x" * 9999 + "\n"}}], "times": 200},
        "launch": {"first": [{"event": "initialized"}]},
        "threads": {"result": {"threads": [{"id": 1}]}},
    }
    limits = {"artifact_mb": 1}
    played = await play_project(
        workspace, debug("launch", command="a.toy", pause_after=0.01), **toy(workspace, script, limits=limits)
    )
    kept = Path(re.search(r"all that was kept, are in (.+)]", texts(played)[0])[1]).read_text()
    assert f"[{2_000_000 - (1 << 20) - (256 << 10):,} bytes were not kept" in kept
    assert texts(played)[0].endswith("could not be paused: it may be waiting. Use continue or stop.")


async def test_launching_and_evaluating_are_judged_as_commands_and_stepping_is_not(workspace):
    put(workspace, {"a.toy": "", "a.py": ""})
    steps = (
        debug("launch", command="a.toy 1"),
        debug("stack"),
        debug("evaluate", expression="x"),
        debug("breakpoints", breakpoints=["a.toy:1 if y"]),
        debug("launch", command="python a.py --wipe"),
    )
    policy = {"mode": "listed", "allow": ["bash(* server.py *)", "bash(./a.toy *)"]}
    played = await play(workspace, *steps, **toy(workspace, {}, policy=policy))
    assert [result.error for result in played.results] == [False, False, True, True, True]
    for text, command in zip(texts(played)[2:], (" -c x`", " -c y`", " a.py --wipe`"), strict=True):
        assert f"{command} is not listed" in text
    played = await play(workspace, steps[-1], tools=["+debug"], settings={"policy": {"deny": ["bash(* --wipe)"]}})
    assert "is denied by the rule" in texts(played)[0]
    played = await play(workspace, *steps[:2], **toy(workspace, {"stackTrace": "crash"}, policy={"mode": "read-only"}))
    assert "toy ended unexpectedly" in texts(played)[0]
    assert not (workspace / "reached").exists()


async def test_only_the_launch_is_asked_about_and_what_the_program_writes_later_can_be_undone(workspace):
    script = {"continue": {"writes": "out.txt", "first": [{"event": "terminated"}]}}
    model, asked = ScriptedModel(debug("launch", command="a.toy"), debug("continue"), "Done."), []
    options = toy(workspace, script, policy={"mode": "ask"})
    async with Agent.from_project(workspace, model=model, approver=lambda r: not asked.append(r), **options) as agent:
        await agent.run("Run it.")
        assert (workspace / "out.txt").exists()
        await agent.history.go(await agent.history.plan_undo())
    assert not (workspace / "out.txt").exists()
    assert len(asked) == 1


async def test_what_cannot_be_launched_is_named(workspace):
    cases = {
        "No shell reads it": {"command": "pytest | head"},
        "There is no program named no-such": {"command": "no-such"},
        "ls is not a Python program": {"command": "ls"},
        "give a script that exists": {"command": "python gone.py"},
        "There is no file gone.py": {"command": "pytest", "breakpoints": ["gone.py:1"]},
        "is no breakpoint": {"command": "pytest", "breakpoints": ["a.py"]},
        "There is: debugpy, gone.": {"command": "a", "adapter": "other"},
        "gone is not installed: there is no no-such.": {"command": "a", "adapter": "gone"},
    }
    steps = [debug("launch", **arguments) for arguments in cases.values()]
    played = await play(workspace, steps, tools=["+debug"], settings={"debug": {"gone": {"command": ["no-such"]}}})
    for told, text in zip(cases, texts(played), strict=True):
        assert told in text


@pytest.mark.exhaustive
async def test_a_forked_child_runs_free_and_a_mistyped_condition_is_told(workspace):
    pool = "import multiprocessing as m\ndef f(x):\n    return 1 / x\nwith m.get_context('fork').Pool(1) as p:\n"
    put(workspace, {"a.py": pool + "    p.map_async(f, [0]).wait()\n    print(p.map(f, [2]))\n"})
    launch = debug("launch", command="a.py", breakpoints=["a.py:3", "a.py:6 if nope"], pause_after=10)
    (ended,) = texts(await play(workspace, launch, tools=["+debug"]))
    assert ended.endswith("[0.5]\nThe program ended with code 0.")
    assert "name 'nope' is not defined" in ended
