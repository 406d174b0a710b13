"""Times a run of the command line in a small repository and in large ones, against a provider on loopback.

Usage: workspace_size.py [FILES ...]
"""

import os
import statistics
import sys
import time
from itertools import pairwise

from shared import scratch
from support.project import git, put, rienda
from support.provider import Call, Provider

TURNS = 20


def make_repository(folder, files):
    put(folder, {f"src/{n // 200}/{n // 10}/module_{n}.py": f"value = {n}\n" * 100 for n in range(files)})
    git(folder, "init", "--quiet")
    git(folder, "add", ".")


def one_run(folder, provider):
    """Milliseconds for each stage of a run that edits a file, runs commands, and is checked."""
    times = []
    steps = [Call("write", {"path": "new.txt", "content": os.urandom(8).hex()})]
    steps += [*(Call("bash", {"command": f"echo {n}"}) for n in range(TURNS)), "Done."]
    provider.play(*(lambda _, step=step: times.append(time.perf_counter()) or step for step in steps))
    began = time.perf_counter()
    run = rienda(folder, "-p", "Go.", "--model", "openai/scripted", "--check", "true", "--mode", "json")
    ended = time.perf_counter()
    assert (run.end["status"], run.end["changed"]) == ("verified", ["new.txt"]), run
    stages = {
        "to the first request": times[0] - began,
        "first write": times[1] - times[0],
        "a command": statistics.median(b - a for a, b in pairwise(times[1:])),
        "check, evidence and exit": ended - times[-1],
    }
    return {name: seconds * 1000 for name, seconds in stages.items()}


def main():
    provider, smallest = Provider(), None
    with scratch(provider.url) as root:
        for files in map(int, sys.argv[1:] or (100, 20_000)):
            make_repository(folder := root / str(files), files)
            first, *later = (one_run(folder, provider) for _ in range(6))
            medians = {name: statistics.median(run[name] for run in later) for name in first}
            medians["first write, in the project's first run"] = first["first write"]
            smallest = smallest or medians
            for name, value in medians.items():
                print(f"{files:>7,} files  {name:<42}{value:8.1f} ms  {value / smallest[name]:5.1f}x")
    provider.close()


if __name__ == "__main__":
    main()
