"""The best tier that works is used, and said. Nothing ever runs unconfined in silence."""

import json
import os
import subprocess

import pytest
from support.project import RIENDA, put, rienda
from support.sandboxes import SECRET, assert_all_ran, bash, remove_bubblewrap, require, run_on, use_up_landlock, yes

from rienda.environment.tiers import GUARANTEES
from rienda.testing import call


@pytest.fixture
def no_bubblewrap(home, monkeypatch):
    require("landlock")
    remove_bubblewrap(home / "programs", monkeypatch)


def test_bubblewrap_is_the_default(bubblewrap, workspace):
    assert run_on(None, workspace, bash("true")).result.sandbox == "bubblewrap"


def test_without_bubblewrap_landlock_takes_over_and_nothing_asks(no_bubblewrap, workspace):
    played = run_on(None, workspace, bash("touch made"))
    assert_all_ran(played)
    assert played.result.sandbox == "landlock"
    assert (workspace / "made").exists()


def test_where_user_namespaces_are_refused_landlock_takes_over(bubblewrap, workspace):
    require("landlock")
    refuse = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'  # only for the namespace that unshare makes
    command = ["unshare", "--user", "--map-root-user", "sh", "-c", refuse, "sh", RIENDA, "doctor", "--json"]
    done = subprocess.run(command, cwd=workspace, capture_output=True, text=True)
    if done.stderr.startswith(("unshare:", "sh:")):
        pytest.skip(done.stderr)
    sandbox = json.loads(done.stdout)["sandbox"]
    assert sandbox["tier"] == "landlock"
    assert "namespace" in sandbox["refused"]["bubblewrap"]
    assert any(word in sandbox["improve"] for word in ("namespaces", "userns"))


def test_with_no_tier_commands_and_checks_are_refused_when_nobody_is_there(workspace, own_process):
    use_up_landlock()
    played = run_on("none", workspace, bash("touch a"), call("write", path="b", content=""), checks=["touch c"])
    assert sorted(os.listdir(workspace)) == [".git", "b"]
    assert played.result.status == "blocked"
    assert [denial.tool for denial in played.result.denied] == ["bash", "check"]
    assert all("unconfined" in denial.reason and "--no-sandbox" in denial.remedy for denial in played.result.denied)


def test_with_no_tier_each_command_asks_even_if_it_is_listed(workspace, own_process):
    use_up_landlock()
    options = {"checks": ["test -e a"], "approver": yes, "policy": {"allow": ["bash(touch *)"]}}
    played = run_on("none", workspace, bash("touch a"), bash("ls"), **options)
    assert [request.tool for request in played.of("approval_request")] == ["bash", "bash", "check"]
    assert played.result.status == "verified"


def test_a_tier_that_was_asked_for_is_never_replaced_by_a_lesser_one(no_bubblewrap, workspace, home):
    put(home, {".rienda/harness.toml": '[sandbox]\ntier = "bubblewrap"\n'})
    done = rienda(workspace, "doctor")
    assert done.code == 1
    assert "(bubblewrap: it is not installed). To fix it: " in done.stderr


def test_doctor_shows_the_tier_and_what_it_shields(bubblewrap, workspace):
    put(workspace, {".env": SECRET, ".env.example": ""})
    sandbox = json.loads(rienda(workspace, "doctor", "--json").stdout)["sandbox"]
    assert (sandbox["tier"], sandbox["improve"], sandbox["commands_ask"]) == ("bubblewrap", None, None)
    assert (sandbox["hidden"], sandbox["protected"]) == ([".env"], [".git"])
    assert list(sandbox["guarantees"]) == list(GUARANTEES)


def test_doctor_says_how_to_improve_the_tier(no_bubblewrap, workspace):
    put(workspace, {".env": SECRET})
    done = rienda(workspace, "doctor")
    rows = {line[:14].strip(): line[14:] for line in done.stdout.splitlines()}
    assert (done.code, rows["sandbox"]) == (0, "landlock")
    assert "bubblewrap" in rows["to improve"]
    assert "cannot hide .env" in rows["commands ask"]
    assert "NO  Servers work on a private loopback" in done.stdout


def test_doctor_tells_a_sandbox_that_is_off_from_one_that_failed(workspace):
    assert "sandbox       off" in rienda(workspace, "doctor", "--no-sandbox").stdout


def test_doctor_works_in_the_home_folder(bubblewrap, home):
    report = json.loads(rienda(home, "doctor", "--json").stdout)
    assert report["workspace"] is None
    assert report["sandbox"]["tier"] != "none"
