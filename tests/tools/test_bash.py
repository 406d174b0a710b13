"""The shell tool, in a real sandbox."""

import asyncio
import os
import random
import re
import signal
import uuid
from pathlib import Path

import pytest
from support.project import commit, git, play, play_project, put, start_rienda, wait_until
from support.provider import Call

from rienda import Agent
from rienda.testing import ScriptedModel, call

every_tier = pytest.mark.parametrize("tier", ["bubblewrap", "landlock", "off"])


def bash(command, **arguments):
    return call("bash", command=command, **arguments)


def running(mark):
    """The processes of this machine whose command line holds `mark`."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path.parent.name] if mark.encode() in path.read_bytes() else []
        except OSError:
            continue
    return found


@pytest.fixture
def nap():
    """A long sleep that no other test's process can be mistaken for."""
    return f"600.{uuid.uuid4().int % 10**12}"


async def test_output_and_errors_come_in_order_with_the_exit_code(workspace):
    run = await play(workspace, bash("echo one; echo two >&2; echo three; exit 7"), bash("true"), bash("kill -9 $$"))
    assert [(r.text, r.error) for r in run.results] == [
        ("one\ntwo\nthree\n[Exit code 7]", True),
        ("[No output]", False),
        ("[Killed by signal 9 (Killed)]", True),
    ]


@pytest.mark.parametrize("child", ["sleep 600", "while :; do echo chat; sleep 0.01; done"])
async def test_a_child_that_keeps_the_pipe_is_left_running_and_named(workspace, child):
    def stop_it(seen):
        stop = re.search(r"kill -- -\d+", seen.results[-1].text)[0]
        return bash(f"sleep 0.2; {stop} && echo stopped")

    run = await play(workspace, bash(f"({child}) & echo ok"), stop_it)
    assert "ok\n" in run.texts[0]
    assert "Still running in the background" in run.texts[0]
    assert run.texts[1] == "stopped\n"


@every_tier
async def test_a_timeout_stops_the_whole_command_and_keeps_its_output(workspace, tier, nap):
    stubborn = f"trap '' TERM; echo begun; timeout 900 sleep {nap} & (setsid sleep {nap} &); sleep {nap}; touch next"
    model = ScriptedModel(bash(stubborn, timeout=1), lambda _: f"left: {running(nap)}")
    async with Agent(model, workspace=workspace, settings={"sandbox": {"tier": tier}}) as agent:
        result = await agent.run("Go.")
    assert model.requests[1].results[0].text == "begun\n[Timed out after 1 s, and was stopped.]"
    assert result.text == "left: []"
    assert not (workspace / "next").exists()


async def test_a_stopped_command_gets_to_clean_up(workspace):
    script = "import signal, sys, time\nsignal.signal(signal.SIGTERM, lambda *_: sys.exit('cleaned'))\ntime.sleep(600)"
    put(workspace, {"slow.py": script})
    run = await play(workspace, bash("/usr/bin/env python3 slow.py; touch next", timeout=3))
    assert run.texts == ["cleaned\n[Timed out after 3 s, and was stopped.]"]
    assert not (workspace / "next").exists()


@pytest.mark.parametrize("asked", [0, -1, 9999, None])
async def test_the_model_cannot_lift_the_ceiling(workspace, asked):
    run = await play(workspace, bash("sleep 600", timeout=asked), settings={"limits": {"command_seconds": 0.2}})
    assert run.texts == ["[Timed out after 0.2 s, and was stopped.]"]


async def test_an_abort_stops_the_command_and_tells_the_model(workspace, nap):
    model = ScriptedModel([bash(f"echo begun; touch begun; sleep {nap}; touch next"), bash("touch later")], "Back.")
    async with Agent(model, workspace=workspace) as agent:
        working = asyncio.create_task(agent.run("Go."))
        await asyncio.to_thread(wait_until, (workspace / "begun").exists)
        agent.abort()
        result = await working
        assert (result.status, result.changed, running(nap)) == ("aborted", ["begun"], [])
        await agent.run("Go on.")
    assert [r.text for r in model.requests[1].results] == [
        "begun\n[Interrupted before it finished: it was stopped.]",
        "Interrupted before this call ran. It had no effect.",
    ]


