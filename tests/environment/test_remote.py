"""Tools and checks on another machine. The host's folder and the other side's are two different ones throughout."""

import ast
import os
import signal
from pathlib import Path

import pytest
from support.project import commit, git, play, play_project, put, rienda, rienda_here, start_rienda, wait_until
from support.provider import Call
from support.sandboxes import SECRET, bash, processes_named
from support.sshd import running_sshd

from rienda import Agent, SessionChoice
from rienda.cli.demo import PROMPT, write_cart
from rienda.core.errors import Disconnected, UsageError
from rienda.environment import remote
from rienda.testing import ScriptedModel, call

FIX = {"old": "amount * quantity * self.percent_off", "new": "amount * self.percent_off"}
EDIT = Call("edit", {"path": "cart.py", "edits": [FIX]})
UNITTEST = "python3 -B -m unittest"


@pytest.fixture
def there(tmp_path):
    """The workspace on the other side, in that side's home folder."""
    (folder := tmp_path / "machine" / "app").mkdir(parents=True)
    return folder


@pytest.fixture
def sshd(there):
    with running_sshd(there.parent) as server:
        yield server


@pytest.fixture
def sandbox(there):
    """Like `docker exec -i`, this command passes its arguments on as they are."""
    return {"command": ["env", f"HOME={there.parent}"], "workspace": "~/app"}


@pytest.fixture
def elsewhere(workspace, sandbox):
    def run(*steps, settings=None, **options):
        return play(workspace, *steps, settings={"sandbox": sandbox, **(settings or {})}, **options)

    return run


def over_ssh(home, sshd, there):
    command = [*sshd.command, "server"]
    with open(home / ".rienda/harness.toml", "a") as settings:
        settings.write(f"[sandbox]\ncommand = {command!r}\nworkspace = '{there}'\n")


def changes(result):
    return [(file.path, file.kind, file.added, file.removed) for file in result.files]


def test_the_cart_is_fixed_through_ssh(workspace, there, home, sshd, provider):
    write_cart(there)
    over_ssh(home, sshd, there)
    put(workspace, {"harness.toml": f'[[checks]]\nrun = "{UNITTEST}"\npaths = ["*.py"]\n'})
    provider.play(Call("bash", {"command": f"{UNITTEST}; env"}), Call("read", {"path": "cart.py"}), EDIT, "Fixed.")
    done = rienda(workspace, "--mode", "json", "--trust", "-p", PROMPT)
    assert (done.code, done.end["status"], done.end["sandbox"]) == (0, "verified", "remote")
    assert done.end["files"] == [{"path": "cart.py", "kind": "modified", "added": 1, "removed": 1, "test": False}]
    first = next(event["text"] for event in done.events if event["type"] == "tool_result")
    assert "FAILED (failures=1)" in first
    assert "SSH_CONNECTION=127.0.0.1" in first
    assert "API_KEY" not in first
    assert FIX["new"] in (there / "cart.py").read_text()
    assert (sorted(os.listdir(workspace)), sshd.logins) == ([".git", "harness.toml"], 1)


def test_a_dropped_connection_is_an_error_and_the_session_resumes(workspace, there, home, sshd, provider):
    write_cart(there)
    over_ssh(home, sshd, there)
    slow = f"echo note > notes.txt; exec -a {there}/slow sleep 600"
    provider.play(Call("bash", {"command": slow}), EDIT, "Fixed.")
    with start_rienda(workspace, "-p", PROMPT, "--check", UNITTEST) as running:
        wait_until((there / "notes.txt").exists)
        for client in set(processes_named(str(sshd.config))):
            os.kill(client, signal.SIGTERM)
        complaint = running.communicate(timeout=60)[1].decode()
    assert (running.returncode, len(provider.requests)) == (1, 1)
    assert "error: the connection through `ssh -F" in complaint
    assert "`rienda -c` resumes" in complaint
    wait_until(lambda: not processes_named(f"{there}/slow"))
    done = rienda_here(workspace, "--mode", "json", "-c", "-p", "Go on.")
    assert (done.end["status"], done.end["changed"]) == ("verified", ["cart.py", "notes.txt"])


async def test_a_connection_that_falls_silent_is_given_up(elsewhere, monkeypatch):
    monkeypatch.setattr("rienda.environment.remote.link._PULSE_SECONDS", 0.05)
    monkeypatch.setattr("rienda.environment.link._STOP_SECONDS", 0.3)

    def freeze(_request):
        monkeypatch.setattr("rienda.environment.remote.link._SILENCE_SECONDS", 0.3)
        return bash("sleep 0.2; kill -STOP $PPID")

    run = await elsewhere(bash("true"), freeze)
    assert (run.result.status, "no answer for" in run.result.reason) == ("error", True)


