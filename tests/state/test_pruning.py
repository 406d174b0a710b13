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
