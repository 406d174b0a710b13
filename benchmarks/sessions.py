"""Times the whole process of `rienda sessions`, for an empty project and a full one, beside a bare Python.

Usage: sessions.py [SESSIONS]
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rienda.core.messages import Prefix, ToolResult, UserMessage
from rienda.harness.project import Project

RIENDA = str(Path(sys.executable).with_name("rienda"))
RUNS = 11


def fill(store, workspace, sessions):
    """Each has a prefix of 8 KB, and 200 KB of results."""
    for number in range(sessions):
        journal = store.new_session(workspace)
        journal.append(Prefix(system="x" * 8_000, tools=()))
        journal.append(UserMessage(text=f"Fix bug {number} in the cart."))
        for _ in range(10):
            journal.append(ToolResult(call_id="call", name="read", text="x" * 20_000))
        journal.close()
        if number % 10 == 0:
            store.rename(journal.id, f"Bug {number}")


def clocks():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter(), used.ru_utime + used.ru_stime


def measure(command, folder, lines):
    """Median milliseconds, of wall time and of CPU."""
    runs = []
    for _ in range(RUNS):
        before = clocks()
        output = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
        runs.append([(end - start) * 1000 for start, end in zip(before, clocks(), strict=True)])
        assert output.count(b"\n") == lines
    return [statistics.median(column) for column in zip(*runs, strict=True)]


def main():
    sessions = int(sys.argv[1]) if sys.argv[1:] else 1_000
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        os.environ["RIENDA_HOME"] = home
        rows = {"bare Python": measure([sys.executable, "-c", ""], folder, 0)}
        rows["no sessions"] = measure([RIENDA, "sessions"], folder, 0)
        fill(Project.find(folder).store, folder, sessions)
        rows[f"{sessions:,} sessions"] = measure([RIENDA, "sessions"], folder, sessions)
    for name, (wall, cpu) in rows.items():
        print(f"{name:<16}{wall:7.1f} ms {cpu:7.1f} ms of CPU {cpu / rows['bare Python'][1]:5.1f}x")


if __name__ == "__main__":
    main()