@every_tier
@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
@pytest.mark.sampled(4)
def test_quitting_leaves_no_orphans(workspace, provider, tier, nap, ending):
    put(workspace, {"tier.toml": f'[sandbox]\ntier = "{tier}"'})
    daemons = f"trap '' TERM HUP; (setsid sleep {nap} &); nohup sleep {nap} >/dev/null 2>&1 &"
    provider.play(Call("bash", {"command": daemons}), Call("bash", {"command": "touch waiting; cat hold"}), "Done.")
    os.mkfifo(workspace / "hold")
    with start_rienda(workspace, "-p", "Go.", "--config", "tier.toml") as process:
        wait_until(lambda: (workspace / "waiting").exists() and len(running(nap)) == 2)
        if ending:
            process.send_signal(ending)
        else:
            (workspace / "hold").write_text("")
        process.communicate()
    assert process.returncode == {None: 0, signal.SIGKILL: -9}.get(ending, 130)
    wait_until(lambda: not running(nap), 20 if ending == signal.SIGKILL else 0)


async def test_a_worker_that_is_killed_is_replaced_and_leaves_nothing(workspace, nap):
    steps = bash(f"sleep {nap} & kill -9 $PPID; wait"), bash("echo back")
    run = await play(workspace, *steps, settings={"sandbox": {"tier": "landlock"}})
    assert [(r.text, r.error) for r in run.results] == [
        ("the sandbox's worker ended unexpectedly", True),
        ("back\n", False),
    ]
    assert running(nap) == []


async def test_nothing_waits_for_a_person(workspace):
    commit(workspace, {"a.txt": "a\n"})
    put(workspace, {"a.txt": "b\n"})
    steps = bash("git -c core.pager=less log --format=%s"), bash("cat; read line || echo none"), bash(": </dev/tty")
    run = await play(workspace, *steps, bash("git commit -a"), settings={"policy": {"allow": ["bash(git commit *)"]}})
    assert run.texts[:2] == ["Add files\n", "none\n"]
    assert "/dev/tty: No such device" in run.texts[2]
    assert "empty commit message" in run.texts[3]


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("[ 'a' != 'b' ] && echo 'a' != \"b!\"", "a != b!\n"),
        ("echo {a,b} '{c,d}' ${UNSET:-{}}", "a b {c,d} {}\n"),
        ("cat <<'END'\n$HOME `id` \\n 'é'\nEND", "$HOME `id` \\n 'é'\n"),
        ("printf %s " + "x" * 300_000 + " | wc -c", "300000\n"),
    ],
    ids=["bang", "braces", "heredoc", "longer than an argument"],
)
async def test_the_shell_gets_exactly_what_was_sent(workspace, command, printed):
    assert (await play(workspace, bash(command))).texts == [printed]


async def test_long_output_keeps_both_ends_and_the_rest_can_be_read(workspace):
    def look_in_artifact(seen):
        path = re.search(r"The whole output is in (\S+)]", seen.results[0].text)[1]
        return [call("read", path=path, offset=15_000, limit=2), bash(f"seq 30000 | cmp - {path} && echo same")]

    run = await play(workspace, bash("seq 30000"), look_in_artifact)
    shown, *found = (result.text for result in run.model.requests[-1].results)
    head, first, last, tail = re.fullmatch(r"(.*)\[Lines (\d+)-(\d+) [^]]*]\n(.*)", shown, re.DOTALL).groups()
    assert list(map(int, head.split())) == list(range(1, int(first)))
    assert list(map(int, tail.split())) == list(range(int(last) + 1, 30_001))
    assert len(shown.encode()) <= 20 << 10
    assert found == ["15000\n15001\n[Lines 15000-15001 of 30000. Continue with offset=15002.]", "same\n"]


async def test_what_is_kept_of_a_flood_is_its_start_and_its_end_to_the_byte(workspace):
    whole, chance = "".join(f"{number}\n" for number in range(1, 1_100_000)), random.Random(0)
    (workspace / "numbers").write_text(whole)
    sizes = [4 << 20, (4 << 20) + 1, *(chance.randrange(4 << 20, len(whole)) for _ in range(4))]
    run = await play_project(workspace, *(bash(f"head -c {size} numbers") for size in sizes))
    for size, text in zip(sizes, run.texts, strict=True):
        kept = Path(re.search(r" in (\S+\.txt)]", text)[1]).read_text()
        if gap := re.search(r"\n\[([\d,]+) bytes were not kept.*]\n", kept):
            kept = kept[: gap.start()] + whole[gap.start() :][: int(gap[1].replace(",", ""))] + kept[gap.end() :]
        assert (len(kept), kept == whole[:size]) == (size, True)


