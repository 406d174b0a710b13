"""The flags and commands that users of other agents type."""

import json

import pytest
from support.project import put, rienda_here

from rienda.cli import route, run
from rienda.core.errors import UsageError


def test_their_flags_choose_the_folder_model_name_and_session(home, workspace, provider):
    put(workspace, {"harness.toml": '[tools]\nroster = ["+grep"]\n'})
    provider.play("One.", "Two.")
    flags = ["--cwd", "shop", "--provider", "anthropic", "--model", "scripted", "--max-budget-usd", "1", "--approve"]
    first = rienda_here(home, *flags, "--name", "coupons", "--mode", "json", "First.")
    assert [event["model"] for event in first.events if event["type"] == "run_start"] == ["anthropic/scripted"]
    assert "trust" not in first.stdout
    second = rienda_here(workspace, "--mode", "json", "--resume", first.end["session"], "Second.")
    assert (second.end["session"], second.end["text"]) == (first.end["session"], "Two.")
    assert json.loads(rienda_here(workspace, "sessions", "--json").stdout)["name"] == "coupons"


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("--yolo", "nothing inside the sandbox asks"),
        ("-p Go --output-format json", "--mode json"),
        ("--approval-mode=write", "no flag --approval-mode; use --approval"),
        ("--no-sandbx", "did you mean --no-sandbox"),
        ("-z", "--help"),
        ("docter", "did you mean `rienda doctor`"),
        ("--trust doctor", "did you mean `rienda doctor`"),
        ("-- docter", "no terminal"),
        ("hello", "no terminal"),
        ("-r added", "no terminal"),
        ("-p -r added", "-r needs the terminal"),
        ("--cwd nowhere", "nowhere"),
    ],
)
def test_what_is_missing_comes_with_what_to_do(line, advice):
    with pytest.raises(UsageError, match=advice):
        run.main(line.split())


def test_help_and_acp_are_commands_but_a_prompt_may_start_with_help():
    assert route(["help"]) == ("run", ["--help"])
    assert route(["help", "mcp"]) == ("mcp", ["--help"])
    assert route(["help", "me", "please"]) == ("run", ["help", "me", "please"])
    assert route(["acp", "--plan"]) == ("run", ["--mode", "acp", "--plan"])
