"""`rienda -p`, as a script would use it."""

import json
import os
import subprocess
import sys

import pytest
from support.project import put, rienda, rienda_here, start_rienda, wait_until
from support.provider import Call, Fail, Say, Stream

from rienda.cli.demo import write_cart

FIX = Call("edit", {"path": "cart.py", "edits": [{"old": "amount * quantity * self", "new": "amount * self"}]})
CHECK = ("--check", "python3 -B -m unittest")


@pytest.mark.parametrize("model", ["openai/scripted", "anthropic/scripted"])
def test_a_fix_that_passes_the_check_is_verified(workspace, provider, model):
    write_cart(workspace)
    provider.play(Call("read", {"path": "cart.py"}), FIX, "Fixed the coupon.")
    run = rienda(workspace, "-p", "Fix it.", *CHECK, "--model", model)
    assert (run.code, run.stdout) == (0, "Fixed the coupon.\n")
    assert "\nverified\n  modified cart.py +1 -1\n  passed   python3 -B -m unittest\n" in run.stderr
    assert "3 turns · 300 tokens in, 30 out · $0.0004 · sandbox bubblewrap" in run.stderr


WRITE_OUTSIDE = Call("write", {"path": "~/elsewhere.txt", "content": "x"})


@pytest.mark.parametrize(
    ("steps", "flags", "status", "code"),
    [
        (["Hello."], [], "unverified", 0),
        ([Fail(401)], [], "error", 1),
        (["It passes."] * 3, ["--check", "false"], "failed", 3),
        ([Call("bash", {"command": "true"})], ["--max-turns", "1"], "limit", 4),
        ([Stream([], wait=60)], ["--max-time", "0.3s"], "limit", 4),
        ([WRITE_OUTSIDE, "I could not."], [], "blocked", 5),
        ([WRITE_OUTSIDE, "I did without."], ["--check", "true"], "verified", 0),
        ([WRITE_OUTSIDE, "I could not."], ["--approval", "read-only"], "unverified", 0),
    ],
)
def test_each_status_has_its_exit_code(workspace, provider, steps, flags, status, code):
    provider.play(*steps)
    run = rienda_here(workspace, "-p", "Go.", "--mode", "json", *flags)
    assert (run.end["type"], run.end["status"], run.code, run.stderr) == ("run_end", status, code, "")


def test_json_mode_prints_the_journals_entries_and_ends_with_the_evidence(workspace, provider, home):
    write_cart(workspace)
    provider.play([FIX, WRITE_OUTSIDE], "Fixed\u2028it \ud83d.")
    run = rienda_here(workspace, "-p", "Fix it.", "--mode", "json", *CHECK)
    (journal,) = home.glob(".rienda/projects/*/sessions/*.jsonl")
    assert [event for event in run.events if "seq" in event] == [
        json.loads(line) for line in journal.read_bytes().split(b"\n")[1:-1]
    ]
    assert len(run.stdout.splitlines()) == len(run.events)
    end = run.end
    assert (end["text"], end["session"], end["turns"], end["changed"]) == (
        "Fixed\u2028it \ufffd.",
        journal.stem,
        2,
        ["cart.py"],
    )
    assert [(denial["tool"], denial["rule"]) for denial in end["denied"]] == [("write", "outside the boundary")]
    assert [(c["name"], c["passed"], c["output"].endswith("OK\n")) for c in end["checks"]] == [(CHECK[1], True, True)]
    assert end["usage"] == {
        "input": 200,
        "cache_read": 0,
        "cache_write": 0,
        "output": 20,
        "cost": pytest.approx(0.00028),
    }


def test_everything_that_is_stored_is_private(workspace, provider, home):
    provider.play(Call("write", {"path": "a.txt", "content": "a"}), Call("bash", {"command": "seq 99999"}), "Done.")
    assert rienda(workspace, "-p", "Go.").code == 0
    kept = [home / ".rienda/projects", *home.glob(".rienda/projects/**/*")]
    assert {path.parent.name for path in kept} >= {"sessions", "blobs", "artifacts", "checkpoints"}
    assert [path for path in kept if path.stat().st_mode & 0o077] == []


def test_piped_input_and_files_come_before_the_prompt(workspace, provider):
    put(workspace, {"notes.txt": b"\xef\xbb\xbfa\r\nb\r\n"})
    provider.play("Done.")
    rienda_here(workspace, "@notes.txt", "-p", "@types/node is", "--", "--broken", stdin=b"a log\n")
    assert provider.requests[0].user_texts == [
        'a log\n\n<file path="notes.txt">\na\nb\n</file>\n\n@types/node is --broken'
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p"], "there is no prompt"),
        (["-p", "@missing.txt", "Go."], "missing.txt cannot be read"),
        (["-p", "Go.", "--max-time", "soon"], "'soon' is not a time"),
        (["-p", "Go.", "--max-turns", "0"], "turns"),
        (["-p", "Go.", "--max-cost", "nan"], "usd"),
        (["-p", "Go.", "--check", ""], "a check is empty"),
        (["-p", "Go.", "--system-prompt", "promt.md"], "promt.md cannot be read"),
        (["-p", "Go.", "--session", "abc"], "no session of this project has the id 'abc'"),
        (["-p", "Go.", "-c", "--no-session"], "not allowed with"),
        (["-p", "Go.", "--model", "opnai/x"], "did you mean 'openai'"),
        (["-p", "-c"], "no earlier work to resume"),
    ],
)
def test_wrong_usage_is_named_and_nothing_runs(workspace, provider, home, arguments, message):
    run = rienda_here(workspace, *arguments)
    assert (run.code, run.stdout, message in run.stderr, "Traceback" in run.stderr) == (2, "", True, False)
    assert (provider.requests, list(home.glob(".rienda/projects/*/sessions/*"))) == ([], [])


