"""Temporary folders after a SIGKILL, and a sandbox whose start fails or is not needed."""

import asyncio
import errno
import os
import signal
import sys
import tempfile
import threading

import pytest
from support.sandboxes import bash

from rienda import Agent, RiendaError
from rienda.core.boundary import Boundary, Root
from rienda.environment.launch import Launcher
from rienda.environment.sandbox import Sandbox
from rienda.environment.scratch import Scratch, spare, sweep
from rienda.testing import ScriptedModel


def test_a_sweep_takes_only_the_folders_of_a_process_that_is_gone(tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    held = Scratch()
    if not (child := os.fork()):
        try:
            spare((work := Scratch("rienda-work-")).path)
            os.makedirs(f"{(lost := Scratch()).path}/locked/inner")
            os.chmod(f"{lost.path}/locked", 0)
            os.symlink(work.path, f"{lost.path}/link")
        finally:
            os.kill(os.getpid(), signal.SIGKILL)
    os.waitpid(child, 0)
    (temporary / "rienda-notes").mkdir()
    (tmp_path / "outside/kept").mkdir(parents=True)
    (link := temporary / f"rienda-{'0' * 16}").symlink_to(tmp_path / "outside")
    (work,) = temporary.glob("rienda-work-*")

    sweep(str(temporary))

    assert {*os.listdir(temporary)} == {os.path.basename(held.path), work.name, link.name, "rienda-notes"}
    assert (tmp_path / "outside/kept").exists()
    held.remove()
    assert not os.path.exists(held.path)


@pytest.mark.parametrize("step", ["os.open", "fcntl.flock"])
def test_a_folder_can_be_swept_from_its_first_moment_and_is_then_made_again(tmp_path, monkeypatch, step):
    """Its maker may be killed before it has the lock."""
    module, _, name = step.partition(".")
    (temporary := tmp_path / "temporary").mkdir()

    def after_a_sweep(*arguments):
        once.undo()
        seen.append(len(os.listdir(temporary)))
        sweep(str(temporary))
        seen.append(len(os.listdir(temporary)))
        return getattr(sys.modules[module], name)(*arguments)

    seen = []
    with monkeypatch.context() as once:
        once.setattr(step, after_a_sweep)
        scratch = Scratch(within=str(temporary))
    sweep(str(temporary))
    assert (seen, os.listdir(temporary)) == ([1, 0], [os.path.basename(scratch.path)])


async def test_a_start_that_met_a_full_disk_leaves_nothing_and_is_tried_again(workspace, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    async with Agent(model := ScriptedModel(bash("echo one"), "Done."), workspace=workspace) as agent:
        with monkeypatch.context() as disk:
            disk.setattr(Launcher, "_make", full)
            first = await agent.run("Go.")
        assert (first.status, "No space left" in first.reason) == ("error", True)
        model.steps += [bash("touch made"), "Done."]
        assert (await agent.run("Again.")).status == "unverified"
    assert os.listdir(temporary) == []


@pytest.mark.parametrize("step", ["before", "during"])
async def test_a_sandbox_that_is_closed_as_it_prepares_starts_no_worker(workspace, tmp_path, monkeypatch, step):
    def slowly(launcher, name):
        preparing.set()
        closed.wait(30)
        return make(launcher, name)

    preparing, closed, make = threading.Event(), threading.Event(), Launcher._make
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.setattr(Launcher, "_make", slowly)
    sandbox = Sandbox(Boundary(str(workspace), "/", (Root("/", "write"),), enforced=False))
    sandbox.start()
    if step == "during":
        await asyncio.to_thread(preparing.wait, 30)
    asyncio.get_running_loop().call_soon(closed.set)
    await sandbox.close()
    assert (sandbox.tier, preparing.is_set(), os.listdir(temporary)) == (None, step == "during", [])
    with pytest.raises(RiendaError, match="has been closed"):
        await sandbox.ready()
