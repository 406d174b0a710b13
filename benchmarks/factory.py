"""The harness's own time for an issue, with 20 at once: from the Markdown file to the merge, on local git.

The model answers at once and the check is `true`, so all of the time is checkouts, sandboxes, git and journals.
"""

import asyncio
import os
import re
import time
from pathlib import Path

from shared import cpu_seconds, scratch
from support.factory import Team, shop
from support.project import git

from rienda.apps.factory import commands
from rienda.apps.factory.factory import open_factory
from rienda.apps.factory.watching import Watch
from rienda.testing import call

ISSUES, FILES = 20, 100


def write_its_file(seen):
    return call("write", path=re.search(r"new/\d+", seen.messages[0].text)[0], content="new\n")


async def measure(folder: Path) -> None:
    async with open_factory(folder, model=Team(build=[write_its_file, "Done."])) as factory:
        watch = Watch(factory, "factory", ISSUES, 1.0, lambda _: None)
        times = [(time.perf_counter(), cpu_seconds())]
        for state in ("ready", "merged"):
            for issue in await factory.forge.issues("factory") if state == "merged" else ():
                await commands.approve(factory, issue)
            await watch.once()
            times.append((time.perf_counter(), cpu_seconds()))
            assert [status.state for status in watch.statuses.values()] == [state] * ISSUES, watch.statuses
    assert len(os.listdir(folder / "new")) == ISSUES
    for name, first, last in (
        ("to a reviewed pull request", 0, 1),
        ("from there to the merge", 1, 2),
        ("in all", 0, 2),
    ):
        wall, cpu = ((times[last][at] - times[first][at]) / ISSUES for at in (0, 1))
        print(f"{name:<28} {wall:.2f} s an issue, and {cpu:.2f} s of CPU")


def main() -> None:
    with scratch() as root:
        git(root, "init", "--quiet", "--initial-branch=main", "shop")
        files = {f"src/{n // 10}/{n}.py": f"value = {n}\n" * 50 for n in range(FILES)}
        files |= {f"issues/{n}.md": f"---\nlabels: [factory]\n---\nAdd new/{n}\n" for n in range(ISSUES)}
        print(f"{ISSUES} issues at once, in a repository of {FILES} files")
        asyncio.run(measure(shop(Path(root, "shop"), **files, **{"check.sh": "true\n"})))


if __name__ == "__main__":
    main()