@pytest.mark.exhaustive
async def test_a_flood_keeps_its_end_and_says_what_was_not_saved(workspace):
    def measure(seen):
        path = re.search(r"all that was kept, are in (\S+)]", seen.results[0].text)[1]
        return bash(f"stat -c %s {path}; grep -c 'bytes were not kept' {path}")

    run = await play(workspace, bash("echo first; yes | head -c 1000000000; echo last; exit 3"), measure)
    assert run.texts[0].startswith("first\ny\n")
    assert run.texts[0].endswith("y\nlast\n[Exit code 3]")
    size, notes = map(int, run.texts[1].split())
    assert (size < 7 << 20, notes) == (True, 1)


async def test_calls_that_may_write_run_in_order(workspace):
    put(workspace, {"a.txt": "a\n"})
    calls = [bash("sleep 0.3; git add a.txt"), bash("git commit -qm One"), bash("git log --format=%s")]
    run = await play(workspace, calls, settings={"policy": {"allow": ["bash(git add *)", "bash(git commit *)"]}})
    assert run.texts == ["[No output]", "[No output]", "One\n"]
    assert git(workspace, "show", "--name-only", "--format=") == "a.txt\n"


async def test_calls_that_only_read_run_together_and_answer_in_order(workspace):
    os.mkfifo(workspace / "gate")
    model = ScriptedModel([bash("cat gate"), bash("sleep 0.01 && true $((2 * 7)) 2>/dev/null; echo quick")], "Done.")
    async with Agent(model, workspace=workspace) as agent:
        async for event in agent.stream("Go."):
            if event.type == "tool_result" and event.text == "quick\n":  # while the first is still waiting
                await asyncio.to_thread((workspace / "gate").write_text, "slow\n")
    assert [result.text for result in model.requests[1].results] == ["slow\n", "quick\n"]


async def test_a_deleted_working_folder_is_explained(workspace):
    (workspace / "sub").mkdir()
    model = ScriptedModel(bash("cd ..; rmdir sub"), bash("pwd"), "Done.")
    async with Agent.from_project(workspace / "sub", model=model) as agent:
        await agent.run("Go.")
    note = f"[The working folder {workspace}/sub no longer exists, so this ran in {workspace}.]"
    assert model.requests[-1].results[1].text == f"{workspace}\n{note}"


async def test_bad_bytes_are_replaced_and_split_sequences_come_out_whole(workspace):
    pieces = [r"a\xffb \xc3", r"\xa9 \x1b[3", r"1mred\x1b", r"[0m \x1b]0;name\x07end\r\n"]
    run = await play(workspace, bash("; sleep 0.15; ".join(f"printf '{piece}'" for piece in pieces) + "; sleep 0.3"))
    assert run.texts == ["a\ufffdb é red end\n"]
    assert [delta.text for delta in run.of("output_delta")] in ([], run.texts)


async def test_a_running_command_shows_its_lines_as_they_come(workspace):
    os.mkfifo(workspace / "gate")
    async with Agent(ScriptedModel(bash("echo early; cat gate"), "Done."), workspace=workspace) as agent:
        async for event in agent.stream("Go."):
            if event.type == "output_delta" and event.text == "early\n":
                await asyncio.to_thread((workspace / "gate").write_text, "late\n")
    assert event.status == "unverified"


@every_tier
async def test_commands_get_the_users_path_but_no_key_or_interpreter_setting(workspace, monkeypatch, tier):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "short")
    monkeypatch.setenv("PYTHONHOME", "/nowhere")
    monkeypatch.setenv("PATH", f"/opt/mine:{os.environ['PATH']}")
    run = await play(
        workspace, bash("echo ${ANTHROPIC_API_KEY-no} ${PYTHONHOME-no} $PATH"), settings={"sandbox": {"tier": tier}}
    )
    assert run.texts == [f"no no {os.environ['PATH']}\n"]


async def test_commands_inherit_no_descriptor_or_ignored_signal(workspace):
    run = await play(workspace, bash("ls /proc/$$/fd | xargs; grep -E '^Sig(Ign|Blk)' /proc/self/status; true"))
    descriptors, *masks = run.texts[0].splitlines()
    assert descriptors in ("0 1 2", "0 1 2 3", "0 1 2 3 4")  # 3 and 4 are the pipe to xargs
    assert [int(line.split()[1], 16) & (1 << 31) - 1 for line in masks] == [0, 0]
