"""`rienda factory`, on the shipped example."""

import json
import os
import select
import shlex
import subprocess

import pytest
from support.project import RIENDA, git, put, rienda, rienda_here

from rienda.apps.factory.settings import FactorySettings
from rienda.cli import factory as cli
from rienda.core.tables import read_table


@pytest.fixture
def example(home, capsys):
    assert cli.main(["init", "--example", str(home / "shop")]) == 0
    assert "rienda factory run issues/free-shipping.md --scripted" in capsys.readouterr().out
    return home / "shop"


def test_one_command_and_one_approval_merge_the_example(example):
    put(example, {"notes.txt": "mine"})
    ran = rienda(example, "factory", "run", "issues/free-shipping.md", "--scripted")
    assert (ran.code, "5000" in (example / "shipping.py").read_text()) == (0, False), ran.stderr
    command = ran.stdout.rpartition("to approve: rienda ")[2].split()
    approved = rienda(example, *command, "--json")
    assert (approved.code, approved.end["state"], approved.end["pull"]) == (0, "merged", 1)
    assert "subtotal >= 5000" in (example / "shipping.py").read_text()
    assert git(example, "status", "--short") == "?? notes.txt\n"


@pytest.mark.exhaustive
@pytest.mark.parametrize(("flags", "questions"), [([], 1), (["--level", "autopilot"], 0)])
def test_at_a_terminal_it_is_one_command(example, flags, questions):
    ours, theirs = os.openpty()
    os.write(ours, b"n\n")  # typed before the question, so it answers nothing
    command = ["setsid", "--ctty", "--wait", RIENDA, "factory", "run", "issues/free-shipping.md", "--scripted", *flags]
    process, shown = subprocess.Popen(command, cwd=example, stdin=theirs, stdout=theirs, stderr=theirs), ""
    while process.poll() is None:
        if select.select([ours], [], [], 0.1)[0]:
            shown += os.read(ours, 1 << 16).decode(errors="replace")
            if shown.endswith("Merge it into main? [y/N] "):
                os.write(ours, b"y\n")
    os.close(ours)
    os.close(theirs)
    assert (process.returncode, shown.count("[y/N]")) == (0, questions), shown
    assert "subtotal >= 5000" in (example / "shipping.py").read_text()


@pytest.mark.exhaustive
def test_the_other_commands(example):
    def factory(*arguments):
        return rienda_here(example, "factory", *arguments)

    assert "Test User paused it: release day" in factory("pause", "--reason", "release day").stdout
    assert (factory("run", "issues/free-shipping.md", "--scripted").code, factory("resume").code) == (5, 0)
    assert factory("watch", "--once", "--scripted", "--json").end["state"] == "ready"
    assert "For a person to run in production" in factory("status", "free-shipping").stdout
    assert (factory("review", "1", "--json").end["approves"], factory("merge", "free-shipping").code) == (True, 5)
    assert (factory("approve", "free-shipping", "--only").code, factory("merge", "free-shipping").code) == (0, 0)
    record = json.loads(factory("status", "--record", "--json").stdout)["record"]
    assert (record[-1]["by"], record[-1]["what"]) == (
        "Test User",
        f"the merge of {git(example, 'rev-parse', '@')}"[:-1],
    )
    for arguments, problem in (
        (["approve", "free-shipping"], "nothing of free-shipping waits"),
        (["run", "nowhere.md"], "nowhere.md cannot be read"),
        (["review", "9"], "no pull request 9"),
        (["resume"], "no pause"),
        (["init"], "File exists"),
        (["stauts"], "did you mean 'status'"),
    ):
        assert ((done := factory(*arguments)).code, problem in done.stderr) == (2, True), done.stderr


def test_a_pause_needs_no_token_and_no_server(example, monkeypatch, closed_port, capsys):
    monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{closed_port}")
    monkeypatch.chdir(example)
    monkeypatch.setattr("rienda.cli.interruptible.collect_garbage_again", lambda: None)
    assert (cli.main(["pause", "Acme/shop#12"]), cli.main(["pause"])) == (0, 0)  # the second names no forge
    assert cli.main(["status", "--github", "acme/shop", "--json"]) == 0
    pauses = json.loads(capsys.readouterr().out.splitlines()[-1])["pauses"]
    assert [(pause["issue"], pause["by"]) for pause in pauses] == [("12", "Test User"), ("", "Test User")]


@pytest.mark.parametrize("action", cli._JOBS)
def test_each_action_has_help_with_an_example_that_parses(action):
    parser = cli._parser(action)
    parser.parse_args(shlex.split(parser.format_help().rpartition(f"rienda factory {action}")[2].partition("&&")[0]))


def test_the_settings_that_init_writes_are_the_defaults(workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    assert cli.main(["init"]) == 0
    assert read_table(workspace / "factory.toml", FactorySettings) == FactorySettings()
