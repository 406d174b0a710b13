"""Fuzzes rienda's own parsers with atheris, one after another. Usage: python fuzz [CPU_SECONDS [TARGET...]]

A target is a file here with `WORDS`, of which its inputs are largely made, and `check(source)`, which asserts what
must hold for every input. A failing input is shown and saved in the temporary folder.
"""

import importlib
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGETS = [path.stem for path in sorted(Path(__file__).parent.glob("*.py")) if path.stem not in ("__main__", "source")]


def fuzz(seconds, name):
    import atheris
    from source import Source

    with atheris.instrument_imports(include=["rienda"]):
        target = importlib.import_module(name)

    tried, end = itertools.count(1), time.process_time() + seconds

    def check(data):
        source = Source(data, target.WORDS)
        try:
            target.check(source)
        except Exception:
            print(f"{name} was given {source.given!r}", flush=True)
            raise
        if (count := next(tried)) % 100 == 0 and time.process_time() > end:
            print(f"{name} held for {count:,} inputs", flush=True)
            os._exit(0)  # libFuzzer can only stop by the wall clock

    flags = ["-max_len=400", "-len_control=0", "-timeout=120", "-verbosity=0"]
    saved = f"-artifact_prefix={tempfile.gettempdir()}/fuzz-{name}-"
    atheris.Setup([name, *flags, saved], check)
    atheris.Fuzz()


def main(seconds="40", *names):
    if unknown := set(names) - set(TARGETS):
        sys.exit(f"There is no target {unknown.pop()}. There are: {', '.join(TARGETS)}")
    if len(names) == 1:
        fuzz(int(seconds), *names)  # it never returns, so each target needs a process
    failed = [name for name in names or TARGETS if subprocess.call([sys.executable, sys.argv[0], seconds, name])]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


main(*sys.argv[1:])
