"""A snapshot holds what is on the disk, whatever has become of each path since the last one."""

import asyncio
import os
import random
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.project import put

from rienda.core.boundary import Boundary, Root
from rienda.state import checkpoints
from rienda.state.checkpoints import Checkpoints

REPOSITORY = {".git/HEAD": "ref: refs/heads/main\n", ".git/objects/x": "", ".git/refs/x": "", "a": "nested"}
BECOME = {
    "nothing": lambda path: None,
    "link": lambda path: path.symlink_to("b"),
    "pipe": os.mkfifo,
    "repository": lambda path: put(path, REPOSITORY),
}


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def change_something(chance, path):
    *folders, name = chance.choices("ab", k=chance.randint(1, 3))
    for folder in folders:
        if (path := path / folder).is_symlink() or not path.is_dir():
            remove(path)
            path.mkdir()
    kind, path = chance.choice([*BECOME, *["file"] * 5]), path / name
    if kind != "file" or path.is_symlink() or not path.is_file():
        remove(path)
    if kind == "file":  # of the same size, and mostly within the same second
        path.write_text(chance.choice("123"))
        path.chmod(chance.choice([0o644, 0o755]))
    else:
        BECOME[kind](path)


def on_disk(workspace):
    paths = (Path(folder, name) for folder, *names in os.walk(workspace) for name in (*names[0], *names[1]))
    for path in (path for path in paths if ".git" not in path.parts):
        if path.is_symlink():
            yield str(path), ("link", b"b")
        elif path.is_file():
            yield str(path), ("executable" if path.stat().st_mode & 0o100 else "file", path.read_bytes())


@pytest.mark.parametrize("seed", range(3))
async def test_any_path_may_become_a_file_a_folder_a_link_or_a_repository(home, workspace, monkeypatch, seed):
    monkeypatch.setattr(checkpoints, "_MANY", 2)
    monkeypatch.setattr(checkpoints, "_BATCH", 2)
    (folder := workspace / "files").mkdir()
    boundary, chance = Boundary(str(folder), str(home), (Root(str(folder), "write"),)), random.Random(seed)
    snapshots = Checkpoints(shutil.which("git"), str(home / "snapshots"), boundary, None)
    empty = await snapshots.take()
    put(folder, {"cloned": "a file at first"})
    await snapshots.take()
    remove(folder / "cloned")
    put(folder / "cloned", REPOSITORY)
    for _ in range(8):
        for _ in range(chance.choice([1, 8])):
            change_something(chance, folder)
        held = {path: new for path, (_, new) in (await snapshots.differences(empty, await snapshots.take())).items()}
        contents = await snapshots.read([version.content for version in held.values()])
        assert {path: (new.kind, contents[new.content]) for path, new in held.items()} == dict(on_disk(folder))


async def test_a_cancelled_git_closes_its_pipes_though_no_thread_was_free(home, workspace, monkeypatch):
    snapshots = Checkpoints(shutil.which("git"), str(home / "snapshots"), Boundary(str(workspace), str(home), ()), None)
    await snapshots.take()
    loop, busy, started, start = asyncio.get_running_loop(), threading.Event(), asyncio.Queue(), subprocess.Popen

    def recorded(*arguments, **options):
        started.put_nowait(process := start(*arguments, **options))
        return process

    monkeypatch.setattr(subprocess, "Popen", recorded)
    loop.set_default_executor(ThreadPoolExecutor(1))
    loop.run_in_executor(None, busy.wait, 60)
    reading = asyncio.create_task(snapshots.read(["0" * 40]))
    process = await started.get()
    reading.cancel()
    await asyncio.wait([reading])
    busy.set()
    await asyncio.to_thread(busy.clear)  # whatever was queued before it has now run
    assert [pipe.closed for pipe in (process.stdin, process.stdout, process.stderr)] == [True] * 3
