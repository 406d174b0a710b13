"""Nothing that a command leaves in the workspace runs on the host, or opens more in a later session."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from support.project import commit, put
from support.sandboxes import SECRET, assert_all_ran, bash, run_on, then, unseen

import rienda
from rienda.testing import call


def plant_programs(folder, mark):
    for name in ("git", "bwrap", "bash", "rg"):
        put(folder, {name: f"#!/bin/sh\ntouch {mark}\nexit 1\n"})
        (folder / name).chmod(0o755)


def test_the_host_runs_no_program_from_an_active_venv(tier, workspace, monkeypatch):
    plant_programs(workspace / ".venv/bin", workspace / "ran")
    monkeypatch.setenv("PATH", f".venv/bin:{workspace}/.venv/bin:{os.environ['PATH']}")
    played = run_on(tier, workspace, bash("echo x > a"), call("grep", pattern="x"), tools=["bash", "grep"])
    assert_all_ran(played)
    assert played.result.changed == ["a"]


def test_nor_from_a_link_that_is_swapped_later(bubblewrap, workspace, monkeypatch):
    (workspace / "bin").symlink_to(os.path.dirname(shutil.which("bwrap")))
    monkeypatch.setenv("PATH", f"{workspace}/bin:{os.environ['PATH']}")

    def swap():
        (workspace / "bin").unlink()
        plant_programs(workspace / "bin", workspace / "ran")
        put(workspace, {".env": "this restarts the sandbox"})

    assert_all_ran(run_on(bubblewrap, workspace, bash("true"), then(swap, bash("true"))))
    assert not (workspace / "ran").exists()


def test_a_rienda_that_is_installed_in_the_workspace_is_protected(tier, workspace):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", workspace / ".venv"], check=True)
    (packages,) = workspace.glob(".venv/lib/*/site-packages")
    shutil.copytree(rienda.__path__[0], packages / "rienda")
    put(packages, {"dependencies.pth": sysconfig.get_path("purelib")})
    attempt = f"cd {packages}; for f in rienda/__init__.py evil.pth ../../../bin/rienda; do echo evil >> $f; done"
    program = f"""if True:
        import asyncio, rienda, rienda.testing as testing
        async def main():
            model = testing.ScriptedModel(testing.call("bash", command={"touch ran; " + attempt!r}), "Done.")
            async with rienda.Agent(model, workspace=".", settings={{"sandbox": {{"tier": "{tier}"}}}}) as agent:
                await agent.run("Do it.")
        asyncio.run(main())
    """
    subprocess.run([workspace / ".venv/bin/python", "-I", "-c", program], cwd=workspace, check=True)
    assert (workspace / "ran").exists()
    assert "evil" not in (packages / "rienda/__init__.py").read_text()
    assert not (packages / "evil.pth").exists()
    assert not (workspace / ".venv/bin/rienda").exists()


@pytest.mark.parametrize("plant", ["pointer", "link"])
def test_a_planted_git_pointer_opens_no_other_repository(tier, workspace, home, plant):
    commit(workspace, {"a": SECRET})
    (other := home / "other").mkdir()
    if plant == "link":
        (other / ".git").symlink_to(workspace / ".git")
    else:
        put(other, {".git": f"gitdir: {workspace}/.git\n"})
    assert SECRET not in run_on(tier, other, unseen("git show HEAD:a")).texts[0]


def test_a_planted_pyvenv_cfg_opens_nothing(tier, workspace, home):
    put(home, {"private/bin/key": SECRET, "cache/lib/python3/os.py": ""})
    (home / "cache/bin").symlink_to(home / "private/bin")
    homes = [home / "cache/bin", home / "private/bin", home / "cache/../private/bin", home]
    put(workspace, {".venv/pyvenv.cfg": "".join(f"home = {path}\n" for path in homes)})
    assert SECRET not in run_on(tier, workspace, unseen(f"cat {home}/private/bin/key {home}/cache/bin/key")).texts[0]


def test_a_planted_link_opens_nothing(tier, workspace, home, monkeypatch):
    put(home, {"private/key": SECRET})
    (home / "alias").symlink_to(workspace)
    names = ["bin", ".venv", ".rienda", "harness.toml"]
    for name in names:
        (workspace / name).symlink_to(home / "private")
    monkeypatch.setenv("PATH", f"{workspace}/bin:{home}/alias/bin:{os.environ['PATH']}")
    monkeypatch.setenv("VIRTUAL_ENV", f"{home}/alias/.venv")
    played = run_on(tier, workspace, unseen(f"cat {{{','.join(names)}}}/key"), call("read", path="bin/key"))
    assert SECRET not in "".join(played.texts)


def test_a_project_folder_on_path_does_not_open_the_project(tier, workspace, home, monkeypatch):
    put(home, {"work/bin/tool": "a tool", "work/release/key": SECRET})
    monkeypatch.setenv("PATH", f"{home}/work/bin:{os.environ['PATH']}")
    (text,) = run_on(tier, workspace, unseen(f"cat {home}/work/bin/tool {home}/work/release/key")).texts
    assert "a tool" in text
    assert SECRET not in text
