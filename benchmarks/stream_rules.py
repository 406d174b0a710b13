"""The CPU time that stream rules add to a reply, for ordinary rules and for the worst that a project can bring.

Each reply is a `write` call that streams in pieces of 20 characters. Linear cost shows as a ratio near 4 or below.

Usage: stream_rules.py
"""

import asyncio
import random
import time
from pathlib import Path

from shared import scratch

from rienda import Agent
from rienda.testing import Reply, ScriptedModel, call

SIZES = (25_000, 100_000)
CODE = Path(asyncio.base_events.__file__).read_text() * 2
NOISE = "".join(random.Random(1).choices("ab", k=SIZES[-1]))
ORDINARY = [r"^\s*print\(", r"git push.{0,40}--force", r"(?i)\b(lorem|ipsum|tbd)\b", r"\beval\(", r"#\s*type: ?ignore"]
CASES = {
    "no rules": ([], CODE),
    "5 ordinary": (ORDINARY, CODE),
    "50 ordinary": (ORDINARY * 10, CODE),
    "50 that backtrack in re": (["(a+)+c"] * 50, "a" * SIZES[-1]),
    "50 with exponential automata": ([f"a[ab]{{{count}}}c" for count in range(5, 55)], NOISE),
}


async def measure(patterns, text):
    with scratch() as folder:
        (rules := Path(folder, "project/.rienda/rules")).mkdir(parents=True)
        for number, pattern in enumerate(patterns):
            (rules / f"{number}.md").write_text(f"---\npattern: '{pattern}'\n---\nDo not.\n")
        model, notices = ScriptedModel(Reply("", [call("write", content=text)], piece=20), "Done."), []
        async with Agent.from_project(f"{folder}/project", model=model, tools=[]) as agent:
            agent.subscribe(lambda event: notices.append(event.text) if event.type == "notice" else None)
            start = time.thread_time()
            result = await agent.run("Write it.")
            assert result.turns == 2, result.reason
            return (time.thread_time() - start) * 1000, sum("too much work" in notice for notice in notices)


async def main():
    await measure([], "")
    print(f"{'rules':30} {'25 KB, ms':>10} {'100 KB, ms':>11} {'ratio':>6} {'switched off':>13}")
    for name, (patterns, text) in CASES.items():
        (short, _), (long, retired) = [await measure(patterns, text[:size]) for size in SIZES]
        print(f"{name:30} {short:10.0f} {long:11.0f} {long / short:6.1f} {retired:13}")


asyncio.run(main())
