"""The profile that a Mac would be given. It is read here as Seatbelt is documented to read it; no Mac runs it."""

import json
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.project import play, put
from support.sandboxes import bash, processes_named

from rienda.core.boundary import Grant
from rienda.core.globs import Glob, is_under
from rienda.environment.repository import find_repository
from rienda.environment.seatbelt import Profile, regex
from rienda.environment.survey import Survey
from rienda.harness.boundaries import build_boundary, build_policy
from rienda.harness.layers import combine

HOSTILE = 'a "b" \\ (allow default) $x [y]+ ;é\n'


def parse(text):
    stack = [[]]
    for token in re.findall(r'"[^"]*"|[()]|[^\s()]+', text):
        if token == "(":
            stack.append([])
        elif token == ")":
            done = stack.pop()
            stack[-1].append(done)
        else:
            stack[-1].append(token.strip('"'))
    (forms,) = stack
    return forms


def allows(profile, operation, subject):
    """The last rule that matches decides."""

    def matches(test):
        kind, *arguments = test
        if kind.startswith("require-"):
            return all(map(matches, arguments)) == (kind == "require-all")
        value = profile.parameters[arguments[-1][1]] if isinstance(arguments[-1], list) else arguments[-1]
        if kind == "regex":
            return bool(re.search(value, subject))
        return is_under(subject, value) if kind == "subpath" else subject == value

    verdict = None
    for action, *rest in parse(profile.text)[1:]:
        names, tests = [r for r in rest if isinstance(r, str)], [r for r in rest if isinstance(r, list)]
        named = any(
            name in ("default", operation) or (name[-1] == "*" and operation.startswith(name[:-1])) for name in names
        )
        if named and (not tests or any(map(matches, tests))):
            verdict = action
    return verdict == "allow"


def profile_of(workspace, grants=(), **options):
    settings = combine([{"policy": {"deny": ["read(config/secrets/**)"]}, "sandbox": {"readable": ["~/data"]}}])
    folder = str(workspace)
    boundary = build_boundary(settings, build_policy(settings, folder), folder, find_repository(folder), (), ())
    survey = Survey(boundary)
    try:
        return Profile(boundary.widened(grants), survey.hits(), **options)
    finally:
        survey.close()


def access(profile, path):
    return "r" * allows(profile, "file-read-data", str(path)) + "w" * allows(profile, "file-write-data", str(path))


@pytest.mark.parametrize("name", ["shop", HOSTILE])
def test_it_gives_what_the_boundary_gives_whatever_the_workspace_is_called(home, name):
    put(workspace := home / name, {".git/HEAD": "", ".env": "", "config/secrets/key": "", "api/real": ""})
    (workspace / "api/.env.local").symlink_to("real")
    profile = profile_of(workspace)
    expected = {
        "src/a.py": "rw",
        ".env.example": "rw",
        ".environment": "rw",
        ".git/hooks/pre-commit": "r",
        "harness.toml": "r",
        "Harness.TOML": "r",
        ".env": "",
        "not/yet/.env.prod": "w",
        "api/real": "",
        "config/secrets/key": "",
    }
    assert {path: access(profile, workspace / path) for path in expected} == expected
    assert [access(profile, path) for path in (home / ".ssh/id", home / "data/x", f"{workspace}2/x")] == ["", "r", ""]
    assert [allows(profile, "file-write-unlink", f"{workspace}/{f}") for f in ("config", "src")] == [False, True]
    assert str(home) not in profile.text
    assert f"={workspace}" in "\0".join(profile.command)


def test_a_grant_lifts_only_the_shield_that_it_names(workspace):
    put(workspace, {".env": "", ".env.prod": ""})
    git, env = f"{workspace}/.git", f"{workspace}/.env"
    profile = profile_of(workspace, [Grant(git, git, "write"), Grant(env, env, "read")])
    expected = {".git/index": "rw", ".git/config": "r", ".git/hooks/x": "r", ".env": "r", ".env.prod": ""}
    assert {path: access(profile, workspace / path) for path in expected} == expected


def test_only_the_given_ports_can_be_reached(workspace):
    profile = profile_of(workspace, ports=[4242])
    places = ("localhost:4242", "localhost:5432", "example.com:4242", "/var/run/docker.sock", f"{workspace}/s.sock")
    assert [allows(profile, "network-outbound", place) for place in places] == [True, False, False, False, True]
    assert not allows(profile, "mach-lookup", "com.apple.SecurityServer")


NAMES = st.text("ab.+($", min_size=1, max_size=3).filter(lambda name: name.strip("."))
PARTS = st.lists(
    st.sampled_from(["a", "b", ".b", "+", "(", "$", "*", "?", "[ab]", "[!a]", "[a-b]"]), min_size=1, max_size=3
)


@given(
    st.lists(st.just("**") | PARTS.map("".join), min_size=1, max_size=3).map("/".join),
    st.lists(st.lists(NAMES, min_size=1, max_size=4).map("/".join), min_size=10, max_size=20),
)
def test_a_pattern_means_the_same_as_a_posix_expression(pattern, names):
    glob, paths = Glob.parse(pattern, "/w.(x)"), [f"/w.(x)/{name}" for name in names]
    found = subprocess.run(["grep", "-E", regex(glob)], input="\n".join(paths), capture_output=True, text=True)
    assert (found.stdout.split(), found.stderr) == (list(filter(glob.matches, paths)), "")


@pytest.fixture
def like_a_mac(tmp_path, monkeypatch):
    """A stand-in for sandbox-exec that confines nothing. It keeps its arguments, and takes Linux from the worker."""
    program = f"""#!{sys.executable}
import json, os, sys
json.dump(sys.argv[1:], open({str(tmp_path / "arguments")!r}, "w"))
worker = sys.argv[sys.argv.index("--") + 1 :]
worker[-2] = "import os, sys; sys.platform = 'darwin'; del os.waitid; " + worker[-2]
os.execv(worker[0], worker)
"""
    (path := tmp_path / "sandbox-exec").write_text(program)
    path.chmod(0o755)
    monkeypatch.setattr("rienda.environment.seatbelt.PROGRAM", str(path))
    return lambda: json.loads((tmp_path / "arguments").read_text())


async def test_the_worker_runs_under_it_and_only_it_can_use_the_proxy(workspace, like_a_mac, closed_port):
    put(workspace, {".env": ""})
    ask = f"curl -s -o /dev/null -w '%{{http_code}} ' --noproxy '' http://127.0.0.1:{closed_port}"
    steps = (
        bash(f"{ask}; {ask} -x ${{http_proxy#*@}}; echo ${{http_proxy##*:}}"),
        bash(f"exec -a {workspace} sleep 99 &"),
    )
    run = await play(workspace, *steps, settings={"sandbox": {"tier": "seatbelt"}})
    refused, anonymous, port = run.texts[0].split("\n")[0].split()
    assert (run.result.sandbox, refused, anonymous) == ("seatbelt", "403", "407")
    assert f'(remote tcp "localhost:{port}")' in like_a_mac()[1]
    assert "Still running" in run.texts[1]
    assert not processes_named(str(workspace))
