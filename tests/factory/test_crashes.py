"""SIGKILL at each step, and then a restart."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.factory import Present, Team, run, shop
from support.project import git

from rienda.apps.factory.factory import open_factory

DYING = """
import asyncio, os, pathlib, signal, sys
from rienda.forge.hosting.local import LocalForge
from support.factory import Present, Team, run

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

when, name = sys.argv[1].split()
if when != "in":
    real = getattr(LocalForge, name)
    async def action(*arguments, **keywords):
        if when == "after":
            await real(*arguments, **keywords)
        die()
    setattr(LocalForge, name, action)
team = Team(**{name: [die]} if when == "in" and name != "check" else {})
if name == "check":
    import rienda.harness.tryout
    rienda.harness.tryout.Tryout.run = die
asyncio.run(run(pathlib.Path.cwd(), team, terminal=Present(*[True] * 3)))
"""
ACTIONS = "open_pull", "push", "comment", "review", "label", "merge"
PHASES = ["frame", "design", "build", "test", "security", "deliver", "review"]
MOMENTS = [
    *(f"{when} {action}" for when in ("after", "before") for action in ACTIONS),
    *(f"in {phase}" for phase in ("check", *PHASES)),
]


@pytest.mark.sampled(20)
@pytest.mark.parametrize("moment", MOMENTS)
async def test_a_restart_gives_one_pull_request_and_repeats_nothing(workspace, moment):
    shop(workspace, 'sensitive = ["sign.txt"]')
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    killed = subprocess.run([sys.executable, "-c", DYING, moment], cwd=workspace, env=env, timeout=100)
    assert killed.returncode == -signal.SIGKILL

    team = Team()
    status = await run(workspace, team, terminal=Present(*[True] * 3))
    assert (status.state, status.pull) == ("merged", 1)
    when, name = moment.split()
    if when == "in":
        assert team.agents == PHASES[PHASES.index("test" if name == "check" else name) :]
    elif name != "comment":
        assert set(team.agents) <= {"review"}
    async with open_factory(workspace) as factory:
        log = Path(factory.folder, "forge.jsonl").read_text()
    counts = {kind: log.count(f'{{"type":"{kind}"') for kind in ("described", "reviewed", "labelled", "commented")}
    assert counts == {"described": 1, "reviewed": 1, "labelled": 1, "commented": 5}  # 3 that wait, 2 that approve
    assert git(workspace, "branch", "--format=%(refname:short)").split() == ["factory/open", "main"]
    assert (git(workspace, "rev-list", "--count", "main"), git(workspace, "status", "--short")) == ("2\n", "")
