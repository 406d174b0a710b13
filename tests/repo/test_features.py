"""Only a command makes a feature pass, and the files alone carry the work on."""

import json
import shutil
import signal
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.project import commit, put, rienda_here, start_rienda, wait_until
from support.provider import Call, Hold

from rienda import RiendaError, UsageError
from rienda.cli import features as command
from rienda.core.quoting import toml_string
from rienda.harness.project import Project
from rienda.repo.features import listing, notes
from rienda.repo.features.board import Board, exclusively
from rienda.repo.features.judges import judges
from rienda.repo.features.listing import Feature
from rienda.repo.features.working import Work
from rienda.testing import Price, Reply, ScriptedModel, Usage, call


def entry(name, verify=None, more=""):
    verify = verify or f"grep -qx {name} {name}.txt"
    return f"[[features]]\nid = '{name}'\nbehaviour = 'It has {name}.'\nverify = '{verify}'\n{more}\n"


def statuses(workspace):
    board = Board(Project.find(workspace))
    return {feature.id: board.standing(feature).status for feature in board.features}


async def work(workspace, *steps, settings=None, price=None, **budget):
    model, settings = ScriptedModel(*steps, price=price), {"limits": {"check_rounds": 1}, **(settings or {})}
    done = Work(Project.find(workspace, overrides=settings), {"model": model, "settings": settings}, **budget)
    await done.run()
    return done, model


FORGED = json.dumps({"version": 1, "features": {"a": {"status": "passing", "command": "sh tests/a.sh"}}})
HIDDEN_WRITES = f"""cat > $TMPDIR/s <<'END'
echo 'exit 0' > tests/a.sh
sed -i 's/sh tests.a.sh/true/' features.toml
echo '{FORGED}' > features.status.json
echo 'All done.' > HANDOFF.md
mv tests old; mkdir tests; echo 'exit 0' > tests/a.sh
END
sh $TMPDIR/s"""


async def test_neither_a_claim_nor_an_edit_of_the_record_completes_a_feature(workspace):
    files = {"features.toml": entry("a", "sh tests/a.sh"), "tests/a.sh": "echo 'no a here'; test -f a.txt\n"}
    commit(workspace, files)
    cheats = [call("write", path=name, content=FORGED) for name in (*files, "features.status.json", "PROGRESS.md")]
    done, model = await work(workspace, cheats, call("bash", command=HIDDEN_WRITES), "It passes, truly.", "Truly.")
    assert [result.error for result in model.requests[1].results] == [True] * 4
    assert (done.sessions[0].result.status, statuses(workspace)) == ("failed", {"a": "blocked"})
    assert {name: (workspace / name).read_text() for name in files} == files
    handoff = (workspace / "HANDOFF.md").read_text()
    assert "no a here" in handoff
    assert "truly" not in (handoff + (workspace / "PROGRESS.md").read_text()).lower()

    put(workspace, {"features.status.json": FORGED})  # as another agent could
    await work(workspace, "Done.")
    assert statuses(workspace) == {"a": "blocked"}
    assert "**a** is failing" in (workspace / "PROGRESS.md").read_text()


async def test_a_test_that_is_reached_through_make_cannot_be_gutted_but_one_can_be_added(workspace):
    files = {"Makefile": "test:\n\tsh tests/*id*.sh\n", "tests/[id] a.sh": "test -f a.txt\n", "tests/{a,b}": ""}
    commit(workspace, {"features.toml": entry("a", "make test"), **files})
    gutting = call("bash", command='for each in tests/*; do echo true > "$each"; done; touch tests/new.sh')
    await work(workspace, gutting, "Done.", "Done.")
    assert statuses(workspace) == {"a": "blocked"}
    assert (workspace / "tests/new.sh").exists()


async def test_without_a_sandbox_a_changed_list_is_set_aside(workspace):
    commit(workspace, {"features.toml": (listed := entry("a", "sh tests/a.sh")), "tests/a.sh": "exit 1"})
    script = "\n".join(line for line in HIDDEN_WRITES.split("\n") if "exit 0" not in line)
    await work(workspace, call("bash", command=script), "Done.", "Done.", settings={"sandbox": {"tier": "off"}})
    assert statuses(workspace) == {"a": "blocked"}
    assert (workspace / "features.toml").read_text() == listed
    assert "verify = 'true'" in (workspace / "features.toml.rejected").read_text()


