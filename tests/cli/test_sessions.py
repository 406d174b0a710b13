"""Continuing, forking, and surviving a crash."""

import json
import random
import subprocess
import time

import pytest
from support.project import RIENDA, put, rienda, rienda_here, start_rienda, wait_until
from support.provider import Call, Stream

MODELS = ["openai/scripted", "anthropic/scripted"]


def ask(workspace, provider, prompt, *flags):
    """Returns the session's id, and what the person had said in it."""
    provider.play("Yes.")
    run = rienda_here(workspace, "-p", prompt, "--mode", "json", *flags)
    return run.end["session"], provider.requests[0].user_texts


def test_continue_session_and_fork(workspace, provider):
    first, _ = ask(workspace, provider, "a")
    second, said = ask(workspace, provider, "b")
    assert (second != first, said) == (True, ["b"])
    assert ask(workspace, provider, "c", "-c") == (second, ["b", "c"])
    assert ask(workspace, provider, "d", "--session", first[:6]) == (first, ["a", "d"])
    fork, said = ask(workspace, provider, "e", "--fork", second)
    assert (fork not in (first, second), said) == (True, ["b", "c", "e"])
    assert ask(workspace, provider, "f", "--no-session")[1] == ["f"]
    assert ask(workspace, provider, "g", "-c") == (fork, ["b", "c", "e", "g"])
    assert ask(workspace, provider, "h", "--session", second) == (second, ["b", "c", "h"])


def test_a_session_in_use_is_refused_but_can_be_forked(workspace, provider):
    provider.play(Stream([], wait=60))
    with start_rienda(workspace, "-p", "busy", "--mode", "json") as busy:
        wait_until(lambda: provider.requests)
        second = rienda_here(workspace, "-p", "me too", "-c")
        session = second.stderr.split()[2]
        forked = ask(workspace, provider, "a copy", "--fork", session)[1]
        busy.kill()
    assert (second.code, "open in another process" in second.stderr, forked) == (2, True, ["busy", "a copy"])


def test_damage_is_reported_on_resume(workspace, provider, home):
    ask(workspace, provider, "a")
    (journal,) = home.glob(".rienda/projects/*/sessions/*.jsonl")
    journal.write_bytes(journal.read_bytes()[:-20])
    provider.play("Yes.")
    run = rienda_here(workspace, "-p", "b", "-c")
    assert (run.code, "is damaged" in run.stderr, provider.requests[0].user_texts) == (0, True, ["a", "b"])


def test_a_change_of_instructions_is_a_reset_with_its_reason(workspace, provider):
    ask(workspace, provider, "a")
    resets = []
    for files in ({}, {"AGENTS.md": "Use tabs."}):
        put(workspace, files)
        provider.play("Yes.")
        events = rienda_here(workspace, "-p", "b", "-c", "--mode", "json").events
        resets.append([event["reason"] for event in events if event["type"] == "prefix"])
    assert resets == [[], ["the instructions changed"]]


def test_a_full_disk_is_told_at_once_and_stops_calls_that_may_write(workspace, provider):
    provider.play("x" * 9_000, Call("bash", {"command": "touch made"}), "Done.")
    limited = ["prlimit", "--fsize=8000", RIENDA, "-p", "Go.", "--mode", "json", "--check", "false"]
    done = subprocess.run(limited, cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    told = next(at for at, event in enumerate(events) if "cannot be saved" in event.get("text", ""))
    assert (events[told]["type"], events[told + 1]["type"]) == ("notice", "assistant")
    assert (done.returncode, events[-1]["status"], (workspace / "made").exists()) == (1, "error", False)


class Job:
    """A model that makes each of its calls once, and decides what is next from the request alone."""

    def __init__(self, seed):
        chance, self.turns = random.Random(seed), []
        for turn in range(6):
            names = [f"t{turn}c{at}" for at in range(chance.randint(1, 3))]
            self.turns.append([self._call(chance, name) for name in names])
        self.answered = {}  # every result that has reached the provider

    @staticmethod
    def _call(chance, name):
        return chance.choice(
            [
                Call(
                    "bash",
                    {"command": f"echo {name} >> effects.log; sleep 0.0{chance.randint(0, 3)}; echo {name}"},
                    name,
                ),
                Call("bash", {"command": f"sleep 0.01; echo {name}"}, name),
                Call("write", {"path": f"{name}.txt", "content": name}, name),
            ]
        )

    def __call__(self, request):
        results = request.results
        assert self.answered.items() <= results.items(), "a result that was sent has changed or gone"
        self.answered = results
        return next((calls for calls in self.turns if calls[0].id not in results), "Done.")


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.sampled(4)
def test_sigkill_at_any_point_resumes_with_every_result_and_reruns_nothing(workspace, provider, seed):
    chance, job, shown = random.Random(seed), Job(seed), {}
    provider.play(*[job] * 100)
    command = ["-p", "Go.", "--mode", "json", "-c", "--check", "true", "--model", chance.choice(MODELS)]
    for _ in range(3):
        with start_rienda(workspace, *command) as process:
            lines = [process.stdout.readline() for _ in range(chance.randint(0, 14))]
            time.sleep(chance.random() * (0.01 if lines else 0.3))
            process.kill()
            lines += process.stdout.readlines()
        events = [json.loads(line) for line in lines if line.endswith(b"\n")]
        shown |= {event["call_id"]: event["text"] for event in events if event["type"] == "tool_result"}
    last = rienda(workspace, *command)

    assert (last.code, last.end["status"]) == (0, "verified")
    assert shown.items() <= job.answered.items()
    log = workspace / "effects.log"
    effects = log.read_text().split() if log.exists() else []
    for call in (call for calls in job.turns for call in calls):
        result = job.answered[call.id]
        ran = effects.count(call.id) + (workspace / f"{call.id}.txt").exists()
        if "had no effect" in result:
            assert ran == 0
        elif "outcome is unknown" in result:
            assert ran <= 1
        else:
            assert (call.id in result, "already" in result) == (True, False)
            assert ran == (call.name == "write" or "effects.log" in call.text)
    assert {path.name for path in workspace.iterdir()} <= {
        ".git",
        "effects.log",
        *(f"{name}.txt" for name in job.answered),
    }
