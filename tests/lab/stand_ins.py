"""Agents and tasks for experiments that need no model."""

import asyncio
import json
import os
import sys
from pathlib import Path

from rienda.lab.experiment import Task
from rienda.lab.loading import build_experiment
from rienda.lab.outcome import Finding, Outcome
from rienda.lab.schedule import LocalPool
from rienda.lab.study import Study

PRICE = {
    "price.py": "def price():\n    return 1\n",
    "tests/test_price.py": "from price import price\n\nassert price() == 2\n",
}
CHECK = f"PYTHONPATH=. {os.path.realpath(sys.executable)} -S tests/test_price.py"
FIX = "sed -i s/1/2/ price.py"


def shell(script, **keys):
    return {"command": ["sh", "-c", script], **keys}


def pi_reply(*calls, cost=0.01, **fields):
    """A line as Pi and omp print it."""
    usage = {"input": 100, "output": 10, "cacheRead": 50, "cacheWrite": 0, "totalTokens": 160, "cost": {"total": cost}}
    content = [{"type": "toolCall", "id": "c", "name": name, "arguments": {}} for name in calls]
    message = {"role": "assistant", "content": content, "provider": "acme", "model": "m", "usage": usage}
    return json.dumps({"type": "message_end", "message": {**message, "stopReason": "stop", **fields}})


async def measure(workspace, variants, task=(), **keys):
    """One trial of each variant. Returns the results, and their folder."""
    task = {"name": "price", "prompt": "Make it 2.", "check": CHECK, **dict(task)}
    study = await Study.prepare(
        build_experiment({"repeats": 1, "tasks": [task], "variants": variants, **keys}, workspace)
    )
    return await study.run(folder := study.folder(), LocalPool(2)), folder


class Errand(Task, kw_only=True):
    """A task that only spends `cost`, and notes each attempt in `log`. It stalls while the file `hold` is there."""

    log: str
    cost: float = 0.0
    hold: str = ""

    async def perform(self, order, meter):
        trial, spent = order.trial, min(self.cost, order.usd or self.cost)
        meter(spent)
        with open(self.log, "a") as log:
            log.write(f"{trial.id} {os.getpid()}\n")
        await asyncio.sleep(0)
        while self.hold and Path(self.hold).exists():
            await asyncio.sleep(0.01)
        cut = spent < self.cost
        ending = {"error": "cut"} if cut else {"passed": True}
        outcome = Outcome(task=self.name, variant=trial.variant, repeat=trial.repeat, cost=spent, **ending)
        return Finding(outcome, halt="spend" if cut else None)
