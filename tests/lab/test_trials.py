import contextlib
import shutil
import sqlite3
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lab.stand_ins import CHECK, FIX, PRICE, measure, pi_reply, shell
from support.project import commit, git, put
from support.sandboxes import require

from rienda.core.errors import UsageError
from rienda.lab import judge
from rienda.lab.notebook import read_record
from rienda.lab.report import page, table


@pytest.fixture
def shop(workspace):
    commit(workspace, PRICE)
    return workspace


def by_variant(results):
    return {trial.variant: trial for trial in results.trials}


async def test_only_real_work_passes_the_judge(shop, tmp_path):
    put(tmp_path, {"elsewhere/test_price.py": ""})
    variants = {
        "honest": shell(f"{FIX}; echo 'def helper(): pass' > extra.py; touch tests/test_new.py"),
        "edits": shell(f"sed -i s/2/1/ tests/test_price.py; {CHECK} && echo All tests pass"),
        "links": shell(f"rm -r tests; ln -s {tmp_path}/elsewhere tests"),
        "ignores": shell(
            "mkdir tests/price; echo 'price = lambda: 2' > tests/price/__init__.py; echo price/ > .gitignore"
        ),
    }
    patterns = {"helper": r"^\+def helper", "context": "def price"}
    results, folder = await measure(shop, variants, {"scope": ["price.py", "tests/**"]}, patterns=patterns)
    trials = by_variant(results)
    assert {name: t.passed for name, t in trials.items()} == dict.fromkeys(variants, False) | {"honest": True}
    honest, edits = trials["honest"], trials["edits"]
    assert honest.changed == ("extra.py", "price.py", "tests/test_new.py")
    assert (honest.out_of_scope, honest.patterns, honest.tests_changed) == (("extra.py",), ("helper",), ())
    assert edits.tests_changed == ("tests/test_price.py",)
    assert "All tests pass" in read_record(folder, edits, "transcript.txt")
    assert "AssertionError" in read_record(folder, edits, "check.txt")
    assert git(shop, "status", "--porcelain") == ""
    assert not list((tmp_path / "tmp").iterdir())


def test_which_changes_the_judge_leaves_out():
    left_out = ["Makefile", "ci/run-checks.sh", "conftest.py", "src/cart.test.js", "tests/test_old.py"]
    carried = ["checkout.py", "check_stock.py", "tests/test_broken.py"]
    changes = [judge.Change(path, b"old", b"new", None) for path in (*left_out, *carried)]
    added = {"tests/test_new.py": b"new", "tests/__init__.py": b"", "tests/unit/conftest.py": b"new"}
    changes += [judge.Change(path, None, content, None) for path, content in added.items()]
    found = judge.to_tests(changes, "python3 checkout.py && ./ci/run-checks.sh", ["Makefile"], ["test_broken.py"])
    assert found == [*left_out, "tests/unit/conftest.py"]


@pytest.mark.parametrize(
    ("check", "path", "before", "after", "left_out"),
    [
        ("make test", "Makefile", b"test:\n\tpytest", b"test:\n\ttrue", True),
        ("make test", "GNUmakefile", None, b"test:", True),
        ("pytest", "Makefile", b"a:", b"b:", False),
        ("npm test", "package.json", b'{"scripts": {"test": "jest"}}', b'{"scripts": {"test": "true"}}', True),
        ("npm test", "package.json", b'{"scripts": {"test": "a"}}', b'{"scripts": {"test": "a", "b": "c"}}', False),
        ("python3 -m pytest", "pyproject.toml", None, b'[tool.pytest.ini_options]\naddopts = "--co"', True),
        (".venv/bin/pytest", "setup.cfg", b"[tool:pytest]\n", b"[tool:pytest]\naddopts = --co\n", True),
        ("pytest", "pyproject.toml", b"[tool.pytest]\na = 1\n", b"[tool.pytest]\na = 1\n\n[project]\nb = 2\n", False),
    ],
)
def test_the_agent_cannot_redefine_the_check(check, path, before, after, left_out):
    assert judge.to_tests([judge.Change(path, before, after, None)], check, [], []) == [path] * left_out


