"""Old sessions go with what only they refer to, and every other can still go back."""

import os
import random
from pathlib import Path

import pytest
from support.project import play_project, put
from support.sandboxes import bash

from rienda import Agent, SessionChoice
from rienda.cli.sessions import main
from rienda.core.errors import RiendaError, UsageError
from rienda.harness.project import Project
from rienda.state.pruning import size_on_disk
from rienda.testing import ScriptedModel, call


async def test_pruning_frees_what_only_old_sessions_refer_to(workspace, monkeypatch, capsys):
    monkeypatch.chdir(workspace)
    put(workspace, {"noise": random.Random(1).randbytes(1 << 20), "a.txt": "first\n"})
    old = await play_project(workspace, bash("rm noise; seq 99999"), call("write", path="old.txt", content="old"))
    steps = bash("echo second > a.txt; seq 99999"), call("write", path="new.txt", content="new")
    parent = (await play_project(workspace, *steps)).result.session
    store = Project.find(workspace).store
    (fork := store.fork(store.find(parent))).close()
    for path in Path(store.folder).rglob("*"):
        if path.stem != fork.id:
            os.utime(path, (0, 0))
    with pytest.raises(UsageError, match="would remove 2 sessions"):
        main(["--prune", "30"])
    async with Agent.from_project(workspace, model=ScriptedModel(), session=SessionChoice(resume=fork.id)):
        with pytest.raises(RiendaError, match=f"{fork.id} is open"):
            main(["--prune", "30", "--yes"])
    before = size_on_disk(store)
    assert (main(["--prune", "30", "--yes"]), store.sessions()) == (0, [store.find(fork.id)])
    assert old.result.session in capsys.readouterr().out
    assert before - size_on_disk(store) > 1 << 20
    assert [os.path.isdir(store.artifacts(name)) for name in (old.result.session, parent)] == [False, True]
    assert [path.read_text() for path in Path(store.folder, "blobs").iterdir()] == ["new"]
    async with Agent.from_project(workspace, model=ScriptedModel(), session=SessionChoice(resume=fork.id)) as agent:
        await agent.history.go(await agent.history.plan_undo())
    assert ((workspace / "a.txt").read_text(), (workspace / "new.txt").exists()) == ("first\n", False)


async def test_pruning_spares_a_journal_elsewhere_and_a_session_that_has_none_yet(workspace, home, monkeypatch):
    monkeypatch.chdir(workspace)
    store = Project.find(workspace).store
    moved = Path(store.find((await play_project(workspace)).result.session)).rename(home / "kept.jsonl")
    put(workspace, {"a.txt": "first\n"})
    elsewhere = SessionChoice(resume=str(moved))
    await play_project(workspace, bash("echo second > a.txt"), call("write", path="b", content="b"), session=elsewhere)
    async with Agent.from_project(workspace, model=ScriptedModel()):
        with pytest.raises(RiendaError, match="another rienda is working"):
            main(["--prune", "0", "--yes"])
    remaining = (await play_project(workspace)).result.session
    Path(store.folder, "sessions/gone.jsonl").symlink_to("nowhere")
    for path in Path(store.checkpoints).rglob("*"):
        os.utime(path, (0, 0))
    assert (main(["--prune", "30", "--yes"]), store.sessions()) == (0, [store.find(remaining)])
    async with Agent.from_project(workspace, model=ScriptedModel(), session=elsewhere) as agent:
        await agent.history.go(await agent.history.plan_undo())
    assert ((workspace / "a.txt").read_text(), (workspace / "b").exists()) == ("first\n", False)
