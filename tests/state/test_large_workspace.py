"""Snapshots of a large workspace: a short run does not wait for the first, and later ones repeat no work."""

import asyncio
import os
import shutil
import subprocess
from hashlib import sha1

import pytest
from support.project import put

from rienda.core.boundary import Boundary, Root
from rienda.state import checkpoints
from rienda.state.checkpoints import Checkpoints


async def test_a_snapshot_that_is_cut_short_leaves_its_batches_to_the_next(home, workspace, tmp_path, monkeypatch):
    put(workspace, {f"{n:03}.txt": str(n) for n in range(150)})
    boundary, add, batches = Boundary(str(workspace), str(home), (Root(str(workspace), "write"),)), Checkpoints._add, []

    def of(folder):
        return Checkpoints(shutil.which("git"), str(tmp_path / folder), boundary, None)

    async def stopped_at_the_second_batch(self, paths, **options):
        if "index" not in options:
            batches.append(paths)
            if len(batches) == 2:
                raise asyncio.CancelledError
            if "149.txt" in paths:
                put(workspace, {"149.txt": "changed since it was compressed"})
        return await add(self, paths, **options)

    monkeypatch.setattr(checkpoints, "_BATCH", 40)
    monkeypatch.setattr(Checkpoints, "_add", stopped_at_the_second_batch)
    with pytest.raises(asyncio.CancelledError):
        await of("in parts").take()
    put(packs := tmp_path / "in parts/1/objects/pack", {"tmp_pack_old": "", "tmp_pack_new": ""})
    os.utime(packs / "tmp_pack_old", (0, 0))
    taken = await of("in parts").take()
    assert not set(batches[0]) & {path for batch in batches[2:] for path in batch}
    assert {path.name for path in packs.glob("tmp_*")} & {"tmp_pack_old", "tmp_pack_new"} == {"tmp_pack_new"}
    contents = {path.read_bytes() for path in workspace.glob("*.txt")}
    blobs = {sha1(b"blob %d\0%b" % (len(content), content)).hexdigest(): content for content in contents}
    assert await of("in parts").read(blobs) == blobs
    monkeypatch.undo()
    assert taken.tree == (await of("at once").take()).tree


@pytest.mark.parametrize("count", [3, 150])
async def test_files_that_were_only_touched_are_read_once_and_are_no_change(home, workspace, tmp_path, count):
    put(workspace, {f"{n:03}.txt": str(n) for n in range(count)})
    boundary = Boundary(str(workspace), str(home), (Root(str(workspace), "write"),))
    before = await (own := Checkpoints(shutil.which("git"), str(tmp_path / "own"), boundary, None)).take()
    put(workspace, {"001.txt": "x"})
    for path in workspace.glob("*.txt"):
        os.utime(path, (1, 1))
    assert [change.path for change in await own.changes(before, await own.take())] == ["001.txt"]
    stale = ["git", "--git-dir", tmp_path / "own/1", "--work-tree", workspace, "diff-files", "--name-only"]
    assert subprocess.check_output(stale, cwd=workspace) == b""
