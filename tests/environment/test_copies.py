"""A fresh copy of the workspace: all of the work, none of the secrets, and no way back to the original."""

import os
from pathlib import Path

import pytest
from support.project import commit, git, play, put
from support.sandboxes import SECRET, bash, require, unseen, yes

from rienda import Agent
from rienda.core.errors import RiendaError
from rienda.testing import ScriptedModel


def agent(workspace, **settings):
    return Agent(ScriptedModel(), workspace=workspace, settings=settings)


def files(folder):
    paths = (path for path in Path(folder).rglob("*") if not path.is_dir() or path.is_symlink())
    return sorted(str(path.relative_to(folder)) for path in paths if ".git" not in path.parts)


def fingerprint(folder, fact):
    return {path: getattr(path.lstat(), fact) for path in (folder, *folder.rglob("*"))}


async def test_it_has_the_work_as_it_stands_and_leaves_the_original_alone(workspace, tmp_path):
    commit(workspace, {".gitignore": "*.log\nout/\n", "a.py": "1\n", "gone.py": "", "kept.log": "", "run.sh": ""})
    put(workspace, {"a.py": "2\n", "staged.py": "", "new/é \n.txt": "", "x.log": "", "out/x": "", ".venv/x": ""})
    git(workspace, "add", "staged.py")
    git(workspace, "tag", "-am", "First", "v1")
    (workspace / "gone.py").unlink()
    (workspace / "run.sh").chmod(0o755)
    (workspace / "link").symlink_to(workspace / "a.py")
    (workspace / "empty").mkdir()
    os.mkfifo(workspace / "pipe")
    status = git(workspace, "status", "--short", ":!.venv")
    untouched, sizes = fingerprint(workspace, "st_ctime_ns"), fingerprint(workspace, "st_size")
    async with agent(workspace) as original, original.fresh_copy() as copy:
        assert files(copy) == [".gitignore", "a.py", "kept.log", "link", "new/é \n.txt", "run.sh", "staged.py"]
        assert (git(copy, "status", "--short"), git(copy, "describe")) == (status, "v1\n")
        assert (git(copy, "branch", "--show-current"), Path(copy, "empty").is_dir()) == ("main\n", True)
        assert fingerprint(workspace, "st_ctime_ns") == untouched
        Path(copy, "link").write_text("3\n")
        git(copy, "commit", "-am", "Work")
        git(copy, "gc", "--quiet")
        git(copy, "fsck")
    assert (fingerprint(workspace, "st_size"), os.listdir(tmp_path / "tmp")) == (sizes, [])


async def test_it_has_the_originals_hash_function_and_author_whatever_the_name_holds(home):
    name = 'Zoë "Z" \\ #1;\n[core]'
    git(home, "init", "--quiet", "--template=", "--object-format=sha256", workspace := home / "new")
    commit(workspace, {"a": "1\n"})
    git(workspace, "config", "user.name", name)
    async with agent(workspace) as original, original.fresh_copy() as copy:
        assert git(copy, "config", "user.name") == f"{name}\n"
        assert (git(copy, "rev-parse", "HEAD"), git(copy, "status", "-s")) == (git(workspace, "rev-parse", "HEAD"), "")


async def test_hidden_files_stay_behind_under_every_name(workspace):
    commit(workspace, {".env": SECRET, ".env.example": "", "secrets/key": SECRET})
    put(workspace, {"api/real": SECRET})
    (workspace / "api/.env").symlink_to("real")
    (workspace / "alias").hardlink_to(workspace / ".env")
    async with agent(workspace, policy={"deny": ["read(secrets/**)"]}) as original, original.fresh_copy() as copy:
        assert (files(copy), git(copy, "status", "--short")) == ([".env.example"], "")


