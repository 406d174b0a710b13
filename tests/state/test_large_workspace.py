"""The first snapshot of a large workspace, which a short run does not wait for."""

import asyncio
import os
import shutil

import pytest
from support.project import put

from rienda.core.boundary import Boundary, Root
from rienda.state import checkpoints
from rienda.state.checkpoints import Checkpoints


async def test_a_snapshot_that_is_cut_short_leaves_its_batches_to_the_next(home, workspace, tmp_path, monkeypatch):
    put(workspace, {f"{n:03}.txt": str(n) for n in range(150)})
    boundary, run, batches = Boundary(str(workspace), str(home), (Root(str(workspace), "write"),)), Checkpoints._run, []

    def taking(folder):
        return Checkpoints(shutil.which("git"), str(tmp_path / folder), boundary, None).take()

    async def stopped_at_the_second_batch(self, *arguments, **options):
        if "--add" in arguments:
            batches.append(options["paths"])
            if len(batches) == 2:
                raise asyncio.CancelledError
        return await run(self, *arguments, **options)

    whole = await taking("at once")
    monkeypatch.setattr(checkpoints, "_BATCH", 40)
    monkeypatch.setattr(Checkpoints, "_run", stopped_at_the_second_batch)
    with pytest.raises(asyncio.CancelledError):
        await taking("in parts")
    put(packs := tmp_path / "in parts/1/objects/pack", {"tmp_pack_old": "", "tmp_pack_new": ""})
    os.utime(packs / "tmp_pack_old", (0, 0))
    assert await taking("in parts") == whole
    assert not set(batches[0]) & {path for batch in batches[2:] for path in batch}
    assert [path.name for path in packs.glob("tmp_*")] == ["tmp_pack_new"]
