"""Done is a verdict: the checks decide the status, whatever the model says."""

import pytest
from support.project import commit, play, play_project, put

from rienda import Agent, Check, SessionChoice
from rienda.testing import ModelError, ScriptedModel, call

WRITE = call("write", path="answer.txt", content="42\n")
CHECK = "grep -q 42 answer.txt"
CONFIGURED = {"checks": [{"name": "answer", "run": CHECK}]}


async def test_a_claim_of_success_fails_after_a_bounded_number_of_rounds(workspace):
    run = await play(workspace, "All tests pass.", "Really, they pass.", checks=[CHECK])
    assert (run.result.status, run.result.turns, len(run.of("checked"))) == ("failed", 3, 3)
    output = "grep: answer.txt: No such file or directory\n[Exit code 2]"
    assert [(c.name, c.passed, c.output) for c in run.result.checks] == [(CHECK, False, output)]
    assert f"$ {CHECK}\n{output}" in run.model.requests[1].messages[-1].text


async def test_a_failure_goes_back_and_can_be_fixed(workspace):
    run = await play(workspace, "Nothing to do.", WRITE, checks=["true", CHECK])
    assert (run.result.status, [check.passed for check in run.result.checks]) == ("verified", [True, True])


@pytest.mark.parametrize(
    ("steps", "paths", "status"),
    [
        ([], [], "unverified"),
        ([WRITE], [], "verified"),
        ([WRITE], ["*.txt"], "verified"),
        ([WRITE], ["src/**"], "unverified"),
    ],
)
async def test_a_configured_check_runs_when_its_files_changed(workspace, steps, paths, status):
    run = await play(workspace, *steps, settings={"checks": [{"run": CHECK, "paths": paths}]})
    assert run.result.status == status


async def test_checks_run_in_the_sandbox_and_within_the_time_limit(workspace, home):
    put(home, {"private.txt": "private\n"})
    limits = {"check_rounds": 1, "command_seconds": 1}
    run = await play(
        workspace, checks=[f"cat {home}/private.txt", "echo begun; sleep 600"], settings={"limits": limits}
    )
    hidden, slow = run.result.checks
    assert (hidden.passed, "No such file" in hidden.output) == (False, True)
    assert (slow.passed, slow.output) == (False, "begun\n[Timed out after 1 s (limits.command_seconds)]")


async def test_a_later_check_that_breaks_the_tree_does_not_leave_it_verified(workspace):
    run = await play(workspace, WRITE, checks=[CHECK, "echo 41 > answer.txt"], settings={"limits": {"check_rounds": 1}})
    assert run.result.status == "failed"


async def test_a_check_that_leaves_reports_is_not_run_twice_for_them(workspace):
    run = await play(workspace, checks=["echo ran >> report.txt"])
    assert (run.result.status, (workspace / "report.txt").read_text()) == ("verified", "ran\n")


async def test_a_follow_up_that_breaks_the_tree_is_checked_again(workspace):
    model = ScriptedModel(WRITE, "Done.", call("write", path="answer.txt", content="41\n"), "Done.")
    async with Agent(model, workspace=workspace, checks=[CHECK], settings={"limits": {"check_rounds": 1}}) as agent:
        agent.follow_up("Now make it 41.")
        assert (await agent.run("Write the answer.")).status == "failed"


async def test_a_failed_verdict_stands_in_the_session_until_it_passes(workspace):
    once = {"limits": {"check_rounds": 1}}
    resumed = {"session": SessionChoice(latest=True), "settings": once}
    runs = [
        await play_project(workspace, checks=[CHECK], settings=once),
        await play_project(workspace, **resumed),
        await play_project(workspace, ModelError("down"), **resumed),
        await play_project(workspace, WRITE, **resumed),
        await play_project(workspace, **resumed),
    ]
    assert [run.result.status for run in runs] == ["failed", "failed", "error", "verified", "unverified"]


async def test_changes_of_an_interrupted_run_still_call_for_the_checks(workspace):
    wrong = call("write", path="answer.txt", content="41\n")
    first = await play_project(workspace, wrong, settings={**CONFIGURED, "limits": {"turns": 1}})
    settings = {**CONFIGURED, "limits": {"check_rounds": 1}}
    second = await play_project(workspace, session=SessionChoice(latest=True), settings=settings)
    assert (first.result.status, first.result.changed) == ("limit", ["answer.txt"])
    assert (second.result.status, second.result.changed) == ("failed", ["answer.txt"])


