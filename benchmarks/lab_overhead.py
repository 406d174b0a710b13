"""What the lab adds to a trial: the shop example with an agent and a check that do next to nothing.

python benchmarks/lab_overhead.py [TRIALS]
"""

import asyncio
import statistics
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

from shared import ROOT, cpu_seconds, scratch

from rienda.lab.loading import build_experiment
from rienda.lab.study import Study

EXAMPLES = ROOT / "examples/lab"
AGENT, CHECK = "echo '# done' >> shop/shipping.py", "grep -q done shop/shipping.py"


def by_hand(folder: Path) -> float:
    """The same two commands with no lab: no copy, no sandbox, no judge and no record."""
    (folder / "shop").mkdir(exist_ok=True)
    started = time.perf_counter()
    for command in (AGENT, CHECK):
        subprocess.run(["sh", "-c", command], cwd=folder, check=True)
    return time.perf_counter() - started


async def main(trials: int, folder: Path) -> None:
    task = {"name": "shop", "repo": "shop", "prompt": "Go.", "check": CHECK}
    table = {"repeats": trials + 1, "tasks": [task], "variants": {"idle": {"command": ["sh", "-c", AGENT]}}}
    study, ends = await Study.prepare(build_experiment(table, str(EXAMPLES))), []

    def note_the_time(*_: object) -> None:
        ends.append((time.perf_counter(), cpu_seconds()))

    results = await study.run(folder / "results", progress=note_the_time)
    assert all(trial.passed for trial in results.trials), results.trials
    del ends[0]  # the first trial also imports
    bare = statistics.median(by_hand(folder) for _ in range(trials))
    added = [(end[0] - start[0] - bare) * 1000 for start, end in pairwise(ends)]
    print(f"by hand: {bare * 1000:.0f} ms")
    print(f"the lab adds: {statistics.median(added):.0f} ms (best {min(added):.0f})")
    print(f"CPU of a whole trial, all processes: {(ends[-1][1] - ends[0][1]) / trials * 1000:.0f} ms")


if __name__ == "__main__":
    with scratch() as folder:
        asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 30, folder))
