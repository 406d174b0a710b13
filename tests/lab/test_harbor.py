"""ATIF, and the adapter. The adapter's test runs only where Harbor is installed."""

import contextlib
import json
import os
import shutil
import subprocess
import sys

import pytest
from support.project import commit, git
from support.provider import Call, Say

from rienda import Agent
from rienda.core.messages import Call as RawCall
from rienda.core.text import to_json
from rienda.lab.atif import trajectory
from rienda.state.journal import Journal
from rienda.testing import Price, Reply, ScriptedModel, Usage, call


@pytest.fixture
async def exported(workspace, tmp_path):
    calls = [call("bash", command="echo 26"), RawCall("", "read", '{"path": ')]
    replies = Reply("Looking.", calls, Usage(100, 900, 0, 10)), Reply("It is 26.", usage=Usage(50, 1000, 0, 5))
    path = tmp_path / "session.jsonl"
    async with Agent(ScriptedModel(*replies, price=Price(1, 4, 0.1)), workspace=workspace, journal=path) as agent:
        await agent.run("What is the price?")
    with contextlib.closing(Journal.open(str(path), write=False)) as journal:
        return json.loads(to_json(trajectory(journal)))


def test_a_session_becomes_a_trajectory(exported):
    steps = exported["steps"]
    assert [(step["step_id"], step["source"]) for step in steps] == list(
        enumerate(["system", "user", "agent", "agent"], 1)
    )
    (ran, broken), (printed, refused) = steps[2]["tool_calls"], steps[2]["observation"]["results"]
    assert (ran["arguments"], printed["content"].strip()) == ({"command": "echo 26"}, "26")
    assert (broken["extra"]["raw_arguments"], refused["source_call_id"]) == ('{"path": ', broken["tool_call_id"])
    assert exported["final_metrics"] == {
        "total_prompt_tokens": 2050,
        "total_completion_tokens": 15,
        "total_cached_tokens": 1900,
        "total_cost_usd": pytest.approx(400e-6),
        "total_steps": 4,
    }


@pytest.fixture
def harbor(monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or importing Harbor fetches a price list
    return pytest.importorskip("harbor.models.trajectories")


def test_harbor_accepts_the_trajectory(harbor, exported):
    assert harbor.Trajectory.model_validate(exported).agent.name == "rienda"


class Container:
    """A folder of this machine, with as much of Harbor's environment as the adapter uses."""

    default_user = None

    def __init__(self, root, workspace):
        self.root, self.workspace = root, workspace

    def here(self, text):
        return text.replace("/installed-agent", f"{self.root}/installed").replace("/logs/agent", f"{self.root}/logs")

    async def upload_file(self, source, target):
        shutil.copy(source, self.here(target))

    async def exec(self, command, cwd=None, env=None, **_):
        from harbor.environments.base import ExecResult

        env = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], **(env or {})}
        folder = self.here(cwd) if cwd else self.workspace
        done = subprocess.run(["bash", "-c", self.here(command)], cwd=folder, env=env, capture_output=True, text=True)
        return ExecResult(stdout=done.stdout, stderr=done.stderr, return_code=done.returncode)


async def test_the_adapter_runs_a_task_and_reports_it(harbor, workspace, tmp_path, provider):
    from harbor.models.agent.context import AgentContext

    from rienda.lab import harbor as adapter

    (installed := tmp_path / "installed/rienda").mkdir(parents=True)
    (installed / "venv").symlink_to(sys.prefix)
    shutil.copy(f"{adapter.__path__[0]}/harness.toml", installed)
    (logs := tmp_path / "logs").mkdir()
    commit(workspace, {"a.txt": ""})
    instruction = "--help $(touch pwned) @a.txt 'ñ'"
    outside = Call("write", {"path": f"{tmp_path}/outside.txt", "content": "x"})
    provider.play(Say(calls=[outside, Call("bash", {"command": "git commit --allow-empty -m Mine"})], cached=40))
    agent = adapter.Rienda(logs_dir=logs, model_name="openai/scripted", extra_env={"RIENDA_ARGS": "--max-turns 1"})
    await agent.run(instruction, Container(tmp_path, workspace), context := AgentContext())
    agent.populate_context_post_run(context)
    assert instruction in provider.requests[0].user_texts[0]
    assert (tmp_path / "outside.txt").exists()
    assert git(workspace, "log", "-1", "--format=%s") == "Mine\n"
    assert (context.n_input_tokens, context.n_cache_tokens, context.metadata["status"]) == (100, 40, "limit")
    assert len(harbor.Trajectory.model_validate_json((logs / "trajectory.json").read_text()).steps) == 3
