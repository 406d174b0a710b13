"""Times the whole process of `rienda stats`: while it builds its index, once indexed, and after one session has grown.

Usage: stats.py [SESSIONS] [--html FILE]
"""

import argparse
import contextlib
import json
import random
import subprocess
import sys
import time
from unittest import mock

from shared import RIENDA, medians, scratch, timed

from rienda.core.entries import Result, RunStart
from rienda.core.messages import AssistantMessage, Prefix, Text, ToolResult
from rienda.core.usage import Usage
from rienda.harness.folders import Folders
from rienda.state.journal import Journal
from rienda.state.store import Store

RUNS, TURNS, DAYS = 7, 40, 180
MODELS = {"anthropic/large": 3e-6, "openai/small": 4e-7, "ollama/local": 0.0, "custom/unpriced": None}
ENDING = {"reason": "", "text": "", "session": "", "turns": TURNS, "usage": Usage(), "sandbox": None}
ENDING |= {name: [] for name in ("changed", "files", "denied", "checks", "warnings")}


def fill(sessions):
    """Each has 40 requests and 40 results of 2 KB, in one of eight projects. Every tenth forks the one before."""
    chance, now, path, store = random.Random(0), time.time(), None, None
    for number in range(sessions):
        if number % 10 == 9:
            journal = store.fork(path)
        else:
            store = Store(Folders.of_user().project_data(project := f"/projects/shop-{chance.randrange(8)}"))
            journal = store.new_session(project)
        moment, path = now - chance.uniform(3600, DAYS * 86_400), journal.path
        with contextlib.closing(journal):
            for step, entry in enumerate(entries(chance)):
                with mock.patch("time.time", lambda at=moment + step * 20: at):
                    journal.append(entry)
    return path


def entries(chance):
    (model,) = chance.choices(list(MODELS), (10, 6, 3, 0.3))
    yield Prefix(system="x" * 2_000, tools=())
    yield RunStart(model=model)
    for turn in range(TURNS):
        fresh, price = chance.randrange(200, 6_000), MODELS[model]
        usage = Usage(fresh, turn * 700, 0, 200, price and price * (fresh + turn * 70 + 1_000))
        yield AssistantMessage(parts=(Text("x" * 300),), model=model, stop="done", usage=usage)
        yield ToolResult(call_id="call", name="read", text="x" * 2_000, error=chance.random() < 0.06)
    yield Result(status=chance.choice(("verified", "verified", "unverified", "failed")), **ENDING)


def measure(command, requests=None, runs=RUNS, prepare=lambda: None):
    """Median milliseconds, of wall time and of CPU."""
    times = []
    for _ in range(runs):
        prepare()
        wall, cpu, done = timed(command)
        times.append((wall * 1000, cpu * 1000))
        assert requests is None or json.loads(done.stdout)["total"]["requests"] == requests
    return medians(times)


def grow(path):
    with contextlib.closing(Journal.open(path)) as journal:
        journal.append(ToolResult(call_id="call", name="read", text="x"))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("sessions", nargs="?", type=int, default=1_000)
    parser.add_argument("--html", help="also save the page for these sessions")
    args = parser.parse_args()
    with scratch():
        last, command, requests = fill(args.sessions), [RIENDA, "stats", "--json"], args.sessions * TURNS
        rows = {
            "python -c pass": measure([sys.executable, "-c", "pass"]),
            "building the index": measure(command, requests, runs=1),
            "indexed": measure(command, requests),
            "one session has grown": measure(command, requests, prepare=lambda: grow(last)),
        }
        if args.html:
            subprocess.run([RIENDA, "stats", "--html", args.html], check=True)
    print(f"{args.sessions:,} sessions, {requests:,} requests")
    for name, (wall, cpu) in rows.items():
        print(f"{name:<24}{wall:8.0f} ms{cpu:8.0f} ms of CPU{cpu / rows['python -c pass'][1]:8.1f} x")


if __name__ == "__main__":
    main()
