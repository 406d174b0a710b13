"""What the benchmarks share. Importing it also makes the tests' `support` package importable."""

import contextlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
RIENDA = str(Path(sys.executable).with_name("rienda"))

sys.path.insert(0, str(ROOT / "tests"))


def cpu_seconds():
    """Of this process, and of the children that it has waited for."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed(command, **options):
    """Runs a command that must succeed. Gives its seconds on the clock, its seconds of CPU, and its result."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, **{"input": "", "capture_output": True, "text": True, **options})
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 0, done.stderr
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done


def medians(rows):
    """Of each column."""
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def live_in(home, model_url="http://127.0.0.1:0"):
    """Gives this process and its children a home of their own, no keys, and one address for every provider."""
    from rienda.models.providers import PROVIDERS

    for name in list(os.environ):
        if name.lower().endswith(("_api_key", "_proxy")) or name.startswith(("XDG_", "GIT_", "PYTHONDONTWRITE")):
            del os.environ[name]
    os.environ |= {"HOME": str(home), "RIENDA_HOME": f"{home}/.rienda"}
    os.environ |= {provider.url_variable: model_url for provider in PROVIDERS.values()}
    os.makedirs(home, exist_ok=True)
    Path(home, ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n")


@contextlib.contextmanager
def scratch(*model_url):
    """A temporary folder, beside a home as `live_in` makes it."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        live_in(home, *model_url)
        yield Path(folder)