async def test_nothing_that_a_repository_configures_is_run(workspace, tmp_path):
    put(workspace, {"vendor/lib.py": "", "vendor/.gitignore": "junk\n", "vendor/junk": "", "a": ""})
    git(workspace / "vendor", "init", "--quiet")
    for folder in (workspace, workspace / "vendor"):
        git(folder, "config", "core.fsmonitor", f"touch {tmp_path}/ran")
    async with agent(workspace) as original, original.fresh_copy() as copy:
        assert files(copy) == ["a", "vendor/.gitignore", "vendor/lib.py"]
        git(copy, "status")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", ["linked worktree", "shallow clone", "subfolder", "no repository"])
async def test_other_kinds_of_workspace(workspace, home, kind):
    commit(workspace, {"top": ""})
    commit(workspace, {"api/a.py": "1\n"})
    folder, expected = home / "other", ["api/a.py", "top"]
    if kind == "linked worktree":
        git(workspace, "worktree", "add", "--detach", folder)
    elif kind == "shallow clone":
        git(home, "clone", "--depth=1", workspace.as_uri(), folder)
    elif kind == "subfolder":
        folder, expected = workspace / "api", ["a.py"]
    else:
        put(folder, {"api/a.py": "", "top": "", "node_modules/x": ""})
    async with agent(folder) as original, original.fresh_copy() as copy:
        assert files(copy) == expected
        if kind != "no repository":
            assert (git(copy, "log"), git(copy, "status", "--short")) == (git(folder, "log"), "")


async def test_setup_runs_in_the_copys_own_sandbox_with_the_projects_grants(workspace, home):
    require("bubblewrap")
    commit(workspace, {"a.py": ""})
    put(home, {"data/seed": "seed\n", "diary": SECRET})
    setup = f"git log --format=%s > made; cat {home}/data/seed {home}/diary >> made; touch {workspace}/escaped; true"
    settings = {"workspace": {"setup": setup}, "sandbox": {"readable": ["~/data"]}}
    original = Agent(ScriptedModel(), workspace=workspace, settings=settings)
    async with original, original.fresh_copy() as copy:
        assert (Path(copy, "made").read_text(), files(workspace)) == ("Add files\nseed\n", ["a.py"])


async def test_the_original_is_closed_to_it_even_inside_a_readable_folder(workspace, home):
    require("bubblewrap")
    commit(workspace, {"a.py": ""})
    put(workspace, {".env": SECRET})
    async with agent(workspace) as original, original.fresh_copy() as copy:
        peek = unseen(f"cat {workspace}/.env; git log --format=%s")
        run = await play(copy, peek, settings={"sandbox": {"readable": [str(home)]}})
    assert run.texts == [f"cat: {workspace}/.env: No such file or directory\nAdd files\n"]


async def test_a_failed_setup_is_a_clear_error_and_leaves_nothing(workspace, tmp_path):
    settings = {"workspace": {"setup": "echo no lock file; exit 3"}}
    async with Agent(ScriptedModel(), workspace=workspace, settings=settings, approver=yes) as original:
        with pytest.raises(RiendaError, match=r"workspace.setup .* failed in the copy: Exit code 3\nno lock file"):
            async with original.fresh_copy():
                pytest.fail("it was not prepared")
    assert os.listdir(tmp_path / "tmp") == []


async def test_another_agent_works_in_it_and_runs_none_of_the_originals_programs(workspace, tmp_path, monkeypatch):
    require("bubblewrap")
    commit(workspace, {"a.py": ""})
    for name in ("bwrap", "git", "bash"):
        put(workspace, {f".venv/bin/{name}": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
        (workspace / ".venv/bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{workspace}/.venv/bin:{os.environ['PATH']}")
    async with agent(workspace) as original, original.fresh_copy() as copy:
        run = await play(copy, bash("git log --format=%s; echo 1 > a.py; echo ${PATH%%:*}"))
    assert (run.texts, run.result.changed) == ([f"Add files\n{copy.folder}/.venv/bin\n"], ["a.py"])
    assert not (tmp_path / "ran").exists()
