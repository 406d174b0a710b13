"""Runs agents that share a folder, remote drivers, watchers and factories together, under faults, and audits them.

It needs Linux with user namespaces, and the `dev`, `slack` and `web` extras. It moves into namespaces of its own, so
the disk that it fills is a small tmpfs, its network is loopback alone, and every process that it sees is its own.
"""

import argparse
import asyncio
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import audit
from factories import Factory
from folder import Sharer
from leaks import Meter
from provider import Provider
from remote import Served
from world import CHECKS, World

from rienda.cli.options import duration

_NAMESPACES = "unshare --map-root-user --mount --net --pid --fork --mount-proc --kill-child".split()
_REAPER = ["sh", "-c", '"$@"; exit $?', "sh"]


def main():
    parser = argparse.ArgumentParser(prog="benchmarks/soak", description=__doc__)
    parser.add_argument("seconds", type=duration, metavar="90|20m", help="how long the faults go on")
    parser.add_argument("--seed", type=int, default=1, help="fixes each actor's choices, but not how they interleave")
    parser.add_argument("--plant", action="store_true", help="plant a fault for each check; all of them must fail")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside:
        return asyncio.run(soak(World(args.inside, args.seconds, args.seed, args.plant)))
    folder, begun = tempfile.mkdtemp(prefix="soak-"), time.monotonic()
    code = subprocess.call([*_NAMESPACES, *_REAPER, sys.executable, *sys.argv, "--inside", folder])
    usage, seconds = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() - begun
    print(f"{seconds:.0f} s, at {(usage.ru_utime + usage.ru_stime) / seconds:.2f} cores. The logs are in {folder}")
    return code


async def soak(world):
    world.enter()
    provider, meter = Provider(world), Meter(world)
    async with provider.serving():
        actors = [
            Sharer(world, "agent-steady"),
            Sharer(world, "agent-killed-1"),
            Sharer(world, "agent-killed-2"),
            Served(world, "serve-steady"),
            Served(world, "serve-killed"),
            Factory(world, "factory-steady"),
            Factory(world, "factory-killed"),
        ]
        await asyncio.gather(world.fill_the_disk_now_and_then(), meter.sample(actors), *map(act, actors))
    audit.marks(world)
    await meter.audit()
    if any(world.faults.values()) and not world.planting:
        subprocess.run(["tar", "czf", world.logs / "disk.tar.gz", "-C", world.disk, "."], stderr=subprocess.DEVNULL)
    return report(world)


async def act(actor):
    try:
        await actor.act()
    except Exception as error:
        actor.world.fault("progress", f"{actor.name} cannot go on: {error!r}")
        sys.excepthook(type(error), error, error.__traceback__)
        await actor.kill()


def report(world):
    print(*(f"{count:>9,}  {what}" for what, count in sorted(world.counts.items())), "", sep="\n")
    for check, promise in CHECKS.items():
        faults = world.faults[check]
        print(f"{'FAILED' if faults else 'held':<7}{check}: {promise}")
        for fault in faults[:5] + [f"and {len(faults) - 5} more"] * (len(faults) > 5):
            print(f"{'':9}{fault[:400]}")
    failed = [bool(world.faults[check]) for check in CHECKS]
    return os.EX_OK if (all(failed) if world.planting else not any(failed)) else 1


sys.exit(main())