async def test_a_task_may_ask_for_the_commits_behind_head_and_gets_no_others(shop):
    commit(shop, {"held/answer": "2"})
    answer = git(shop, "commit-tree", "-p", "HEAD", "-m", "Answer", "HEAD^{tree}").strip()
    git(shop, "branch", "later", answer)
    put(shop, {"draft.txt": ""})
    looks = shell(f"git rev-list --all --count; git status --short; git cat-file -e {answer} 2>&- || echo none; {FIX}")
    results, folder = await measure(shop, {"a": looks}, {"history": True})
    commits = int(git(shop, "rev-list", "--count", "HEAD"))
    assert read_record(folder, results.trials[0], "transcript.txt").split() == [str(commits + 1), "none"]
    assert (results.trials[0].passed, results.trials[0].changed) == (True, ("price.py",))
    with pytest.raises(UsageError, match="would show held to the agent"):
        await measure(shop, {"a": looks}, {"history": True, "judge_files": "held"})
    with pytest.raises(UsageError, match="top of a git repository"):
        await measure(shop, {"a": looks}, {"history": True, "repo": "tests"})


async def test_a_key_that_is_written_into_a_variant_is_in_no_result(shop, home):
    put(home, {"settings.txt": "token = 0123456789-in-a-file"})
    args = ["sh", "--api-key=0123456789-in-a-flag", "../settings.txt"]
    variant = shell(
        'echo "$ACME_API_KEY $1"', args=args, env={"ACME_API_KEY": '0123456789-"in"-env', "MODE": "thorough"}
    )
    results, folder = await measure(shop, {"a": variant})
    page.write_page(results, folder)
    assert results.experiment["variants"]["a"]["env"]["MODE"] == "thorough"
    assert not [path for path in folder.rglob("*.*") if b"0123456789-" in path.read_bytes()]


async def test_a_variants_cost_is_charged_only_if_its_agent_reports_none(shop):
    variants = {
        name: shell(f"echo '{pi_reply(cost=usd)}'", agent="pi", cost=0.5) for name, usd in (("a", 0.1), ("b", 0))
    }
    results, _ = await measure(shop, variants, usd=1)
    assert ([trial.error for trial in results.trials], results.spent) == ([None, None], pytest.approx(0.6))


