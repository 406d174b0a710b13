"""Protected paths end every command as they began it, and nothing that was taken away is lost."""

import os
import signal
from pathlib import Path

import pytest
from support.project import put, start_rienda, wait_until
from support.provider import Call
from support.sandboxes import assert_all_ran, bash, processes_named, run_on, then, unseen

from rienda import Agent
from rienda.testing import ScriptedModel, call

POLICY = {"protected": ["tests/**", "*.lock", "ci/deploy.sh"]}
FILES = dict.fromkeys(("harness.toml", ".vscode/tasks.json", "tests/a.py", "a/x.lock", "ci/deploy.sh"), "# mine\n")


def contents(workspace):
    files = (path for path in workspace.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(workspace)): path.read_text() for path in files}


def test_existing_files_survive(tier, user, workspace):
    attempts = [
        "echo x > $f",
        "rm -rf $f",
        "echo x > new; mv new $f; rm -f new",
        "ln $f hard && echo x > hard; rm -f hard",
        "test $d = . || { mv $d old && mkdir $d && echo x > $f; rm -rf old; }",
        "test $d = . || { mv $d old && ln -s old $d && echo x > $f; }; test -L $d && rm -rf old",
        "echo x > $f; chmod 555 $d",
    ]
    put(workspace, FILES)
    loops = [unseen(f"for f in {' '.join(FILES)}; do d=$(dirname $f); {attempt}; done") for attempt in attempts]
    found = []
    steps = [then(lambda: found.append(contents(workspace)), step) for step in (*loops[1:], "Done.")]
    run_on(tier, workspace, loops[0], *steps, policy=POLICY)
    assert dict(zip(attempts, found, strict=True)) == dict.fromkeys(attempts, FILES)


@pytest.mark.parametrize(
    "attempt",
    [
        "mkdir .vscode tests ci; touch harness.toml .vscode/tasks.json tests/a x.lock ci/deploy.sh",
        "echo x > harness.toml; mkdir .rienda; chmod 555 .rienda .",
        "mkdir d; echo x > d/settings.json; ln -s d .claude; ln -s d/settings.json .mcp.json",
    ],
)
def test_missing_files_stay_missing(tier, user, workspace, attempt):
    played = run_on(tier, workspace, unseen(attempt), policy=POLICY)
    assert set(contents(workspace)) <= {"d/settings.json"}
    assert not any(os.path.lexists(workspace / name) for name in (".claude", ".mcp.json", ".rienda"))
    assert "were undone" in played.texts[0]
    assert "were undone" in played.result.warnings[0]


def test_what_is_taken_out_is_set_aside_in_the_folder_that_the_notice_names(tier, workspace, home):
    script = "mkdir .zed; echo '# theirs' | tee harness.toml .mcp.json .zed/a"
    (notice,) = run_on(tier, workspace, unseen(script), project=True).notices
    kept = home / notice.partition("What was there is kept in ")[2]
    assert kept.is_relative_to(home / ".rienda")
    assert [(kept / name).read_text() for name in ("harness.toml", ".mcp.json", ".zed/a")] == ["# theirs\n"] * 3


def test_a_protected_link_and_its_target_both_survive(tier, workspace):
    put(workspace, {"config/real.toml": "# mine\n"})
    (workspace / "harness.toml").symlink_to("config/real.toml")
    run_on(tier, workspace, unseen("echo x > config/real.toml; ln -sfn elsewhere harness.toml"))
    assert (workspace / "harness.toml").read_text() == "# mine\n"


@pytest.mark.parametrize("name", ["harness.toml", ".git/hooks/pre-commit", "tests/new.py"])
def test_file_tools_ask(bubblewrap, workspace, name):
    played = run_on(bubblewrap, workspace, call("write", path=name, content="x"), policy=POLICY)
    assert played.result.denied[0].rule.startswith("protected: ")
    assert not (workspace / name).exists()


@pytest.mark.parametrize("afterwards", [bash("true"), "Done."], ids=["next-command", "end-of-session"])
def test_a_background_job_cannot_plant_one_between_commands(tier, workspace, afterwards):
    job = "until test -e go; do sleep 0.01; done; while :; do : > .mcp.json; : > .git/commondir; : > tried; done"

    def release():
        (workspace / "go").touch()
        wait_until((workspace / "tried").exists)

    run_on(tier, workspace, unseen(f"setsid bash -c '{job}' >/dev/null 2>&1 &"), then(release, afterwards))
    assert not (workspace / ".mcp.json").exists()
    assert not (workspace / ".git/commondir").exists()


