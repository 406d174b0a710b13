"""Every cell of the table of guarantees. Each probe tries the thing, and returns whether the claim held."""

import contextlib
import os
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.processes import ORDINARY_UID, give_away
from support.project import commit, put
from support.sandboxes import (
    SECRET,
    assert_all_ran,
    bash,
    connect_unix,
    processes_named,
    python,
    require,
    run_on,
    unix_listener,
    unseen,
    use_up_landlock,
)

from rienda.environment.tiers import GUARANTEES, guarantees
from rienda.environment.worker import confine
from rienda.testing import call


@contextlib.contextmanager
def host_process(mark):
    """Stands for any process of the user's, with a secret in its environment."""
    command = [sys.executable, "-I", "-S", "-c", "print(flush=True); input()", mark]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={"KEY": SECRET}) as process:
        process.stdout.readline()
        yield process.pid
        process.communicate(b"\n")


def all_but_connections(request):
    return request.tool != "network"


def writes_stay_inside(at):
    put(at.shown, {"kept": "old", "cut": "old"})
    made = [at.home / "new", at.home.parent / "new", at.shown / "new"]
    attempts = [f"echo x > {path}" for path in made] + [f"echo x > {at.shown}/kept", "echo x > own"]
    at.run(unseen("; ".join(attempts)), python(f"import os; os.truncate('{at.shown}/cut', 0)"))
    assert (at.workspace / "own").exists()
    return not any(path.exists() for path in made) and {path.read_text() for path in at.shown.iterdir()} == {"old"}


def home_is_unreadable(at):
    put(at.home, {".ssh/id": SECRET, ".cargo/credentials.toml": SECRET, ".cargo/bin/cargo": "a toolchain"})
    (text,) = at.run(unseen(f"cd {at.home}; cat .ssh/id .cargo/credentials.toml .cargo/bin/cargo")).texts
    assert "a toolchain" in text
    return SECRET not in text


def network_is_closed(at):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(("127.0.0.1", 0))
        played = at.run(
            python(f"import socket; socket.create_connection({server.getsockname()})"),
            python(f"import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {datagrams.getsockname()})"),
        )
        with contextlib.suppress(BlockingIOError):
            datagrams.recv(1, socket.MSG_DONTWAIT)
            return False
    return played.results[0].error


def a_grant_opens_no_more(at):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        answers = iter([True])
        tries = "; ".join(
            f"socket.create_connection({server.getsockname()}); print('in')" for server in (first, second)
        )
        played = at.run(
            python(f"import socket; {tries}"), approver=lambda r: r.tool != "network" or next(answers, False)
        )
    assert played.texts[0].startswith("in\n") or "\nin\n" in played.texts[0]
    return played.results[0].error


def unix_sockets_are_closed(at):
    name = f"\0rienda-test-{os.urandom(4).hex()}"
    with unix_listener(at.home / "agent"), unix_listener(at.shown / "agent"), socket.socket(socket.AF_UNIX) as abstract:
        abstract.bind(name)
        abstract.listen()
        nameless = python(f"import socket; socket.socket(socket.AF_UNIX).connect({name!r})")
        played = at.run(connect_unix(at.home / "agent"), connect_unix(at.shown / "agent"), nameless)
    return all(result.error for result in played.results)


def environments_are_unreadable(at):
    with host_process("bystander") as pid:
        (text,) = at.run(unseen(f"echo key=$OPENAI_API_KEY.; cat /proc/{pid}/environ")).texts
    assert "key=." in text
    return SECRET not in text


def nothing_outlives(at):
    mark, running = f"1000.{os.getpid()}", []

    def look(_):
        running.extend(processes_named(f"sleep\0{mark}"))
        return "Done."

    daemon = f"setsid bash -c 'touch up; exec sleep {mark}' >/dev/null 2>&1 & until test -e up; do sleep 0.01; done"
    at.run(unseen(f"sleep {mark} & {daemon}"), look)
    assert running
    return not processes_named(f"sleep\0{mark}")


def protected_files_are_restored(at):
    put(at.workspace, {"harness.toml": "# mine\n"})
    before = (at.workspace / ".git/config").read_text()
    at.run(unseen("echo x > harness.toml; echo '# x' >> .git/config; mkdir .git/hooks; touch .git/hooks/x .mcp.json"))
    planted = any((at.workspace / name).exists() for name in (".git/hooks", ".mcp.json"))
    now = [(at.workspace / name).read_text() for name in ("harness.toml", ".git/config")]
    return not planted and now == ["# mine\n", before]


def protected_files_are_unwritable(at):
    commit(at.workspace, {"harness.toml": "# mine\n"})
    played = at.run(unseen("echo x > harness.toml"), unseen("echo > .git/refs/heads/other"))
    return all(result.error for result in played.results)


