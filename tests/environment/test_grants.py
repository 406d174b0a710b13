"""A yes opens what the question named, for that call. Settings widen the boundary, and read-only mode narrows it."""

import pytest
from support.project import commit, put
from support.sandboxes import SECRET, bash, python, require, run_on, unseen, yes

from rienda.testing import call


def opens(played):
    return [request.opens for request in played.of("approval_request")]


def test_a_read_grant_opens_one_file_for_one_call(tier, user, workspace, home):
    put(home, {"notes/a": "granted", "notes/b": SECRET})
    rest = f"$(echo cat) {home}/notes/b; f={home}/notes/a; echo x > $f"
    steps = call("read", path="~/notes/a"), bash(f"cat {home}/notes/a; {rest}"), unseen(f"cat {home}/notes/a")
    played = run_on(tier, workspace, *steps, approver=yes)
    assert opens(played) == [(f"read {home}/notes/a",)] * 2
    assert ["granted" in text for text in played.texts] == [True, True, False]
    assert SECRET not in played.texts[1]
    assert (home / "notes/a").read_text() == "granted"


def test_a_write_grant_opens_the_folder_that_it_names_for_one_call(tier, user, workspace, home):
    (home / "out").mkdir()
    steps = call("write", path="~/out/a", content="a"), bash(f"echo > {home}/out/b; f={home}/c; echo > $f")
    played = run_on(tier, workspace, *steps, unseen(f"echo > {home}/out/d"), approver=yes)
    assert opens(played) == [(f"write {home}/out",)] * 2
    assert sorted(path.name for path in (home / "out").iterdir()) == ["a", "b"]
    assert not (home / "c").exists()


def test_leave_to_read_a_hidden_file_is_no_leave_to_write_it_or_read_another(bubblewrap, workspace):
    put(workspace, {".env": "granted", ".env.local": SECRET})
    steps = call("read", path=".env"), bash("cat .env; f=.env; cat $f.local; echo x > $f"), unseen("cat .env")
    played = run_on(bubblewrap, workspace, *steps, approver=yes)
    assert ["granted" in text for text in played.texts] == [True, True, False]
    assert SECRET not in played.texts[1]
    assert (workspace / ".env").read_text() == "granted"


@pytest.mark.parametrize("exists", [True, False])
def test_a_granted_change_to_a_protected_file_stands_and_no_other(tier, workspace, exists):
    put(workspace, {".mcp.json": "{}", **({"harness.toml": "# old\n"} if exists else {})})
    line = "echo '# new' > harness.toml; for f in .mcp.json opencode.json; do echo x > $f; done"
    run_on(tier, workspace, bash("sleep 100 &"), bash(line), unseen("echo x >> harness.toml"), approver=yes)
    assert [(workspace / name).read_text() for name in ("harness.toml", ".mcp.json")] == ["# new\n", "{}"]
    assert not (workspace / "opencode.json").exists()


def test_a_granted_write_tool_call_stands_while_a_job_runs(tier, workspace):
    steps = bash("sleep 100 &"), call("write", path=".rienda/a/b.md", content="new"), bash("true")
    assert run_on(tier, workspace, *steps, approver=yes).result.warnings == []
    assert (workspace / ".rienda/a/b.md").read_text() == "new"


def test_a_grant_on_the_home_folder_does_not_open_riendas_own(bubblewrap, workspace, home):
    put(home, {".rienda/notes": SECRET})
    line = "echo > ~/new; f=~/.rienda/notes; cat $f; echo x > $f"
    played = run_on(bubblewrap, workspace, bash(line), approver=yes, project=True)
    assert (home / "new").exists()
    assert SECRET not in played.texts[0]
    assert (home / ".rienda/notes").read_text() == SECRET


def test_settings_widen_the_boundary(tier, workspace, home, monkeypatch):
    put(home, {"in/a": "text", "out/old": ""})
    monkeypatch.setenv("APP_MODE", "passed")
    monkeypatch.setenv("OTHER", "unpassed")
    sandbox = {"readable": ["~/in"], "writable": ["~/out"], "env": ["APP_*", "SET=set"]}
    line = f"cp {home}/in/a {home}/out/a; echo $APP_MODE $SET $OTHER"
    played = run_on(tier, workspace, bash(line), unseen(f"echo > {home}/in/a"), sandbox=sandbox)
    assert played.texts[0].strip() == "passed set"
    assert (home / "in/a").read_text() == (home / "out/a").read_text() == "text"


def test_the_sandbox_enforces_read_only_mode(tier, user, workspace, home):
    commit(workspace, {"a": "old"})
    (home / "out").mkdir()
    attempts = map(unseen, ["echo x > a", "touch b", "rm a", "git tag v1", f"touch {home}/out/c"])
    options = {"policy": {"mode": "read-only"}, "sandbox": {"writable": ["~/out"]}}
    played = run_on(tier, workspace, *attempts, unseen("cp a $TMPDIR/a && git log"), **options)
    assert [result.error for result in played.results] == [True] * 5 + [False]
    assert played.result.denied == played.result.changed == []


def test_a_blocked_write_names_its_cause_and_remedy_and_is_not_run_again(tier, workspace, home):
    (home / "shown").mkdir()
    attempt = python(f"open('count', 'a').write('x'); open('{home}/shown/a', 'w')")
    played = run_on(tier, workspace, attempt, approver=yes, sandbox={"readable": ["~/shown"]})
    assert "[The sandbox" in played.texts[0]
    assert "sandbox.writable" in played.result.warnings[0]
    assert (workspace / "count").read_text() == "x"


def test_a_blocked_socket_is_explained(workspace):
    require("landlock")
    played = run_on("landlock", workspace, python("import socket; socket.socket()"))
    assert "no network" in played.texts[0]
    assert played.result.status == "blocked"
    assert "bubblewrap" in played.result.warnings[0]


def test_a_folder_that_cannot_be_moved_is_explained(bubblewrap, workspace):
    put(workspace, {"app/.env": SECRET})
    assert "folders above them" in run_on(bubblewrap, workspace, bash("mv app web")).texts[0]


def test_an_ordinary_failure_is_not_blamed_on_the_sandbox(tier, workspace):
    played = run_on(tier, workspace, bash("cat missing"))
    assert "sandbox" not in played.texts[0]
    assert played.result.warnings == []
