"""A failure that was there before the run is reported as such, and no other is."""

import os

import pytest
from support.project import commit, git, play, play_project, put
from support.sandboxes import bash, require

from rienda import SessionChoice
from rienda.testing import call
from rienda.views.evidence import Style, evidence_lines

ONCE = {"limits": {"check_rounds": 1}}
NOTE = call("write", path="notes.txt", content="unrelated\n")
BREAK = call("write", path="src/shop.py", content="PRICE = 2\nTAX = 2\n")
TESTS = """
import unittest, shop
class Shop(unittest.TestCase):
    def test_price(self): self.assertEqual(shop.PRICE, 1)
    def test_tax(self): self.assertEqual(shop.TAX, 1)
"""
CHECK = ".venv/bin/test"


def project(workspace, source):
    """The check lives in an ignored folder, and finds the source by its absolute path, as an editable install does."""
    require("bubblewrap")
    commit(
        workspace,
        {".gitignore": ".venv\nbuilt\n__pycache__\n", "src/shop.py": "PRICE = TAX = 0\n", "test_shop.py": TESTS},
    )
    script = f"#!/bin/sh\nPYTHONPATH={workspace}/src exec python3 -m unittest\n"
    put(workspace, {"src/shop.py": source, CHECK: script})
    (workspace / CHECK).chmod(0o755)


def tries(run):
    return sum("before this run" in notice for notice in run.notices)


@pytest.mark.parametrize(
    ("source", "step", "older"),
    [
        ("PRICE = 1\nTAX = 2\n", NOTE, True),
        ("PRICE = 1\nTAX = 2\n", BREAK, True),
        ("PRICE = 1\nTAX = 1\n", BREAK, False),
        ("PRICE = 1\nTAX = 1\n", bash("rm src/shop.py"), False),
        ("raise ImportError\n", BREAK, False),
    ],
    ids=["left as it was", "joined by another", "caused", "caused by a deletion", "replaced by another"],
)
async def test_a_failure_is_older_only_if_the_earlier_tree_has_it_too(workspace, source, step, older):
    project(workspace, source)
    run = await play(workspace, step, "Done.", checks=[CHECK], settings={"limits": {"check_rounds": 2}})
    assert (run.result.status, run.result.checks[0].failed_before, tries(run)) == ("failed", older, 1)
    assert ("failed before this run" in run.model.requests[-1].messages[-1].text) == older
    assert ("failed before this run" in "\n".join(evidence_lines(run.result, Style(False)))) == older


@pytest.mark.parametrize(("check", "older"), [("git diff --quiet HEAD && grep -q 1 a", False), ("grep -q 3 a", True)])
async def test_the_earlier_tree_is_never_judged_against_a_later_commit(workspace, check, older):
    require("bubblewrap")
    commit(workspace, {"a": "1"})
    settings = {**ONCE, "policy": {"allow": ["git(write)"]}}
    run = await play(workspace, bash("echo 2 > a; git commit -am Two"), checks=[check], settings=settings)
    assert (run.result.status, run.result.checks[0].failed_before) == ("failed", older)


async def test_finding_out_leaves_the_workspace_and_granted_folders_alone(workspace, home, tmp_path):
    project(workspace, "")
    (shared := home / "shared").mkdir()
    check = f"echo ran >> count.log; echo ran >> {shared}/count; git log --oneline; {CHECK}"
    settings = {**ONCE, "sandbox": {"writable": [str(shared)]}}
    run = await play(workspace, NOTE, checks=[check], settings=settings)
    assert (tries(run), (workspace / "count.log").read_text(), (shared / "count").read_text()) == (1, "ran\n", "ran\n")
    assert git(workspace, "status", "--short") == " M src/shop.py\n?? count.log\n?? notes.txt\n"
    assert os.listdir(tmp_path / "tmp") == []


@pytest.mark.parametrize(
    "damage",
    ["rm -r built", "rm built/lib", ": > built/lib", "rm -r src/built; touch src/a", "rm built/lib; touch built/other"],
)
async def test_nothing_is_said_if_the_run_changed_what_git_ignores(workspace, damage):
    project(workspace, "")
    put(workspace, {"built/lib": "ok\n", "built/more": "", "src/built/lib": "ok\n"})
    check = "grep -q ok built/lib && grep -q ok src/built/lib"
    run = await play(workspace, bash(damage), checks=[check], settings=ONCE)
    assert (run.result.status, run.result.checks[0].failed_before) == ("failed", False)


async def test_ignored_output_that_the_run_made_is_no_obstacle(workspace):
    project(workspace, "")
    run = await play(workspace, bash("mkdir -p src/built; touch built src/built/x"), checks=[CHECK], settings=ONCE)
    assert run.result.checks[0].failed_before


async def test_putting_a_link_back_does_not_lead_the_host_out_of_the_copy(workspace, home):
    project(workspace, "")
    (outside := home / "outside").mkdir()
    (workspace / "link").symlink_to(outside)
    replaced = bash("rm link; python3 -c \"import os; os.mkdir('link'); open('link/built', 'w').write('one')\"")
    edit = call("edit", path="link/built", edits=[{"old": "one", "new": "two"}])
    run = await play(workspace, replaced, edit, checks=[CHECK], settings=ONCE)
    assert ((workspace / "link/built").read_text(), os.listdir(outside), run.result.status) == ("two", [], "failed")


@pytest.mark.parametrize("tier", ["auto", "off"])
async def test_a_tree_that_nothing_has_touched_is_its_own_baseline(workspace, tier):
    run = await play(workspace, "Done.", NOTE, "Done.", checks=["false"], settings={"sandbox": {"tier": tier}})
    assert (run.result.status, run.result.checks[0].failed_before, tries(run)) == ("failed", True, 0)


async def test_nothing_is_tried_for_a_pass_or_without_mounts(workspace):
    project(workspace, "")
    passing = await play(workspace, NOTE, checks=["true"])
    unmounted = await play(workspace, BREAK, checks=[CHECK], settings={**ONCE, "sandbox": {"tier": "off"}})
    assert (tries(passing), tries(unmounted), unmounted.result.checks[0].failed_before) == (0, 0, False)


@pytest.mark.parametrize(("source", "older"), [("PRICE = 1\nTAX = 2\n", True), ("PRICE = 1\nTAX = 1\n", False)])
async def test_a_resumed_run_does_not_take_the_failed_runs_work_for_older(workspace, source, older):
    project(workspace, source)
    await play_project(workspace, BREAK, checks=[CHECK], settings=ONCE)
    run = await play_project(workspace, session=SessionChoice(latest=True), settings=ONCE)
    assert (run.result.status, run.result.checks[0].failed_before, tries(run)) == ("failed", older, 0)


async def test_started_in_one_package_of_a_monorepo_the_workspace_is_its_root(workspace):
    checks = "".join(f'[[checks]]\nname = "{p}"\nrun = "ls {p}"\npaths = ["{p}/**"]\n' for p in ("api", "web", "lib"))
    commit(workspace, {"harness.toml": checks, "api/a.py": "", "web/b.ts": "", "lib/c.ts": ""})
    run = await play_project(workspace / "web", bash("echo 1 > b.ts"), call("write", path="../lib/d.ts", content="1\n"))
    assert (run.result.status, run.result.changed) == ("verified", ["lib/d.ts", "web/b.ts"])
    assert ([check.name for check in run.result.checks], run.result.denied) == (["web", "lib"], [])
