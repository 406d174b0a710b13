"""A git checkout of real files: a seeded sample of this Python's installation and packages, or of a named folder."""

import functools
import os
import random
import shutil
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.project import git, put
from support.provider import Call

UNIT, SIZES = "files", (100, 5_000, 50_000)
SOURCES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib")]
LARGEST = 1 << 20  # few repositories commit larger files
OWN = {
    "AGENTS.md": "Run `sh check.sh`. See `zebra_notes.txt`.\n",
    "check.sh": "true\n",
    "zebra_notes.txt": "a needle\n",
}


@functools.cache
def real_files():
    found = []
    for number, source in enumerate(SOURCES):
        for folder, folders, names in os.walk(source):
            folders[:] = sorted(set(folders) - {"__pycache__", ".git"})
            for path in (f"{folder}/{name}" for name in sorted(names) if not name.startswith(".git")):
                if not os.path.islink(path) and os.path.isfile(path) and os.path.getsize(path) <= LARGEST:
                    found.append((path, f"{number}{path.removeprefix(str(source))}"))
    assert found, f"there are no files in {SOURCES}"
    random.Random(0).shuffle(found)
    return found


def fill(folder, count):
    """If there are too few, they come round again, under another folder."""

    def bring(number):
        lap, at = divmod(number, len(real_files()))
        source, name = real_files()[at]
        os.makedirs(os.path.dirname(copy := f"{folder}/vendor{lap}/{name}"), exist_ok=True)
        shutil.copyfile(source, copy)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(bring, range(count)))
    put(folder, OWN)
    git(folder, "-c", "core.bigFileThreshold=1", "-c", "pack.compression=0", "add", ".")  # as one pack, like a clone's
    git(folder, "commit", "--quiet", "--message", "Add files")


def change(text):
    return Call("write", {"path": "new.txt", "content": text}), Call("bash", {"command": "echo more >> new.txt"})


def rows(stage, count):
    fill(stage.work, count)
    run, search = stage.run, ("--tools", "+grep,+find")
    yield "a reply", stage.play()
    yield "a first checked change", stage.play(*change("one\n"), flags=("--check", "true"))
    yield "a later one", stage.play(*change("two\n"), flags=("--check", "true"))
    yield "grep", stage.play(Call("grep", {"pattern": "^a needle$"}), flags=search, sent="zebra_notes.txt:1")
    yield "grep, for a common word", stage.play(Call("grep", {"pattern": "import"}), flags=search, sent="vendor0/")
    yield "find one file", stage.play(Call("find", {"pattern": "zebra_*"}), flags=search, sent='"zebra_notes.txt"')
    yield "find thousands", stage.play(Call("find", {"pattern": "*.py"}), flags=search, sent="vendor0/")

    stage.model.play(*change("three\n"), *(Call("bash", {"command": f"echo {n} >> new.txt"}) for n in range(4)))
    with stage.terminal() as keyboard:
        keyboard.send("Go.")
        keyboard.see("nverified")
        keyboard.send("/undo")
        keyboard.see("1 file put back")
    yield "terminal: 5 commands and /undo", stage.cost
    with stage.terminal() as keyboard:
        keyboard.press("@zebran")
        keyboard.see("otes.txt")
    yield "terminal: the @ menu", stage.cost

    yield "why", run("why", "bash(rm -r vendor0)")
    yield "prefix", run("prefix", says="AGENTS.md")
    yield "card", run("card", says="AGENTS.md")
    yield "doctor", run("doctor")
    run("features", "add", "notes", "There are notes.", "--verify", "sh check.sh")
    yield "features verify", run("features", "verify", says="notes")
    yield "init", run("init", "--no-run")
    yield "--worktree", stage.play(flags=("--worktree=other",))
