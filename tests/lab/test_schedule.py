import asyncio
import contextlib
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from lab.stand_ins import CHECK, FIX, PRICE, Errand, shell
from support.project import commit, wait_until

from rienda.core.errors import UsageError
from rienda.lab.experiment import Experiment, Variant, plan
from rienda.lab.loading import build_experiment
from rienda.lab.schedule import LocalPool
from rienda.lab.study import Study


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "attempts").touch()
    return path


async def errands(workspace, log, *tasks, **keys):
    tasks = tuple(Errand(name=f"t{n}", repo=str(workspace), log=str(log), **task) for n, task in enumerate(tasks))
    return await Study.prepare(Experiment(tasks=tasks, variants={"a": Variant(), "b": Variant()}, **keys))


def attempts(log):
    return [line.split() for line in log.read_text().splitlines()]


def test_the_order_is_shuffled_by_the_seed_and_balanced_wherever_it_is_cut():
    tasks = tuple(Errand(name=name, log="") for name in ("x y", "x-y", "é"))
    orders = [plan(Experiment(tasks=tasks, variants=dict.fromkeys("abc", Variant()), seed=seed)) for seed in (0, 0, 1)]
    assert orders[0] == orders[1] != orders[2]
    assert len({trial.id for trial in orders[0]}) == 27
    assert all({trial.variant for trial in orders[0][at : at + 3]} == set("abc") for at in range(0, 27, 3))
    assert len({trial.variant for trial in orders[0][::3]}) > 1


@pytest.mark.parametrize("slots", [1, 8])
async def test_the_cap_holds_for_all_trials_and_across_resumes(workspace, log, slots):
    study = await errands(workspace, log, {"cost": 0.3}, repeats=5, usd=1.0)
    results = await study.run(folder := study.folder(), LocalPool(slots))
    assert (results.spent, sum(bool(trial.passed) for trial in results.trials)) == (pytest.approx(1.0), 3)
    assert (await study.run(folder, LocalPool(slots))).spent == pytest.approx(1.0)
    study = study.varied(usd=4.0)
    assert study.folder() == folder
    results = await study.run(folder, LocalPool(slots))
    assert (results.complete, results.stopped, results.spent) == (True, None, pytest.approx(3.1))
    assert study.folder() != folder


async def test_an_interrupted_experiment_keeps_its_trials_and_its_spend(workspace, log, tmp_path):
    (hold := tmp_path / "hold").touch()
    study = await errands(workspace, log, {"cost": 0.1}, {"cost": 0.1, "hold": str(hold)}, repeats=1)
    seen = []
    running = asyncio.create_task(study.run(study.folder(), LocalPool(4), lambda done, *_: seen.append(len(done))))
    await asyncio.to_thread(wait_until, lambda: 2 in seen)
    with pytest.raises(UsageError, match="another process is running"):
        await study.run(study.folder())
    running.cancel()
    await asyncio.wait([running])
    hold.unlink()
    with pytest.raises(UsageError, match="holds another experiment"):
        await study.varied(repeats=2).run(study.folder())
    results = await study.run(study.folder())
    assert (results.complete, results.spent) == (True, pytest.approx(0.6))
    assert sorted(Counter(trial for trial, _ in attempts(log)).values()) == [1, 1, 2, 2]


@contextlib.contextmanager
def worker(address, folder):
    """A process with a home, a temporary folder and a working folder of its own."""
    folder.mkdir()
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    env |= dict.fromkeys(("HOME", "RIENDA_HOME", "TMPDIR"), str(folder / "home")) | {"TMPDIR": str(folder)}
    local = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *local, "--no-nanny", "--nthreads", "2"]
    with subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.exhaustive
async def test_on_a_cluster_each_trial_reports_once_though_a_worker_is_killed(workspace, log, tmp_path, monkeypatch):
    import distributed

    from rienda.lab.cluster import connect

    monkeypatch.setenv("OPENAI_API_KEY", "key-0123456789abcdef")
    async with contextlib.AsyncExitStack() as stack:
        scheduler = distributed.Scheduler(host="127.0.0.1", port=0, dashboard=False, dashboard_address="127.0.0.1:0")
        await stack.enter_async_context(scheduler)
        workers = {w.pid: w for w in (stack.enter_context(worker(scheduler.address, tmp_path / n)) for n in "ab")}
        await asyncio.to_thread(wait_until, lambda: len(scheduler.workers) == 2, 90)
        pool = await stack.enter_async_context(connect(scheduler.address))
        hold, reported = tmp_path / "hold", []
        study = await errands(workspace, log, {"cost": 0.01, "hold": str(hold)}, repeats=100)

        def progress(outcomes, *_):
            reported[:] = outcomes
            if len(outcomes) == 100:
                hold.touch()

        running = asyncio.create_task(study.run(tmp_path / "many", pool, progress))
        await asyncio.to_thread(
            wait_until, lambda: hold.exists() and len(attempts(log)) == len(reported) + pool.slots, 60
        )
        workers[int(attempts(log)[-1][1])].kill()
        await asyncio.to_thread(wait_until, lambda: len(scheduler.workers) == 1)
        hold.unlink()
        results = await running
        assert len(reported) == len({outcome.id for outcome in reported}) == 200
        assert results.complete
        assert len(attempts(log)) > 200
        assert {int(pid) for _, pid in attempts(log)} == set(workers)

        commit(workspace, PRICE)
        table = {"repeats": 1, "tasks": [{"name": "price", "prompt": "Make it 2.", "check": CHECK}]}
        study = await Study.prepare(build_experiment({**table, "variants": {"a": shell(FIX)}}, workspace))
        workspace.rename(tmp_path / "gone")
        assert [trial.passed for trial in (await study.run(tmp_path / "real", pool)).trials] == [True]
        leaky = study.varied(variants={"a": Variant(env={"NOTE": "key-0123456789abcdef"})})
        with pytest.raises(UsageError, match=r"OPENAI_API_KEY .* never sent"):
            await leaky.run(tmp_path / "leaky", pool)
        leaky = study.varied(variants={"a": Variant(agent="pi", args=("--api-key", "another-0123456789"))})
        with pytest.raises(UsageError, match=r"--api-key .* never sent"):
            await leaky.run(tmp_path / "flag", pool)
