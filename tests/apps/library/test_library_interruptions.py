"""A change is killed at each of its steps, or races another."""

import asyncio
import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading

import pytest
from support.libraries import contents, draft, make_library, save, transcript
from support.project import put, start_rienda

# The real command, killed just before it changes the file system for the Nth time, or first renames to a given name.
KILLED = """
import os, signal, sys
from rienda.cli import main
at, steps = sys.argv.pop(1), 0
def hook(event, args):
    global steps
    writes = event == "open" and isinstance(args[0], str) and args[2] & os.O_WRONLY
    if writes or event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir"):
        steps += 1
        if at == str(steps) or (event == "os.rename" and at == args[1]):
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(hook)
main()
"""
COMMANDS = {"add": ["add", "--card", "../card.json"], "redo": ["redo", "antes", "--card", "../card.json"]}
COMMANDS["withdraw"] = ["withdraw", "antes"]


@pytest.fixture
async def start(home):
    library = make_library(home / "start")
    await save(library, "antes.md", transcript("Antes", url="https://example.com/antes"))
    put(home, {"start/inbox/obrador.md": transcript(), "card.json": draft(idea="Otra idea.")})
    return library


def killed_at(start, command, step):
    """A copy of the library after that, and whether the kill came before the command's end."""
    from rienda.apps.library.library import Library

    folder = shutil.copytree(start.root, f"{start.root}-{step}")
    done = subprocess.run([sys.executable, "-B", "-c", KILLED, str(step), "library", *COMMANDS[command]], cwd=folder)
    assert done.returncode in (0, -signal.SIGKILL)
    return Library(folder), done.returncode != 0


def settled(library):
    from rienda.apps.library.changes import recover
    from rienda.apps.library.checking import check

    as_killed = contents(library, register=True)
    assert transcript().encode() in as_killed.values()
    assert (check(library).faults, contents(library, register=True)) == ([], as_killed)
    recover(library)
    report = check(library)
    assert (report.faults, report.notes) == ([], [])
    return contents(library), library.text("registro.md").count("\n")


@pytest.mark.exhaustive
@pytest.mark.timeout(600)
@pytest.mark.parametrize("command", COMMANDS)
def test_a_kill_at_any_step_leaves_all_or_nothing(start, command):
    states = []
    for step in itertools.count(1):
        library, was_killed = killed_at(start, command, step)
        states.append(settled(library))
        if not was_killed:
            break
    before, after = settled(start), states[-1]
    assert before != after
    assert [state for state, _ in itertools.groupby(states)] == [before, after]


async def test_a_kill_just_before_the_commit_is_undone_and_keeps_a_newcomer_of_that_name(start):
    from rienda.apps.library.checking import check

    library, was_killed = killed_at(start, "add", "catalogo.csv")
    assert (was_killed, library.pending(), len(check(library).notes)) == (True, [], 1)
    put(library.root, {"inbox/obrador.md": "Otro archivo."})
    expected = contents(start) | {"inbox/obrador.md": b"Otro archivo.", "inbox/obrador-2.md": transcript().encode()}
    assert settled(library)[0] == expected


def test_two_processes_that_add_the_inbox_at_once_add_each_transcript_once(home, provider):
    from rienda.apps.library.checking import check

    library, both = make_library(home / "biblioteca"), threading.Barrier(2, timeout=60)
    put(library.root, {f"inbox/{name}.md": transcript(url=f"https://example.com/{name}") for name in "ab"})
    provider.play(*[lambda _: (both.wait(), draft())[1]] * 2, draft(), draft())
    processes = [start_rienda(library.root, "library", "add") for _ in range(2)]
    assert all(process.communicate() and process.returncode in (0, 3) for process in processes)
    assert ([entry.id for entry in library.entries()], library.pending(), check(library).faults) == (["a", "b"], [], [])
    assert library.text("registro.md").count("· procesada ·") == 2


async def test_adds_at_once_lose_no_row_and_admit_one_of_two_with_the_same_source(home):
    from rienda.apps.library.checking import check

    library = make_library(home / "biblioteca")
    adds = (save(library, f"{n}.md", transcript(str(n), url=f"https://example.com/{n % 4}")) for n in range(8))
    outcomes = [getattr(outcome, "cause", "added") for outcome in await asyncio.gather(*adds)]
    assert sorted(outcomes) == ["added"] * 4 + ["duplicate"] * 4
    assert (len(library.entries()), len(library.pending()), check(library).faults) == (4, 4, [])


async def test_a_failure_or_an_edit_midway_restores_the_inbox(start, monkeypatch):
    def edits(_):
        put(start.root, {"inbox/obrador.md": transcript("Corregida")})
        return draft()

    before = contents(start)
    assert "cambió mientras" in (await save(start, answers=[edits])).reason.es
    assert contents(start) == before | {"inbox/obrador.md": transcript("Corregida").encode()}

    def held_by_a_spreadsheet(source, target, **folders):
        if target == "catalogo.csv":
            raise PermissionError(13, "Permission denied")
        rename(source, target, **folders)

    rename = os.rename
    monkeypatch.setattr(os, "rename", held_by_a_spreadsheet)
    assert "catalogo.csv: Permission denied" in (await save(start)).reason.es
    assert contents(start) == before


def test_a_plan_that_came_with_the_folder_cannot_move_other_files(start):
    from rienda.apps.library.changes import recover
    from rienda.apps.library.words import Damaged

    for move in ('["harness.toml.old", "harness.toml"]', '["fichas/x", "inbox/../harness.toml"]'):
        plan = f'{{"id": "x", "moves": [{move}], "line": ""}}'
        put(f"{start.root}/.rienda/library/change", {"plan.json": plan, "catalogo.csv": ""})
        with pytest.raises(Damaged):
            recover(start)
    assert start.files.stat("harness.toml")