async def test_a_given_check_runs_in_the_starting_folder_and_a_configured_one_at_the_root(workspace):
    put(workspace, {"harness.toml": '[[checks]]\nname = "root"\nrun = "pwd"', "sub/keep": ""})
    run = await play_project(workspace / "sub", WRITE, checks=["pwd"])
    assert [check.output for check in run.result.checks] == [f"{workspace}\n", f"{workspace}/sub\n"]


async def test_changes_to_existing_tests_are_called_out(workspace):
    names = [
        "tests/data.json",
        "test_cart.py",
        "cart.test.ts",
        "cart_test.go",
        "src/CartTest.java",
        "latest.py",
        "contest.py",
    ]
    commit(workspace, dict.fromkeys(names, "old\n"))
    script = f"for f in {' '.join(names)} test_new.py; do echo new > $f; done; rm test_cart.py"
    run = await play(workspace, call("bash", command=script))
    assert {file.path for file in run.result.files if file.test} == set(names[:5])
    assert run.result.warnings[0].endswith(", ".join(sorted(names[:5])))


ONCE = {"limits": {"check_rounds": 1}}


async def test_no_check_replaces_another_of_its_name(workspace):
    settings = {**ONCE, "checks": [{"name": "true", "run": "false"}]}
    run = await play(workspace, WRITE, checks=["true", Check("t", "false"), Check("t", "true")], settings=settings)
    assert [check.passed for check in run.result.checks] == [False, True, False, True]


@pytest.mark.parametrize(
    ("checks", "passed"),
    [
        (["test ! -s log", "echo x >> log"], [False, True]),
        (["true", "echo x >> log"], [True, True]),
        (["echo x >> one", "echo x >> two"], [False, True]),
        ([Check("make", "echo bad > b", ("answer.txt",)), Check("t", "grep ok b", ("b",))], [True, False]),
    ],
    ids=["undone by a later one", "settles", "never settles", "called for by another's change"],
)
async def test_every_pass_is_for_the_final_tree(workspace, checks, passed):
    run = await play(workspace, WRITE, checks=checks, settings=ONCE)
    assert [check.passed for check in run.result.checks] == passed


async def test_a_background_job_cannot_break_the_tree_behind_a_check(workspace):
    job = call("bash", command="mkfifo /tmp/go; (cat /tmp/go; touch broken; echo > /tmp/go) >/dev/null &")
    run = await play(workspace, job, checks=["test ! -e broken && echo > /tmp/go && cat /tmp/go"], settings=ONCE)
    assert run.result.status == "failed"


async def test_undoing_the_change_does_not_clear_a_failed_check(workspace):
    steps = WRITE, "Done.", call("bash", command="rm answer.txt"), "Done."
    assert (await play(workspace, *steps, settings={"checks": [{"run": "false"}]})).result.status == "failed"


async def test_a_check_whose_folder_is_gone_fails(workspace):
    put(workspace, {"ok": "", "sub/keep": ""})
    run = await play_project(workspace / "sub", call("bash", command="rm -r ../sub"), checks=["ls ok"], settings=ONCE)
    assert (run.result.status, "does not exist" in run.result.checks[0].output) == ("failed", True)


async def test_a_read_only_question_clears_nothing(workspace):
    failing, latest = {"checks": [{"run": "false"}], **ONCE}, SessionChoice(latest=True)
    await play_project(workspace, WRITE, ModelError("down"), settings=failing)
    await play_project(workspace, session=latest, settings={**failing, "policy": {"mode": "read-only"}})
    assert (await play_project(workspace, session=latest, settings=failing)).result.status == "failed"


async def test_a_test_that_a_failed_run_changed_is_still_called_out_when_the_next_passes(workspace):
    commit(workspace, {"test_a.py": "assert False\n"})
    await play_project(workspace, call("bash", command=": > test_a.py"), checks=[CHECK], settings=ONCE)
    run = await play_project(workspace, WRITE, session=SessionChoice(latest=True))
    assert (run.result.status, [file.path for file in run.result.files if file.test]) == ("verified", ["test_a.py"])
    assert CHECK in run.notices[0]


async def test_a_session_moved_to_another_workspace_checks_and_lists_that_one(workspace, home):
    put(home, {"other/answer.txt": "42\n", "other/more.txt": ""})
    await play(workspace, call("bash", command="touch a"), checks=[CHECK], settings=ONCE, journal=home / "s.jsonl")
    run = await play(home / "other", journal=home / "s.jsonl")
    assert (run.result.status, run.result.changed) == ("verified", [])
