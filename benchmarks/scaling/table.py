"""Runs each part at each of its sizes, and prints what every row cost and how that grew."""

import contextlib
import sys
import tempfile
import time
import traceback
from itertools import zip_longest
from pathlib import Path

from scaling.stage import Stage

LEAST_CPU, NOISE = 0.1, 0.2  # seconds, and the share by which two runs of one size differ
TOLERANCE = 1.5
LEGEND = f"""\
Each cell is of one run: seconds on the clock / seconds of CPU in all processes / peak MB of the largest process.
Growth is what the largest size adds to the smallest, over what the middle one adds. That counts as at least
{LEAST_CPU} s and {NOISE:.0%} of the smallest size's CPU, or as all its memory, which can hide as much in another
process. FASTER marks a row that grows over {TOLERANCE} times as much as its job."""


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
    """Prints a Markdown table. Returns the names of the rows that grow too fast."""
    job, faster = growth(part.SIZES, 1) if part.SIZES[1:] else None, []
    heading = [title.replace("_", " ").capitalize(), *(f"{size:,} {part.UNIT}" for size in part.SIZES)]
    table = [heading + ([f"Growth of CPU / memory; the job's is {job:.1f}"] if job else [])]
    for name, costs in rows.items():
        cells = [name, *(f"{cost.wall:.2f} / {cost.cpu:.2f} / {cost.memory:.0f}" for cost in costs)]
        if job and len(costs) == len(part.SIZES):
            _, cpu, memory = zip(*costs, strict=True)
            grown = growth(cpu, max(LEAST_CPU, NOISE * cpu[0])), growth(memory, memory[0])
            faster += [name] * (max(grown) > job * TOLERANCE)
            cells.append("FASTER " * (name in faster) + " / ".join(f"{each:.1f}" for each in grown))
        table.append(cells)
    print("", *markdown(table), sep="\n", flush=True)
    return faster


def markdown(table):
    """Its lines, padded so that they can be read as they are. The first column is of names, the others of figures."""
    first, *widths = (max(map(len, column)) for column in zip_longest(*table, fillvalue=""))
    heading, *rows = ([name.ljust(first), *map(str.rjust, cells, widths)] for name, *cells in table)
    rule = ["-" * first, *(":".rjust(width, "-") for width in widths)]
    return [f"| {' | '.join(cells)} |" for cells in (heading, rule, *rows)]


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
        print(f"({time.perf_counter() - start:.0f} s)", file=sys.stderr)
    return faults
