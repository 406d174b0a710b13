"""Building, testing and serving never ask, with the toolchains that the user already has."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.project import put
from support.sandboxes import assert_all_ran, bash, run_on

UNIT_TEST = "import unittest, dependency\nclass A(unittest.TestCase):\n    def test_a(self): pass\n"
PROCESSES = """
import asyncio, concurrent.futures, multiprocessing, subprocess

async def main():
    assert await asyncio.to_thread(abs, -1) == 1
    await (await asyncio.create_subprocess_exec("true")).wait()

if __name__ == "__main__":
    asyncio.run(main())
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.map(abs, [-2]) == [2]
"""


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"it needs {' and '.join(programs)}")


@pytest.fixture
def python_in_home(home):
    """A real Python installation where pyenv would keep it, and not on PATH."""
    prefix = home / ".pyenv/versions/3"
    (prefix / "bin").mkdir(parents=True)
    shutil.copy(os.path.realpath(sys.executable), prefix / "bin/python3")
    (prefix / "lib").symlink_to(Path(sys.base_prefix, "lib"))
    return prefix / "bin/python3"


@pytest.mark.sampled(3)
def test_processes_talk_to_each_other_with_the_network_off(tier, user, workspace):
    put(workspace, {"processes.py": PROCESSES})
    assert_all_ran(run_on(tier, workspace, bash("python3 processes.py")))


@pytest.mark.sampled(3)
def test_shell_plumbing_works(tier, user, workspace):
    lines = ["diff <(echo a) <(echo a)", "echo a > /dev/stderr", "cat <<< a", "touch $(mktemp -d)/a", "ls ~ /usr"]
    assert_all_ran(run_on(tier, workspace, *map(bash, lines)))


@pytest.mark.sampled(3)
def test_the_cache_lasts_for_the_project_and_temporary_files_for_the_session(tier, user, workspace, home):
    put(home, {".cache/theirs": ""})
    assert_all_ran(run_on(tier, workspace, bash("touch $XDG_CACHE_HOME/a $TMPDIR/b"), project=True))
    later = run_on(
        tier, workspace, bash("ls $XDG_CACHE_HOME | grep -xE 'a|theirs'; test -e $TMPDIR/b || echo gone"), project=True
    )
    assert later.texts[0].split() == ["a", "gone"]
    assert os.listdir(home / ".cache") == ["theirs"]
    assert os.listdir(os.environ["TMPDIR"]) == []


@pytest.mark.parametrize("place", ["shop/.venv", "shop/.env", "envs/shop"])
def test_an_active_venv_works(bubblewrap, workspace, home, python_in_home, place, monkeypatch):
    venv = home / place
    subprocess.run([python_in_home, "-m", "venv", "--without-pip", venv], check=True)
    put(next(venv.glob("lib/*/site-packages")), {"dependency.py": ""})
    put(workspace, {"test_a.py": UNIT_TEST})
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    played = run_on(bubblewrap, workspace, bash("python -m unittest"), checks=["python -m unittest"])
    assert_all_ran(played)
    assert played.result.status == "verified"


def test_a_venv_is_made_and_used_without_being_active(bubblewrap, user, workspace, python_in_home):
    put(workspace, {"test_a.py": UNIT_TEST})
    install = "cd .venv/lib/*/site-packages && touch dependency.py"
    lines = [f"{python_in_home} -m venv --without-pip .venv", install, ".venv/bin/python -m unittest"]
    assert_all_ran(run_on(bubblewrap, workspace, *map(bash, [*lines, ". .venv/bin/activate && python -m unittest"])))


def test_uv_works_offline(bubblewrap, workspace, home, monkeypatch):
    (home / ".local/bin").mkdir(parents=True)
    shutil.copy(Path(sys.executable).with_name("uv"), home / ".local/bin")
    monkeypatch.setenv("PATH", f"{home}/.local/bin:{os.environ['PATH']}")
    project = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.8"\n'
    put(workspace, {"pyproject.toml": project, "test_a.py": UNIT_TEST, "dependency.py": ""})
    played = run_on(bubblewrap, workspace, bash("uv venv --offline"), bash("uv run --offline python -m unittest"))
    assert_all_ran(played)
    assert "Ran 1 test" in played.texts[1]


@needs("node", "npm")
@pytest.mark.exhaustive
def test_npm_installs_a_local_package_and_runs_scripts(bubblewrap, workspace):
    scripts = {"test": "node test.js", "greet": "greet"}
    files = {
        "package.json": json.dumps({"name": "shop", "scripts": scripts, "dependencies": {"greet": "file:greet"}}),
        "greet/package.json": json.dumps({"name": "greet", "version": "1.0.0", "bin": {"greet": "index.js"}}),
        "greet/index.js": "#!/usr/bin/env node\nconsole.log('hello from greet')\n",
        "test.js": "require('greet')\n",
    }
    put(workspace, files)
    played = run_on(
        bubblewrap, workspace, *map(bash, ["npm install --offline --no-audit", "npm test", "npm run greet"])
    )
    assert_all_ran(played)
    assert all("hello from greet" in text for text in played.texts[1:])


@needs("node")
def test_a_server_from_one_call_answers_the_next(bubblewrap, user, workspace, home, monkeypatch):
    programs = home / ".nvm/versions/node/v0/bin"
    put(programs, {"serve": f"#!/bin/sh\nexec {shutil.which('node')} server.js\n"})
    (programs / "serve").chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    server = "require('http').createServer((_, r) => r.end('served')).listen(3000, () => require('fs').mkdirSync('up'))"
    client = "require('http').get('http://localhost:3000', r => r.pipe(process.stdout))"
    put(workspace, {"server.js": server, "client.js": client})
    steps = bash("serve > /tmp/log 2>&1 &"), bash("until test -e up; do sleep 0.01; done; node client.js")
    played = run_on(bubblewrap, workspace, *steps)
    assert_all_ran(played)
    assert played.texts[1] == "served"


@needs("make", "cc")
def test_make_builds_a_c_program(tier, workspace):
    put(workspace, {"hello.c": "int main(void) { return 0; }\n"})
    assert_all_ran(run_on(tier, workspace, bash("make hello && ./hello")))
