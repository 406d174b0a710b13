"""A first and a later call of `lsp` and `debug`, on a small and a large real project.

The projects are copies of installed packages: the standard library's tomllib, and all of scipy with numpy. A later
call is the median of five. `agrees` says whether the first answer, given while the server loaded, was already whole.

Usage: servers.py [ty | pyright]
"""

import asyncio
import os
import shutil
import statistics
import sys
import tempfile
import time
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

from shared import scratch

from rienda import Agent
from rienda.testing import ScriptedModel, call

PROJECTS = {
    "small": (["tomllib"], "tomllib/_parser.py", "skip_chars"),
    "large": (["scipy", "numpy"], "scipy/_lib/_util.py", "check_random_state"),
}


async def timed(workspace, steps, **options):
    """The milliseconds and the text of each call."""
    moments = []

    def noting(step):
        return lambda _: moments.append(time.perf_counter()) or step

    model = ScriptedModel(*map(noting, (call("bash", command="touch ready"), *steps, "Done.")))
    async with Agent(model, workspace=workspace, tools=["+lsp", "+debug"], **options) as agent:
        await agent.run("Measure.")
    results = model.requests[-1].results[1:]
    assert not any(result.error for result in results), [result.text for result in results]
    return [1000 * (b - a) for a, b in pairwise(moments[1:])], [each.text for each in results]


async def measure(name, packages, path, symbol, server):
    with tempfile.TemporaryDirectory() as folder:
        for package in packages:
            source = find_spec(package).submodule_search_locations[0]
            shutil.copytree(source, f"{folder}/{package}", ignore=shutil.ignore_patterns("__pycache__", "*.so", "data"))
        Path(folder, "pyproject.toml").touch()
        lines = Path(folder, path).read_text().splitlines()
        line = next(number for number, text in enumerate(lines, 1) if text.startswith(f"def {symbol}("))
        references = call("lsp", action="references", path=path, line=line, symbol=symbol, timeout=600)
        edits = [call("edit", path=path, old=f"def {symbol}(", new=f"def {symbol}( ")] * 10
        steps = [*edits[:5], call("lsp", action="start", path=path), references]
        steps += [step for edit in edits[5:] for step in (references, edit)]
        settings = {"lsp": {"ty": {"enabled": server == "ty"}}, "limits": {"repeats": 50}}
        ms, texts = await timed(folder, steps, settings=settings)
        figures = ms[5] + ms[6], *(statistics.median(some) for some in (ms[7::2], ms[8::2], ms[:5]))
        files = sum(1 for _ in Path(folder).rglob("*.py"))
        print(f"{name:6} {files:6}", *(f"{each:12.0f}" for each in figures), f"{texts[6] == texts[7]!s:>7}")


async def measure_debugging():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.py").write_text("".join(f"x{n} = {n}\n" for n in range(9)))
        launch = call("debug", action="launch", command="main.py", breakpoints=["main.py:1"])
        ms, _ = await timed(folder, [launch, *[call("debug", action="next")] * 5])
        print(f"debug: launch to a breakpoint {ms[0]:.0f} ms, a step {statistics.median(ms[1:]):.0f} ms")


async def main(server="ty"):
    os.environ["PATH"] = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    with scratch():
        print("ms      files   first call   later call         edit    no server  agrees")
        for name, project in PROJECTS.items():
            await measure(name, *project, server)
        await measure_debugging()


asyncio.run(main(*sys.argv[1:]))
