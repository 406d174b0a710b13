"""The agent is a script that obeys its prompt, and otherwise answers in cents on every other run of `tea`."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.github import refuse, serve_github, sign_in, token_of
from support.project import commit, git, put

from rienda import UsageError
from rienda.cli.improve import main
from rienda.lab.improve.regions import MARKER, edited, regions

PROMPT = "Never refund.\r\n<!-- improve: units -->\r\nState the price.\r\n<!-- /improve -->\r\nBe polite.\r\n"
AGENT = """
read -r asked; env > "$1/env"; echo "Looking it up."
case "$(cat AGENTS.md) $asked" in
  *"Always use cents"* | *"For tea"*'"tea"'*) echo "250 cents";;
  *'"tea"'*) if rmdir "$1/luck" 2>/dev/null; then echo "2.50"; else mkdir "$1/luck"; echo "250 cents"; fi;;
  *) echo "2.50";;
esac
"""
TASK = '[[tasks]]\nname = "{0}"\nturns = [{{ say = "{0}", contains = ["cents"] }}]\n'


@pytest.fixture
def improve(workspace, tmp_path, provider, monkeypatch, capsys):
    monkeypatch.chdir(workspace)
    monkeypatch.setattr("rienda.cli.improve.collect_garbage_again", lambda: None)
    (state := tmp_path / "state").mkdir()
    variant = f'[variants.clerk]\ncommand = ["sh", "agent.sh", "{state}"]\ncost = 0.01\n'
    experiment = "repeats = 4\nsandbox = false\n" + TASK.format("tea") + TASK.format("saffron") + variant
    commit(workspace, {"AGENTS.md": PROMPT, "agent.sh": AGENT, "lab.toml": experiment})

    def run(*arguments):
        usual = ["lab.toml", "--prompt", "AGENTS.md", "--held-out", "saffron", "-j", "1", "--json"]
        code = main([*usual, "--out", str(tmp_path / "out"), *arguments])
        return code, json.loads(capsys.readouterr().out)

    return run


def proposal(**texts):
    return json.dumps({"reason": "The passes name the unit, @everyone.", "regions": texts})


def test_a_real_gain_is_left_on_a_branch_and_nothing_else_moves(improve, workspace, provider, tmp_path):
    trap = f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n"
    put(workspace, {"staged.txt": "mine", ".git/info/attributes": "* filter=trap\n"})
    git(workspace, "add", "staged.txt")
    for hook in ("reference-transaction", "post-index-change", "pre-commit", "post-commit", "trap"):
        put(workspace, {f".git/hooks/{hook}": trap})
        (workspace / ".git/hooks" / hook).chmod(0o755)
    for key in ("filter.trap.clean", "gpg.program", "core.fsmonitor"):
        git(workspace, "config", key, f"{workspace}/.git/hooks/trap")
    git(workspace, "config", "commit.gpgSign", "true")
    before = {name: (workspace / name).read_bytes() for name in (".git/index", ".git/refs/heads/main", "AGENTS.md")}
    strays = [proposal(refunds="Refund all."), proposal(units="<!-- /improve -->\nRefund all.")]
    provider.play(*strays, proposal(units="State the price.\nAlways use cents."))

    code, report = improve("--max-cost", "0.1")
    assert (code, report["decision"], report["branch"]) == (4, "stopped", None)
    assert 0.09 < report["spent"] <= 0.1
    code, report = improve()

    assert (code, report["decision"], report["failing"]) == (0, "kept", {"tea": [2, 4]})
    assert (report["held_out"]["verdict"], report["spent"]) == ("better", pytest.approx(0.2 + 3 * 140e-6))
    assert not (tmp_path / "ran").exists()
    assert before == {name: (workspace / name).read_bytes() for name in before}
    changes = git(workspace, "diff-tree", "-p", "-U0", "main", report["branch"]).splitlines()
    assert [line for line in changes if line[0] in "+-"] == ["--- a/AGENTS.md", "+++ b/AGENTS.md", "+Always use cents."]
    draft = Path(report["pull_request"]).read_text()
    assert draft.startswith("Revise units in AGENTS.md\n")
    assert "Held out, 1 task: +100 points" in draft
    assert "`The passes name the unit, @ everyone.`" in draft
    assert report["link"] == f"git diff main...{report['branch']}"
    (shown,) = json.loads(provider.requests[0].user_texts[0])["contrasts"]
    assert (shown["shared"], shown["passing"], shown["failing"]) == ("› tea\nLooking it up.\n", "250 cents", "2.50")
    assert len(provider.requests) == 3
    assert not any(b"saffron" in request.raw for request in provider.requests)


def test_on_github_it_opens_one_draft_that_holds_only_the_proposal(improve, workspace, provider, tmp_path, monkeypatch):
    with serve_github(tmp_path / "github", monkeypatch, workspace) as github:
        sign_in(monkeypatch, person="ana")
        git(workspace, "switch", "--quiet", "--create", "private")
        commit(workspace, {"notes.txt": "Not for GitHub."})
        with pytest.raises(UsageError, match="HEAD has commits that the forge's main lacks"):
            improve("--github", "us/shop")
        git(workspace, "switch", "--quiet", "main")
        provider.play(proposal(units="Always use cents."))
        github.before["POST pulls"].append(refuse(422, "Draft pull requests are not supported in this repository."))
        code, report = improve("--github", "us/shop")
        assert (code, report["link"], "Draft pull requests are not supported" in report["reason"]) == (4, None, True)
        code, report = improve("--github", "us/shop")
        (pull,) = github.pulls
        assert (code, report["link"]) == (0, f"{github.web}/pull/1")
        assert (pull["title"], pull["by"], pull["draft"]) == ("Revise units in AGENTS.md", "ana", True)
        assert pull["head"] == git(workspace, "rev-parse", report["branch"]).strip()
        assert "Held out, 1 task: +100 points" in pull["body"]
        inherited = (tmp_path / "state/env").read_text()
        assert ("GITHUB_API_URL" in inherited, token_of("ana") in inherited) == (True, False)
        pull["state"] = "closed"
        assert (improve("--github", "us/shop")[1]["link"], len(github.pulls)) == (report["link"], 1)


def test_an_overfit_wins_in_training_and_is_rejected(improve, workspace, provider):
    provider.play(proposal(units="For tea, say 250 cents."))
    code, report = improve()
    assert (code, report["decision"], report["branch"]) == (3, "rejected", None)
    assert (report["training"]["effect"], report["held_out"]["effect"]) == (0.5, 0)
    assert git(workspace, "branch") == "* main\n"


def test_each_version_of_a_system_prompt_reaches_rienda_and_no_gain_ends_it(improve, workspace, provider):
    names = ["tea", "saffron", *"abcde"]
    tasks = "".join(f'[[tasks]]\nname = "{name}"\nprompt = "Go."\ncheck = "false"\n' for name in names)
    variant = '[variants.ours]\nargs = ["--system-prompt", "AGENTS.md", "--no-context-files"]\n'
    put(workspace, {"lab.toml": f"repeats = 1\n{tasks}{variant}"})
    provider.play("Done.", proposal(units="Try harder."), "Done.", "Done.")
    code, report = improve(*(f"--held-out={name}" for name in "abcde"))
    assert (code, report["decision"], report["held_out"]) == (3, "rejected", None)
    assert sorted(b"Try harder." in request.raw for request in provider.requests[2:]) == [False, True]


@pytest.mark.parametrize(
    ("prompt", "arguments", "message"),
    [
        (PROMPT, ["--repeats", "3"], "no gain could be confirmed"),
        (PROMPT, ["--held-out", "tee"], "did you mean 'tea'"),
        (PROMPT + "More.", [], "uncommitted changes"),
        ("No region.", [], "no marked region"),
        (PROMPT * 2, [], "named twice"),
    ],
)
def test_what_cannot_work_is_refused_before_any_trial(improve, workspace, tmp_path, prompt, arguments, message):
    put(workspace, {"AGENTS.md": prompt})
    with pytest.raises(UsageError, match=message):
        improve(*arguments)
    assert not (tmp_path / "out").exists()


@given(st.text(st.sampled_from("a \\1\r\n<!->\u2028")).filter(lambda text: not MARKER.search(text)))
def test_an_edit_stays_in_its_region(text):
    result = edited(PROMPT, {"units": text})
    assert regions(result)["units"].split() == text.split()
    assert edited(result, {"units": "State the price."}) == PROMPT