async def test_the_next_run_of_an_open_agent_connects_again(workspace, sandbox):
    model = ScriptedModel(bash("kill -9 $PPID"), bash("echo back"), "Done.")
    async with Agent(model, workspace=workspace, settings={"sandbox": sandbox}) as agent:
        assert [(await agent.run("Go.")).status for _ in range(2)] == ["error", "unverified"]


@pytest.mark.parametrize("with_git", [True, False])
async def test_changes_are_listed_there_and_select_the_checks(elsewhere, there, with_git):
    files = {
        "api/a.py": "1\n2\n",
        "api/gone.py": "1\n2\n3",
        "web/b.ts": "1\n",
        "same.txt": "1\n",
        ".gitignore": "out\n",
    }
    put(there, files)
    if with_git:
        git(there, "init", "--quiet")
        commit(there, files)
    script = "echo 3 >> api/a.py; rm api/gone.py; echo x > api/new.py; touch same.txt out; mkdir .venv; touch .venv/x"
    checks = [{"name": name, "run": "test -f api/new.py", "paths": [f"{name}/**"]} for name in ("api", "web")]
    run = await elsewhere(
        bash(script), call("write", path="node_modules/y", content="y\n"), settings={"checks": checks}
    )
    assert changes(run.result) == [
        ("api/a.py", "modified", None, None),
        ("api/gone.py", "deleted", 0, 3),
        ("api/new.py", "added", 1, 0),
        ("node_modules/y", "added", 1, 0),
        *([] if with_git else [("out", "added", 0, 0)]),
    ]
    assert [(check.name, check.passed) for check in run.result.checks] == [("api", True)]


async def test_where_changes_cannot_be_listed_the_run_says_so_and_every_check_is_due(elsewhere, monkeypatch):
    monkeypatch.setattr("rienda.environment.remote.sandbox._LISTING_SECONDS", 0)
    run = await elsewhere(bash("touch a"), settings={"checks": [{"run": "true", "paths": ["web/**"]}]})
    assert (run.result.status, "could not be listed" in run.result.warnings[0]) == ("verified", True)


async def test_rules_are_judged_on_paths_as_they_resolve_there(elsewhere, there, workspace):
    put(there, {".env": SECRET, "secrets/key": SECRET, "../private/diary": SECRET, "plain": "fine"})
    for name, target in {"a": ".env", "b": "secrets", "c": "../private", "d": "plain"}.items():
        (there / name).symlink_to(target)
    (workspace / "d").symlink_to(".env")
    steps = call("read", path="a"), bash("cd b && cat key"), call("read", path="c/diary"), call("read", path="d")
    run = await elsewhere(*steps, settings={"policy": {"deny": ["read(secrets/**)", "read(~/private/**)"]}})
    rules = [denial.rule for denial in run.result.denied]
    assert (rules, run.texts[-1]) == (["hidden: .env", "deny: read(secrets/**)", "deny: read(~/private/**)"], "fine")


async def test_an_artifact_can_be_read_there(elsewhere, there):
    def saved(request):
        return next(m.text for m in request.messages if "whole output" in m.text).split(" is in ")[1].split("]")[0]

    run = await elsewhere(
        bash("seq 100000"),
        lambda request: call("read", path=saved(request), offset=50_000, limit=1),
        lambda request: bash(f"grep -H ^60000 {saved(request)}"),
    )
    copy, _, line = run.texts[2].strip().partition(":")
    assert (run.texts[1].split("\n")[0], line) == ("50000", "60000")
    assert "/artifacts-0/" in copy
    assert not os.path.exists(copy)


async def test_the_working_folder_is_the_other_sides_and_instructions_are_the_hosts(workspace, there, sandbox):
    put(workspace, {"AGENTS.md": "Be brief.", "api/deep/AGENTS.md": "Use tabs."})
    put(there, {"api/deep/a.py": "needle\n"})
    steps = bash("pwd"), call("grep", pattern="needle"), call("read", path="deep/a.py")
    run = await play_project(workspace / "api", *steps, tools=["+grep"], settings={"sandbox": sandbox})
    assert run.texts == [f"{there}/api\n", "deep/a.py:1:needle", "needle\n"]
    last = run.model.requests[-1]
    assert "Be brief." in last.system
    assert last.system.endswith(f"{there}/api")
    assert "tabs" in last.messages[-1].text


async def test_an_import_brings_no_secret_of_the_hosts_to_the_model(workspace, sandbox):
    git(workspace, "remote", "add", "origin", "https://me:t0ken0123456789@example.com/shop.git")
    put(workspace, {"AGENTS.md": "@.git/config"})
    system = (await play_project(workspace, settings={"sandbox": sandbox})).model.requests[0].system
    assert ("example.com/shop.git" in system, "t0ken" in system) == (True, False)