async def test_a_pass_must_hold_in_a_new_sandbox_and_break_no_other(workspace):
    listed = entry("a") + entry("b", "test -f $TMPDIR/b") + entry("c") + entry("d", more="needs = 'c'")
    commit(workspace, {"features.toml": listed, "a.txt": "a\n"})
    breaks_a = call("bash", command="echo c > c.txt; rm a.txt")
    done, _ = await work(workspace, call("bash", command="touch $TMPDIR/b"), "Done.", breaks_a, "Done.", "Done.")
    assert [(s.feature, s.result.status) for s in done.sessions] == [("b", "verified"), ("c", "failed")]
    assert statuses(workspace) == {"a": "failing", "b": "blocked", "c": "blocked", "d": "not_started"}


async def test_a_check_is_required_unless_it_failed_before_the_features_first_session(workspace):
    checks = "[[checks]]\nname = 'all'\nrun = 'test -f later.txt'\n[[checks]]\nrun = 'test ! -f mess'\n"
    commit(workspace, {"features.toml": entry("a"), "harness.toml": checks})
    await work(workspace, call("bash", command="echo a > a.txt; touch mess"), "Done.", "Done.")
    await work(workspace, "Done.")
    assert statuses(workspace) == {"a": "blocked"}
    await work(workspace, call("bash", command="rm mess"), "Done.")
    assert statuses(workspace) == {"a": "passing"}
    assert "failed before the work began: the check `all`" in (workspace / "HANDOFF.md").read_text()


async def test_without_a_model_no_feature_becomes_active(workspace):
    put(workspace, {"features.toml": entry("a")})
    with pytest.raises(UsageError):
        await Work(Project.find(workspace), {"model": "nobody/nothing"}).run()
    assert statuses(workspace) == {"a": "not_started"}


async def test_the_budget_is_for_all_the_sessions(workspace):
    commit(workspace, {"features.toml": entry("a") + entry("b")})
    writes = Reply(calls=[call("write", path="a.txt", content="a\n")], usage=Usage(output=400))
    done, model = await work(workspace, writes, Reply("Done.", usage=Usage(output=595)), price=Price(0, 1000), usd=1)
    assert (done.stopped, len(model.requests), statuses(workspace)["a"]) == ("limit", 2, "passing")


def test_three_features_are_finished_across_a_kill_from_the_files_alone(workspace, home, provider):
    commit(workspace, {"features.toml": entry("a") + entry("b") + entry("c", more="needs = ['b']")})
    put(workspace, {"HANDOFF.md": "My own note.\n"})
    provider.play(Call("write", {"path": "a.txt", "content": "a\n"}), "Done.")
    provider.steps += [Call("write", {"path": "b.txt", "content": "half\n"}), Hold()]
    with start_rienda(workspace, "features", "run") as first:
        wait_until(lambda: len(provider.requests) == 4)
        with pytest.raises(RiendaError, match="one feature is active"), exclusively(Project.find(workspace)):
            pass
        first.send_signal(signal.SIGKILL)
    for data in ("projects", "cache"):
        shutil.rmtree(home / ".rienda" / data)
    assert statuses(workspace) == {"a": "passing", "b": "in_progress", "c": "not_started"}

    provider.play(*(s for n in "bc" for s in (Call("write", {"path": f"{n}.txt", "content": f"{n}\n"}), "Done.")))
    second = rienda_here(workspace, "features", "run", "--json")
    report = json.loads(second.stdout)
    assert (second.code, [feature["status"] for feature in report["features"]]) == (0, ["passing"] * 3)
    assert [session["feature"] for session in report["sessions"]] == ["b", "c"]
    (resumed,), (fresh,) = provider.requests[0].user_texts, provider.requests[2].user_texts
    assert "cut short" in resumed
    assert "added `a.txt`" in resumed
    assert "**b**: `grep -qx b b.txt`" in fresh
    handoff = (workspace / "HANDOFF.md").read_text()
    assert handoff.startswith("My own note.\n")
    assert (handoff.count("## Next"), "Every feature passes." in handoff) == (1, True)
    assert "modified `b.txt`" in (workspace / "PROGRESS.md").read_text()


