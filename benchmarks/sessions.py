"""Times the whole process of `rienda sessions`, for an empty project and a full one, beside a bare Python.

Usage: sessions.py [SESSIONS]
"""

import sys

from shared import RIENDA, medians, scratch, timed

from rienda.core.messages import Prefix, ToolResult, UserMessage
from rienda.harness.project import Project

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


def measure(command, folder, lines):
    """Median milliseconds, of wall time and of CPU."""
    runs = [timed(command, cwd=folder) for _ in range(RUNS)]
    assert all(done.stdout.count("\n") == lines for *_, done in runs)
    return medians((wall * 1000, cpu * 1000) for wall, cpu, _ in runs)


def main():
    sessions = int(sys.argv[1]) if sys.argv[1:] else 1_000
    with scratch() as folder:
        rows = {"bare Python": measure([sys.executable, "-c", ""], folder, 0)}
        rows["no sessions"] = measure([RIENDA, "sessions"], folder, 0)
        fill(Project.find(str(folder)).store, str(folder), sessions)
        rows[f"{sessions:,} sessions"] = measure([RIENDA, "sessions"], folder, sessions)
    for name, (wall, cpu) in rows.items():
        print(f"{name:<16}{wall:7.1f} ms {cpu:7.1f} ms of CPU {cpu / rows['bare Python'][1]:5.1f}x")


if __name__ == "__main__":
    main()
