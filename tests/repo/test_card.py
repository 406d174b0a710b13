"""The card says what is in force, and where it was set."""

import json

from support.project import put

from rienda import tool
from rienda.cli import card, prefix, why
from rienda.repo.card import Row, Section, make_card, render


def test_each_limit_names_its_file_or_flag(workspace, home, monkeypatch, capsys):
    monkeypatch.chdir(workspace)
    put(home, {".rienda/harness.toml": "[limits]\nturns = 50\nusd = 5\n[sandbox]\nenv = ['TOKEN=hush']"})
    put(workspace, {"harness.toml": "[limits]\nturns = 20\nusd = 9\n[policy]\ndeny = ['bash(git push *)']"})
    flags = ["--tools", "+grep", "--json"]
    assert card.main([*flags, "--max-time", "2m"]) == 0
    printed = capsys.readouterr().out
    rows = {row["label"]: (row["text"], row["source"]) for s in json.loads(printed)["sections"] for row in s["rows"]}
    assert rows["limits.turns"] == ("20", "harness.toml")
    assert rows["limits.usd"] == ("5", "~/.rienda/harness.toml")  # the project's is looser, and not trusted
    assert rows["limits.seconds"] == ("120", "--max-time")
    assert rows["policy.deny"] == ("bash(git push *)", "harness.toml")
    assert ("limits.usd" in rows["not in force"][0], "hush" in printed) == (True, False)
    prefix.main(flags)
    grep = json.loads(capsys.readouterr().out)["rosters"][0]["parts"][-1]
    assert rows["grep"][0] == f"{grep['tokens']} tokens, inside, read-only, private data + untrusted content"
    card.main(["--why", "bash(git push origin)"])
    why.main(["bash(git push origin)"])
    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], lines[:2]) == ("deny (deny: bash(git push *))", lines[2:])


async def test_tools_show_their_labels_an_app_adds_a_section_and_no_sandbox_is_not_called_one(workspace):
    @tool(labels=["way_out"])
    def post(text: str) -> str:
        """Posts a message."""

    off = {"sandbox": {"tier": "off"}}
    sections = await make_card(str(workspace), tools=["read", post], settings=off)
    page = render([*sections, Section("Profile", [Row("channel", "#shop")])])
    assert all(text in page for text in ("on the host, way out\n", "commands run unconfined", "Profile\n  channel"))
    assert ", inside" not in page
    assert len(page.splitlines()) < 50