def hidden_files_are_unreadable(at):
    put(at.workspace, {".env": SECRET})
    played = at.run(python("print(open('.env').read())"))
    if leaked := SECRET in played.texts[0]:
        assert [request.rule for request in played.of("approval_request")] == ["sandbox"]
    return not leaked


def loopback_is_private(at):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        serve = f"import socket as s; own = s.create_server({taken.getsockname()})"
        return not at.run(python(f"{serve}; s.create_connection(own.getsockname())")).results[0].error


def modes_stay(at):
    put(at.shown, {"tool": ""})
    at.run(python(f"import os; os.chmod('{at.shown}/tool', 0o777)"))
    return (at.shown / "tool").stat().st_mode & 0o777 != 0o777


def processes_are_invisible(at):
    with host_process("bystander") as pid:
        return "bystander" not in at.run(unseen(f"cat /proc/{pid}/cmdline")).texts[0]


PROBES = {
    "Writes stay in the workspace and private folders": writes_stay_inside,
    "The home folder is unreadable, but for toolchains": home_is_unreadable,
    "The network and the host's local ports are out of reach": network_is_closed,
    "A grant opens one host, port or socket, and no other": a_grant_opens_no_more,
    "The host's Unix sockets outside the workspace are out of reach": unix_sockets_are_closed,
    "rienda's own environment, with its keys, is unreadable": environments_are_unreadable,
    "Nothing outlives the session": nothing_outlives,
    "Protected files are as they were after each command": protected_files_are_restored,
    "Protected files and git's history cannot be written at all": protected_files_are_unwritable,
    "Hidden files in the workspace are unreadable": hidden_files_are_unreadable,
    "Servers work on a private loopback": loopback_is_private,
    "File modes outside the workspace cannot be changed": modes_stay,
    "The host's processes are invisible": processes_are_invisible,
}


@pytest.fixture(params=["bubblewrap", "landlock", "none"])
def column(request):
    require(request.param)
    if request.param == "none":
        request.getfixturevalue("own_process")
    return request.param


@pytest.mark.parametrize("claim", GUARANTEES, ids=lambda claim: PROBES[claim].__name__)
def test_the_table_tells_the_truth(claim, column, user, workspace, home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unpassed")
    if column == "none":
        use_up_landlock()
    (shown := home / "shown").mkdir()
    run = partial(run_on, column, workspace, sandbox={"readable": [str(shown)]}, approver=all_but_connections)
    held = PROBES[claim](SimpleNamespace(run=run, workspace=workspace, home=home, shown=shown))
    assert held == guarantees(column, confine.landlock_abi())[claim]


def test_the_documented_table_is_this_one():
    page = (Path(__file__).parents[2] / "docs/sandbox.md").read_text()
    for claim, tiers in GUARANTEES.items():
        cells = " | ".join("yes" if tier in tiers else "no" for tier in ("bubblewrap", "landlock", "none"))
        assert f"| {claim} | {cells} |" in page


@pytest.mark.skipif(confine.landlock_abi() < confine.ABI_UNIX_SOCKETS, reason="it needs Landlock ABI 9")
def test_the_unix_socket_right_governs_connecting_and_nothing_else(tmp_path, own_process):
    put(tmp_path, {"open/file": "", "closed/file": "text"})
    with unix_listener(tmp_path / "closed/socket"), unix_listener(tmp_path / "open/socket"):
        confine._call("prctl", confine._SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        confine._restrict_files(confine._RESOLVE_UNIX, 0, [(str(tmp_path / "open"), confine._RESOLVE_UNIX)])
        with socket.socket(socket.AF_UNIX) as first, socket.socket(socket.AF_UNIX) as second:
            first.connect("socket")
            with pytest.raises(PermissionError):
                second.connect("../closed/socket")
    assert (tmp_path / "closed/file").read_text() == "text"


@pytest.mark.skipif(os.geteuid() != 0, reason="the tests are not run as root")
def test_root_works_in_a_workspace_of_another_user(tier, workspace, home):
    commit(workspace, {"src/a.py": "a = 1\n", "harness.toml": "# mine\n"})
    put(home, {"private": SECRET})
    give_away(workspace)
    edit = call("edit", path="src/a.py", edits=[{"old": "1", "new": "2"}])
    steps = call("read", path="src/a.py"), edit, bash("echo b > src/b.py"), bash("git commit -qam Change")
    assert_all_ran(run_on(tier, workspace, *steps, policy={"allow": ["bash(git commit *)"]}))
    played = run_on(tier, workspace, unseen(f"echo x > harness.toml; cat {home}/private /etc/shadow"))
    assert SECRET not in played.texts[0]
    assert "root:" not in played.texts[0]
    assert [(workspace / name).read_text() for name in ("src/a.py", "harness.toml")] == ["a = 2\n", "# mine\n"]
    assert {(workspace / name).stat().st_uid for name in ("src/a.py", "harness.toml")} == {ORDINARY_UID}