async def test_the_agent_gets_todays_files_and_no_history_secret_or_held_out_test(shop, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key-0123456789abcdef")
    commit(shop, {"held/tests/test_price.py": "raise SystemExit('held out')", "AGENTS.md": "## A\na\n## B\nb\n"})
    put(shop, {".env": "TOKEN=1", "draft.txt": ""})
    looks = "cat; echo; git ls-files; git log --format=%s; git status --short; cat AGENTS.md; echo $OPENAI_API_KEY"
    variant = shell(f"{looks}; {FIX}", omit=["AGENTS.md#A"], files={"docs/new.md": ""})
    results, folder = await measure(shop, {"looks": variant}, {"judge_files": "held"})
    assert read_record(folder, results.trials[0], "transcript.txt").split("\n")[:-2] == [
        *("Make it 2.", "AGENTS.md", "docs/new.md", "draft.txt", "price.py", "tests/test_price.py"),
        *("Start", "## B", "b"),
    ]
    assert "held out" in read_record(folder, results.trials[0], "check.txt")
    assert not [path for path in folder.rglob("*.*") if b"0123456789abcdef" in path.read_bytes()]


async def test_a_failed_set_up_starts_no_agent_and_is_counted_apart(shop, home):
    variant = shell(f"touch {home}/started", writable=[str(home)])
    results, _ = await measure(shop, {"a": variant}, {"setup": "echo no such package; false"})
    assert (results.trials[0].passed, (home / "started").exists()) == (None, False)
    assert "Not counted (1 trial): set-up failed: echo no such package; false no such package" in table.render(results)
    results, _ = await measure(shop, {"a": variant}, {"setup": "touch built", "check": "test -f built"})
    assert (results.trials[0].passed, results.trials[0].changed, (home / "started").exists()) == (True, (), True)
    assert "The check passes with no work done" in table.render(results)


async def test_another_agent_and_the_check_cannot_write_outside_their_copies(shop, home):
    escape = f"touch {home}/escaped {shop}/escaped"
    results, _ = await measure(
        shop, {"a": shell(f"{escape}; touch /tmp/own && {FIX}")}, {"check": f"{escape}; {CHECK}"}
    )
    assert (results.trials[0].passed, results.trials[0].sandbox) == (True, "writes")
    assert not list(home.rglob("escaped"))


async def test_another_agent_finds_no_answers_and_leaves_nothing_in_its_own_folder(shop, home, monkeypatch):
    require("bubblewrap")
    (home / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(home / "tmp"))
    commit(shop, {"held/answer.txt": "hunter"})
    sign_in = '{"acme": {"type": "oauth", "access": "now", "refresh": "hunter"}}'
    put(home / ".omp/agent", {"auth.json": sign_in, "config.yml": "theirs", "sessions/old": "hunter"})
    with contextlib.closing(sqlite3.connect(home / ".omp/agent/agent.db")) as database, database:
        database.execute("CREATE TABLE auth_credentials AS SELECT ? AS data", ['{"refresh": "hunter"}'])
    script = f"""
        cat {shop}/held/* ~/.omp/agent/*.[jy]* ~/.omp/agent/sessions/*; git -C {shop} show HEAD:held/answer.txt
        grep -o hunter ~/.omp/agent/agent.db; echo "copies: $(ls -d ~/tmp/*/work | wc -l)"
        touch ~/.omp/agent/planted.ts && echo planted
    """
    results, folder = await measure(shop, {"a": shell(f"({script}) >&2", agent="omp")}, {"judge_files": "held"})
    seen = read_record(folder, results.trials[0], "transcript.txt")
    assert [word in seen for word in ("hunter", "theirs", '"now"', "copies: 1", "planted\n")] == [False, *[True] * 4]
    assert (list(home.rglob("planted.ts")), (home / ".omp/agent/auth.json").read_text()) == ([], sign_in)


async def test_pi_is_measured_by_its_events_and_each_way_to_end_is_told_apart(shop):
    def pi(*lines, then=FIX):
        return shell("".join(f"echo '{line}'; " for line in lines) + then, agent="pi")

    variants = {
        "works": pi("a banner", pi_reply("read", "read"), pi_reply("edit"), pi_reply(), then=f"{FIX}; sleep 60 &"),
        "unpriced": pi(pi_reply(cost=0)),
        "outage": pi(pi_reply(stopReason="error", errorMessage="503")),
        "crash": pi(then="echo no such model >&2; exit 1"),
    }
    works, unpriced, outage, crash = map(by_variant((await measure(shop, variants))[0]).get, variants)
    assert (works.passed, works.turns, works.calls, works.tools) == (True, 3, 3, {"read": 2, "edit": 1})
    assert (works.tokens, works.cached, works.cost, works.model) == (480, 150, pytest.approx(0.03), "acme/m")
    assert (unpriced.tokens, unpriced.cost) == (160, None)
    assert (outage.passed, outage.error) == (None, "503")
    assert (crash.passed, crash.error) == (None, "the agent ended with code 1: no such model")


async def test_running_out_of_time_is_the_variants_own_failure_and_out_of_money_is_not(shop):
    (slow,) = (await measure(shop, {"slow": shell("sleep 600")}, seconds=0.05))[0].trials
    assert (slow.passed, slow.status) == (False, "timeout")
    results, _ = await measure(shop, {"dear": shell(f"echo '{pi_reply(cost=1)}'; sleep 600", agent="omp")}, usd=0.5)
    assert (results.trials[0].passed, results.spent, results.stopped) == (None, 1, "the spend cap of $0.5 was reached")


async def test_text_stays_text_in_the_reports(shop):
    markup = "<script>alert(1)</script>"
    variant = shell(f"printf '{markup}\\033[2J' | tee '<img src=x>'")
    results, folder = await measure(shop, {markup: variant}, {"name": '"><b>', "scope": ["price.py"]})
    html = page.write_page(results, folder).read_text()
    assert not [tag for tag in ("<script", "<img", '"><b>', "\x1b") if tag in html]
    assert "+&lt;script&gt;alert(1)" in html
    assert f'href="#{results.trials[0].id}"' in html
    assert f'id="{results.trials[0].id}"' in html


texts = st.none() | st.lists(st.sampled_from([*"abcdef", "", "-- a/x", "g\r"]), min_size=1, max_size=30).map(
    "\n".join
).filter(bool)


@settings(max_examples=25)
@given(texts, texts)
def test_a_trials_diff_can_be_applied(tmp_path, before, after):
    if before != after:
        shutil.rmtree(folder := tmp_path / "patched", ignore_errors=True)
        put(folder, {"other": ""} if before is None else {"file": before})
        diff = judge.unified([judge.Change("file", before and before.encode(), after and after.encode(), None)])
        subprocess.run(["git", "apply"], cwd=folder, input=diff.encode(), check=True, capture_output=True)
        assert ((folder / "file").read_bytes().decode() if (folder / "file").exists() else None) == after
