"""The time of a first and a later call of `fetch` and `browser`, on a small and a large page.

Usage: browsing.py [RUNS]
"""

import asyncio
import sys
import time
from pathlib import Path

from shared import medians, scratch

from rienda import Agent
from rienda.testing import ScriptedModel, call

ROW = "<h2>Part {0}</h2><p>Some <b>text</b> with a <a href=/p/{0}>link</a>, {1}</p><ul><li>one</li><li>two</li></ul>"
PAGES = {"small": 10, "large": 3_000}  # rows
SERVE = "python3 -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1 & until curl -s localhost:8000; do sleep 0.05; done"


async def first_and_later(workspace, step):
    """Seconds from the model's call to its next request."""
    marks = []

    def timed(reply):
        return lambda _: marks.append(time.perf_counter()) or reply

    model = ScriptedModel(call("bash", command=SERVE), timed(step), timed(step), timed("Done."))
    async with Agent(model, workspace=workspace, tools=["bash", "fetch", "browser"]) as agent:
        await agent.run("Go.")
    assert all("Part 0" in result.text for result in model.requests[-1].results[1:])
    return marks[1] - marks[0], marks[2] - marks[1]


def main():
    runs = int(sys.argv[1]) if sys.argv[1:] else 5
    with scratch() as workspace:
        for name, rows in PAGES.items():
            html = "".join(ROW.format(number, "and more words " * 15) for number in range(rows))
            Path(workspace, f"{name}.html").write_text(html)
            url = f"localhost:8000/{name}.html"
            for step in (call("fetch", url=url), call("browser", action="open", url=url)):
                times = [asyncio.run(first_and_later(workspace, step)) for _ in range(runs)]
                first, later = medians(times)
                print(f"{step.name:<8}{len(html) / 1000:7,.0f} KB   first {first:5.2f} s   later {later:5.2f} s")


if __name__ == "__main__":
    main()
