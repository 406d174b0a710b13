"""Runs each part at each of its sizes, and prints what every row cost and how that grew."""

import contextlib
import tempfile
import time
import traceback
from pathlib import Path

from scaling.stage import Stage

LEAST_CPU = 0.1  # seconds; less cannot be told from noise
TOLERANCE = 1.5
LEGEND = f"""\
Each size: seconds on the clock, seconds of CPU in all processes, and the peak MB of the largest process; one run each.
Growth: what the largest size adds to the smallest, over what the middle one adds. That counts as at least
{LEAST_CPU} s, or as the smallest size's memory, which can hide as much in another process.
FASTER marks a row that grows over {TOLERANCE} times as much as its job."""


def growth(values, least):
    small, middle, large = values
    return max(large - small, 0) / max(middle - small, least)


def measure(part, folder, rows):
    for size in part.SIZES:
        (own := folder / str(size)).mkdir(parents=True)
        with contextlib.closing(Stage(own)) as stage:
            for name, cost in part.rows(stage, size):
                rows.setdefault(name, []).append(cost)


def show_part(title, part, rows):
    """Returns the names of the rows that grow too fast."""
    job, faster = growth(part.SIZES, 1) if part.SIZES[1:] else None, []
    sizes = "".join(f"{f'{size:,} {part.UNIT}':>22}" for size in part.SIZES)
    print(f"\n{title.upper():<34}{sizes}" + (f"    CPU memory  (the job: {job:.1f})" if job else ""))
    for name, costs in rows.items():
        line = f"{name:<34}" + "".join(f"{cost.wall:9.2f}{cost.cpu:7.2f}{cost.memory:6.0f}" for cost in costs)
        if job and len(costs) == len(part.SIZES):
            _, cpu, memory = zip(*costs, strict=True)
            grown = growth(cpu, LEAST_CPU), growth(memory, memory[0])
            faster += [name] * (max(grown) > job * TOLERANCE)
            line += "".join(f"{each:7.1f}" for each in grown) + "  FASTER" * (name in faster)
        print(line)
    return faster


def show(parts, keep=None):
    """Returns what is wrong."""
    faults = []
    if parts:
        print(LEGEND, flush=True)
    for title, part in parts.items():
        start, rows = time.perf_counter(), {}
        try:
            with tempfile.TemporaryDirectory() as folder:
                measure(part, (keep / title if keep else Path(folder)).resolve(), rows)
        except Exception:
            traceback.print_exc()
            faults.append(f"{title} failed")
        faults += [f"{title}: {name} grows faster than its job" for name in show_part(title, part, rows)]
        print(f"({time.perf_counter() - start:.0f} s)", flush=True)
    return faults
