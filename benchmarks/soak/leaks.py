"""Samples the processes that are never killed, and looks for what the others have left behind."""

import asyncio
import contextlib
import json
import os
import time
from collections import defaultdict
from statistics import median

import psutil

_ORPHAN_SECONDS = 20
_TEMPORARY = ("tmp/*/*", "**/.rienda-*", "**/rienda-*", "**/*.jsonl.files")
# What a figure may gain from the second quarter of the run to the last. A count is taken at rest in each.
_SLACK = {"processes": 2, "descriptors": 4, "temporary": 2, "memory": 6 << 20}
_BYTES_FOR_A_BYTE_HELD = 8


class Meter:
    def __init__(self, world):
        self._world, self._samples, self._orphans = world, defaultdict(list), {}

    async def sample(self, actors):
        while await self._world.pause(1) or self._world.is_on:
            for actor in actors:
                if actor.is_steady and actor.is_alive:
                    with contextlib.suppress(psutil.Error):
                        self._samples[actor.name].append(_figures(actor))
            now = time.monotonic()
            self._orphans = {orphan: self._orphans.get(orphan, now) for orphan in _orphans()}
            for orphan, since in self._orphans.items():
                if now - since > _ORPHAN_SECONDS:
                    self._world.fault("processes", f"{orphan} has outlived its parent")
                    self._orphans[orphan] = float("inf")

    async def audit(self):
        world = self._world
        print(f"{'second quarter → last':<22}", *(f"{name:>16}" for name in [*_SLACK, "record held"]))
        (world.logs / "samples.json").write_text(json.dumps(self._samples))
        for name, samples in self._samples.items():
            quarter = len(samples) // 4
            early, late = _summary(samples[quarter : 2 * quarter]), _summary(samples[-quarter:])
            slack = _SLACK | {"memory": _SLACK["memory"] + _BYTES_FOR_A_BYTE_HELD * (late["held"] - early["held"])}
            changes = {figure: f"{_shown(figure, early)} → {_shown(figure, late)}" for figure in early}
            print(f"{name:<22}", *(f"{change:>16}" for change in changes.values()))
            for figure in (figure for figure in slack if late[figure] - early[figure] > slack[figure]):
                world.fault(figure, f"{name}: {changes[figure]}")
        await asyncio.sleep(3)
        for process in psutil.process_iter(["cmdline"]):
            if process.pid not in (1, os.getpid()):
                world.fault("processes", f"{process.info['cmdline']} is left at the end")
        for path in sorted({path for pattern in _TEMPORARY for path in world.disk.glob(pattern)}):
            world.fault("temporary", f"{path.relative_to(world.disk)} is left at the end")


def _figures(actor):
    process = psutil.Process(actor.process.pid)
    memory = process.memory_info()
    return {
        "processes": len(process.children(recursive=True)),
        "descriptors": process.num_fds(),
        "temporary": len(os.listdir(actor.temporary)),
        "memory": memory.rss - memory.shared,
        "held": actor.has_to_hold(),
    }


def _at_rest(counts):
    """Not the very lowest, which may be a moment between two sessions."""
    return sorted(counts)[len(counts) // 5]


def _summary(samples):
    return {
        name: (median if name in ("memory", "held") else _at_rest)([s[name] for s in samples]) for name in samples[0]
    }


def _shown(figure, summary):
    return f"{summary[figure] / 1e6:.1f} MB" if figure in ("memory", "held") else str(summary[figure])


def _orphans():
    return [process for process in psutil.Process(1).children() if process.pid != os.getpid()]
