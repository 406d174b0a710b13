"""How long a subagent takes to start: from its `task` call to its first request, and to its first command's result."""

import asyncio
import time
from pathlib import Path

from shared import cpu_seconds, medians, scratch
from support.crew import PARENT, Crew, task
from support.project import commit, git

from rienda import Agent
from rienda.testing import call

ROUNDS, FILES = 7, 100


async def start(workspace: Path, count: int, isolated: bool) -> tuple[float, float, float]:
    """The slowest child's two times, and the CPU time of the run for each child."""
    asked, ran, began = [], [], []

    def first(_):
        asked.append(time.perf_counter())
        return call("bash", command="true")

    def delegate(_):
        began.append(time.perf_counter())
        return [task(name, isolated=isolated) for name in children]

    children = {f"child {n}": [first, lambda _: ran.append(time.perf_counter()) or "Done."] for n in range(count)}
    crew = Crew([call("bash", command="touch $TMPDIR/warm"), delegate], children)
    async with Agent(crew, workspace=workspace, tools=["+task"]) as agent:
        cpu = cpu_seconds()
        await agent.run(PARENT)
        assert len(ran) == count, crew.results()
        return max(asked) - began[0], max(ran) - began[0], (cpu_seconds() - cpu) / count


async def main() -> None:
    with scratch() as workspace:
        git(workspace, "init", "--quiet")
        commit(workspace, {f"src/{n % 10}/file_{n}.py": "x = 1\n" * 200 for n in range(FILES)})
        print(f"{FILES} files; medians, in ms     first request   first command   CPU each")
        for isolated, count in ((False, 1), (False, 8), (True, 1), (True, 8)):
            rounds = [await start(workspace, count, isolated) for _ in range(ROUNDS)]
            request, command, cpu = (seconds * 1000 for seconds in medians(rounds))
            label = f"{'the last of 8' if count > 1 else 'one'}{', isolated' * isolated}"
            print(f"{label:<29} {request:13.0f} {command:15.0f} {cpu:10.0f}")


if __name__ == "__main__":
    asyncio.run(main())