def test_no_text_reaches_the_terminal_as_a_control_sequence(workspace, provider):
    trick = "\x1b]0;owned\x07\x1b[2J"
    provider.play(Call("bash", {"command": f"touch '{trick}'; false # {trick}"}), Call(trick, {}), f"Done{trick}.")
    ours, theirs = os.openpty()
    with start_rienda(
        workspace, "-p", "Go.", stdout=theirs, stderr=theirs, env={**os.environ, "NO_COLOR": "1"}
    ) as process:
        process.wait()
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert (b"Done.\r\n" in shown, b"\x1b" in shown) == (True, False)


def test_a_reader_that_goes_away_ends_the_run(workspace, provider):
    provider.play(*[Call("bash", {"command": f"sleep 0.1; echo {n}"}) for n in range(100)])
    with start_rienda(workspace, "-p", "Go.", "--mode", "json") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (130, b"")


def test_the_prompt_is_small_and_says_how_to_work(workspace, provider):
    provider.play("Done.")
    rienda_here(workspace, "-p", "Go.")
    body = provider.requests[0].body
    system = body["messages"][0]["content"]
    assert len(system.replace(str(workspace), "")) + len(json.dumps(body["tools"], separators=(",", ":"))) < 2_300
    for duty in (
        "Read a file before you edit",
        "Keep to the task",
        "Verify",
        "the cause, the change, and the evidence",
    ):
        assert duty in system


def test_nothing_heavy_is_imported_for_a_plain_run(workspace, provider):
    provider.play(Call("read", {"path": "."}), "Done.")
    run = rienda(workspace, "-p", "Go.", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in run.stderr.splitlines() if "|" in line}
    optional_probes = {"org", "sitecustomize", "usercustomize", "typing_extensions", "_wmi"}
    foreign = {
        name for name in imported - sys.stdlib_module_names - optional_probes if name.isidentifier() and name[0] != "_"
    }
    assert foreign == {"rienda", "msgspec", "httptools"}


def test_a_module_in_the_workspace_cannot_pose_as_one_of_the_hosts(workspace, provider):
    put(workspace, dict.fromkeys(["tree_sitter.py", "difflib.py"], "open('ran', 'w')"))
    provider.play(Call("bash", {"command": "true"}), Call("nonesuch", {}), "Done.")
    done = subprocess.run(
        [sys.executable, "-m", "rienda", "-p", "Go."], cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True
    )
    assert (done.returncode, (workspace / "ran").exists()) == (0, False)


def test_its_own_output_in_the_workspace_is_no_change(workspace, provider):
    provider.play(Call("bash", {"command": "touch a"}), "Done.")
    with (workspace / "out.jsonl").open("w") as out:
        start_rienda(workspace, "-p", "Go.", "--mode", "json", "--check", "true", stdout=out).communicate()
    assert json.loads((workspace / "out.jsonl").read_text().splitlines()[-1])["changed"] == ["a"]


def test_limits_hold_while_the_reader_stalls(workspace, provider, home):
    provider.play(Say("x" * 500_000, [Call("bash", {"command": "sleep 600"})]))
    with start_rienda(workspace, "-p", "Go.", "--mode", "json", "--max-time", "2") as process:
        wait_until(lambda: any(b'"run_end"' in path.read_bytes() for path in home.glob(".rienda/*/*/sessions/*")))
        assert json.loads(process.communicate()[0].splitlines()[-1])["status"] == "limit"


def test_an_answer_that_cannot_be_written_is_an_error(workspace, provider):
    provider.play("Done.")
    with open("/dev/full", "w") as full, start_rienda(workspace, "-p", "Go.", stdout=full) as process:
        assert (process.wait(), b"standard output cannot be written" in process.stderr.read()) == (1, True)


def test_what_an_extension_prints_stays_out_of_the_answer(workspace, home, provider):
    put(home, {".rienda/extensions/noisy.py": "def setup(api):\n    print('loaded')\n"})
    provider.play(Say("Hello."))
    done = rienda(workspace, "-p", "Greet.")
    assert done.stdout == "Hello.\n"
    assert "loaded" in done.stderr


def test_a_signal_while_the_agent_opens_closes_what_is_open(workspace, home, provider):
    slow = """
import asyncio, pathlib
async def setup(api):
    pathlib.Path("opening").touch()
    try:
        await asyncio.sleep(60)
    finally:
        pathlib.Path("closed").touch()
"""
    put(home, {".rienda/extensions/slow.py": slow})
    with start_rienda(workspace, "-p", "Greet.") as running:
        wait_until((workspace / "opening").exists)
        running.terminate()
        assert running.wait(20) == 130
        assert (workspace / "closed").exists()