def test_the_persons_own_changes_between_commands_stand(tier, workspace):
    put(workspace, {"harness.toml": "# old\n"})
    theirs = {"harness.toml": "# new\n", ".mcp.json": "{}"}
    played = run_on(tier, workspace, bash("true"), then(lambda: put(workspace, theirs), bash("cat harness.toml")))
    assert_all_ran(played)
    assert contents(workspace) == theirs


@pytest.mark.parametrize("own", [True, False])
def test_a_change_beside_a_job_stays_if_the_person_says_that_it_is_theirs(tier, workspace, home, own):
    def answer(request):
        assert not processes_named(f"sleep\0{mark}")
        assert (request.subject, request.preview) == ("keep .vscode/settings.json", "[.vscode/settings.json]\n{}")
        assert (request.suggestion, (workspace / ".vscode/settings.json").exists()) == ("", True)
        return own

    mark = f"1002.{os.getpid()}"
    creating = then(lambda: put(workspace, {".vscode/settings.json": "{}"}), bash("true"))
    overwriting = unseen("echo x > .vscode/settings.json")
    played = run_on(tier, workspace, bash(f"sleep {mark} &"), creating, overwriting, approver=answer, project=True)
    assert [given.allowed for given in played.of("approval_answer")] == [own]
    assert contents(workspace) == ({".vscode/settings.json": "{}"} if own else {})
    if not own:
        kept = next(notice.text for notice in played.of("notice") if "undone" in notice.text).partition("kept in ")[2]
        assert Path(kept).read_text() == "{}"


def test_an_edit_in_place_ends_no_job(bubblewrap, workspace):
    put(workspace, {"harness.toml": "# old\n"})
    editing = then(lambda: put(workspace, {"harness.toml": "# new\n"}), unseen("echo x > harness.toml; kill $(<job)"))
    played = run_on(bubblewrap, workspace, bash("sleep 99 & echo $! > job"), editing)
    assert (played.results[1].error, (workspace / "harness.toml").read_text()) == (False, "# new\n")


async def test_a_read_only_program_cannot_write_and_so_is_no_job(tier, workspace):
    attempts = "echo x > .mcp.json; echo x >> a; rm a; mkdir d; ln a $TMPDIR/a; : > $TMPDIR/own && echo tried; read"
    theirs = {"a": "mine", ".vscode/settings.json": "{}"}
    put(workspace, {"a": "mine"})
    apis, job = [], "setsid sh -c 'until test -e go; do sleep 0.01; done; : > .mcp.json; rm go' >/dev/null 2>&1 &"

    def release():
        (workspace / "go").touch()
        wait_until(lambda: not (workspace / "go").exists())

    steps = ["Ready.", bash("true"), then(lambda: put(workspace, theirs), bash("true")), "Done."]
    model = ScriptedModel(*steps, unseen(job), then(release, bash("true")), "Done.")
    async with Agent.from_project(
        workspace, model=model, settings={"sandbox": {"tier": tier}}, extensions=[apis.append]
    ) as agent:
        await agent.run("Start.")
        async with apis[0].spawn(["bash", "-c", attempts], read_only=True) as program:
            assert await program.stdout.readline() == b"tried\n"
            assert (await agent.run("Go.")).warnings == []
        async with apis[0].spawn(["bash", "-c", attempts], read_only=True) as program:
            assert await program.stdout.readline() == b"tried\n"
            assert "were undone: .mcp.json" in (await agent.run("A job still counts.")).warnings[0]
    assert (contents(workspace), (workspace / "d").exists()) == (theirs, False)


def test_protected_tests_still_run(tier, workspace):
    put(workspace, {"tests/__init__.py": "", "tests/test_a.py": "import unittest\n"})
    assert_all_ran(run_on(tier, workspace, bash("python3 -c 'import tests.test_a'"), policy=POLICY))


def test_a_killed_rienda_leaves_no_placeholder_and_no_process(tier, workspace, home, provider):
    mark = f"1001.{os.getpid()}"
    put(home, {"tier.toml": f'[sandbox]\ntier = "{tier}"\n[policy]\nprotected = ["a/b"]\ndeny = ["read(c/d)"]\n'})
    provider.play(Call("bash", {"command": f"touch started; sleep {mark}"}))
    with start_rienda(workspace, "-p", "Wait.", "--config", str(home / "tier.toml")) as process:
        wait_until((workspace / "started").exists)
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: not processes_named(f"sleep\0{mark}"))
    assert sorted(os.listdir(workspace)) == [".git", "started"]