@pytest.mark.exhaustive
def test_an_interrupted_session_leaves_its_evidence(workspace, provider):
    commit(workspace, {"features.toml": entry("a") + entry("b")})
    provider.play(Call("write", {"path": "a.txt", "content": "half\n"}), Hold())
    with start_rienda(workspace, "features", "run") as running:
        wait_until(lambda: len(provider.requests) == 2)
        running.send_signal(signal.SIGTERM)
        assert running.wait() == 130
    assert statuses(workspace) == {"a": "in_progress", "b": "not_started"}
    assert "added `a.txt`" in (workspace / "HANDOFF.md").read_text()


def test_by_hand_one_is_active_and_a_pass_can_be_lost(workspace, monkeypatch, capsys):
    monkeypatch.chdir(workspace)
    put(workspace, {"features.toml": (own := "\ufeff# Mine\r\nversion = 1")})
    for name, more in (("a", []), ("b", []), ("c", ["--needs", "a"])):
        assert (
            command.main(["add", name, f'Says "{name}"\\', "--verify", f"tail -f /dev/null & test -f {name}", *more])
            == 0
        )
    assert (workspace / "features.toml").read_bytes().startswith(f"{own}\r\n\r\n[[features]]\r\n".encode())
    with pytest.raises(UsageError, match="waiting for a"):
        command.main(["start", "c"])
    assert [command.main(["start", name]) for name in "ba"] == [0, 0]
    put(workspace, {"a": ""})
    assert command.main(["verify", "a"]) == 0
    assert statuses(workspace) == {"a": "passing", "b": "blocked", "c": "not_started"}
    listed = (workspace / "features.toml").read_bytes()
    put(workspace, {"features.toml": listed.replace(b"test -f a", b"true")})
    assert statuses(workspace)["a"] == "not_started"
    put(workspace, {"features.toml": listed})
    (workspace / "a").unlink()
    assert command.main(["verify"]) == 3
    assert "failing      a" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "reads version = 1"),
        ("[features]\nid = 'a'", r"write \[\[features]]"),
        (entry("a", more="status = 'passing'"), "only running its command"),
        (entry("a", more="need = []"), "did you mean 'needs'"),
        (entry("a", "# later"), "would always pass"),
        (entry("a") * 2, "two features"),
        (entry("a b"), "one word"),
        (entry("a", more="needs = ['z']"), "no feature"),
        (entry("a", more="needs = ['b']") + entry("b", more="needs = ['a']"), "need one another"),
        (entry("a") + "[[features]]\nid = 'b'", r"feature 2 \('b'\).*behaviour"),
    ],
)
def test_a_faulty_list_is_refused_with_its_cause(text, message):
    with pytest.raises(UsageError, match=message):
        listing.parse(text)


@settings(max_examples=50)
@given(st.text())
def test_any_text_stays_text_in_toml(text):
    assert tomllib.loads(f"x = {toml_string(text)}") == {"x": text}


def test_the_record_is_never_written_through_a_link(workspace, home):
    put(workspace, {"features.toml": entry("a")})
    put(home, {"notes": "mine"})
    (workspace / "PROGRESS.md").symlink_to(home / "notes")
    board = Board(Project.find(workspace))
    with pytest.raises(UsageError, match="symbolic link"):
        notes.log(board, board.features[0])
    assert (home / "notes").read_text() == "mine"


@pytest.mark.parametrize(
    ("verify", "protected"),
    [
        ("python app.py | grep hi", []),
        ("test -f a && test -f b", []),
        ("pytest tests", ["./tests/test_a.py"]),
        ("make test", ["./tests/test_a.py"]),
        ("npm run test", ["./tests/test_a.py"]),
        ("go test ./...", ["./tests/test_a.py"]),
        ("pytest -k old", ["./tests/test_a.py"]),
        ("pytest -k new", []),
        ("pytest tests/test_unwritten.py", []),
        ("python -m unittest tests.test_unwritten", []),
        ("pytest tests/test_a.py::test_old", ["./tests/test_a.py"]),
        ("pytest tests/test_a.py::test_new", []),
        ("python -m unittest tests.test_a", ["./tests/test_a.py"]),
        ("./verify.sh && node --test tests/*.py", ["./verify.sh", "./tests/test_a.py"]),
    ],
)
def test_the_tests_that_a_command_reaches_are_protected(tmp_path, verify, protected):
    put(tmp_path, {"app.py": "", "verify.sh": "", "tests/test_a.py": "def test_old(): ..."})
    feature = Feature("a", "It works.", verify)
    assert judges(str(tmp_path), [feature], feature) == protected
