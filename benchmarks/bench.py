"""`make bench`: the table of how every command and view scales, and then the scripts of this folder.

    make bench ONLY="scaling"          # the table alone, as Markdown
    make bench ONLY="session mcp"      # a part of the table, and a script
    make bench FILES=~/src/linux       # the checkout's real files come from this folder

It exits with 1 if a row grows faster than its job, or if anything fails.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from scaling import checkout, commands, file, session, skill_shelf, table, transcripts, views, wires

MODULES = (commands, views, wires, skill_shelf, file, checkout, session, transcripts)
PARTS = {module.__name__.rpartition(".")[2]: module for module in MODULES}
ENVIRONMENT = dict(os.environ)  # before any part has moved into a home of its own
# These are no benchmarks, need data that is not in the repository, or run for as long as they are told to.
APART = ("bench", "shared", "library_retrieval", "soak")
SCRIPTS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.py")) if not path.stem.startswith(APART)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("only", nargs="*", help=f"scaling ({', '.join(PARTS)}), scripts ({', '.join(SCRIPTS)})")
    parser.add_argument("--files", type=Path, help="default: this Python's installation and packages")
    parser.add_argument("--keep", type=Path, help="leave the inputs in this new folder, to profile on them")
    args = parser.parse_args()
    groups = {"scaling": PARTS, "scripts": SCRIPTS}
    names = [
        name for word in " ".join(args.only or groups).replace(",", " ").split() for name in groups.get(word, [word])
    ]
    if unknown := [name for name in names if name not in PARTS | SCRIPTS]:
        parser.error(f"no such part: {', '.join(unknown)}")
    if args.files:
        checkout.SOURCES[:] = [args.files.expanduser().resolve()]
    faults = table.show({name: PARTS[name] for name in names if name in PARTS}, args.keep)
    for name in filter(SCRIPTS.get, names):
        print(f"\n{name}.py", flush=True)
        start, code = time.perf_counter(), subprocess.run([sys.executable, SCRIPTS[name]], env=ENVIRONMENT).returncode
        print(f"({time.perf_counter() - start:.0f} s)")
        faults += [f"{name}.py failed"] * bool(code)
    return "\n".join(["", *faults]) if faults else 0


if __name__ == "__main__":
    sys.exit(main())