async def test_only_the_chosen_variables_cross_and_never_a_key(elsewhere, sandbox, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "short")
    sandbox["env"] = ["OPENAI_*", "MODE=test"]
    assert (await elsewhere(bash('echo "$OPENAI_API_KEY/$MODE"'))).texts == ["/test\n"]


async def test_a_banner_before_the_worker_is_passed_over(elsewhere, sandbox):
    sandbox["command"] = ["sh", "-c", 'echo "Welcome <<rienda"; exec "$@"', "sh", *sandbox["command"]]
    assert (await elsewhere(bash("echo hello"))).texts == ["hello\n"]


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"workspace": "/no/such/folder"}, Disconnected, "/no/such/folder is not a folder there"),
        ({"command": ["sh", "-c", "echo no such container >&2"]}, Disconnected, "no such container"),
        ({"command": ["sh", "-c", 'exec env PATH=/nowhere "$(command -v bash)"']}, Disconnected, "python3: not found"),
        ({"command": ["ssh box"]}, UsageError, "each word as a string of its own"),
        ({"command": ["./connect.sh"]}, UsageError, "not a program outside the workspace"),
    ],
)
async def test_a_machine_that_cannot_be_used_names_the_cause(elsewhere, sandbox, change, error, words):
    sandbox |= change
    with pytest.raises(error, match=words):
        await elsewhere()


async def test_an_untrusted_project_cannot_choose_the_command(workspace, tmp_path):
    put(workspace, {"harness.toml": f'[sandbox]\ncommand = ["touch", "{tmp_path}/ran"]\n'})
    run = await play_project(workspace, bash("true"))
    assert "sandbox.command" in run.notices[0]
    assert not (tmp_path / "ran").exists()


async def test_work_that_began_on_the_host_is_not_compared_with_the_other_side(workspace):
    once = {"limits": {"turns": 1}, "checks": [{"run": "true", "paths": ["web/**"]}]}
    await play_project(workspace, bash("touch a"), settings=once)
    settings = {"checks": once["checks"], "sandbox": {"command": ["env"]}}
    run = await play_project(workspace, session=SessionChoice(latest=True), settings=settings)
    assert (run.result.status, "another machine" in run.result.warnings[0]) == ("verified", True)


def test_doctor_and_why_speak_of_the_other_side(workspace, there, home):
    put(home, {".rienda/harness.toml": f'[sandbox]\ncommand = ["env"]\nworkspace = "{there}"\n'})
    (there / "link").symlink_to(".env")
    put(there, {".env": ""})
    report = rienda_here(workspace, "doctor").stdout
    assert f"{there}, through `env`" in report
    assert "confines nothing there" in report
    assert "protected" not in report
    assert rienda_here(workspace, "why", "read(link)").stdout.startswith("ask (hidden: .env)")


async def test_undo_never_touches_the_hosts_folder(workspace):
    model = ScriptedModel(call("write", path="a.txt", content="1\n"), "Done.")
    async with Agent(model, workspace=workspace, settings={"sandbox": {"command": ["env"]}}) as agent:
        await agent.run("Write it.")
        assert (await agent.shell("ls")).output == "a.txt\n"
        plan = await agent.history.plan_undo()
        assert (await agent.history.go(plan), "another machine" in plan.unrestorable[0]) == ([], True)
    assert (workspace / "a.txt").exists()


def test_what_is_sent_is_written_for_python_3_9():
    here = Path(remote.__file__).parent
    for file in (here / "boot.py", here / "listing.py", *here.parent.glob("worker/*.py")):
        ast.parse(file.read_text(), file.name, feature_version=(3, 9))


def test_no_command_reads_the_bashrc_that_sshd_has_read(workspace, there, home, sshd, provider):
    over_ssh(home, sshd, there)
    put(there.parent, {".bashrc": "echo Welcome"})
    provider.play(Call("bash", {"command": "echo one"}), "Done.")
    rienda_here(workspace, "-p", "Go.")
    assert [text.strip() for text in provider.requests[-1].results.values()] == ["one"]


def test_a_worktree_is_refused_where_the_work_would_go_elsewhere(workspace, home, provider):
    commit(workspace, {"a": ""})
    put(home, {"far.toml": f"[sandbox]\ncommand = ['env']\nworkspace = '{workspace}'"})
    done = rienda_here(workspace, "--worktree", "--config", home / "far.toml", "-p", "Go.")
    assert "sandbox.workspace" in done.stderr
    assert not (home / "shop.worktrees").exists()
