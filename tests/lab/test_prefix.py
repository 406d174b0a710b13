import json

import pytest
from support.project import put
from support.provider import Fail, Say

from rienda.cli.prefix import main

SKILL = "---\ndescription: {}\n---\n" + "The body is read only when it is needed. " * 100


@pytest.fixture(autouse=True)
def project(workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    put(workspace, {"AGENTS.md": "Keep prices in cents.\n- style: terse\n" * 20})
    put(
        workspace / ".rienda/skills",
        {"ship/SKILL.md": SKILL.format("Ships."), "tax/SKILL.md": SKILL.format("Tax " * 50)},
    )


def weigh(capsys, *arguments):
    assert main([*arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def tokens(account):
    return {part["name"].rpartition("/")[2]: part["tokens"] for part in account["parts"]}


def test_each_part_costs_what_its_removal_saves_and_no_model_is_needed(workspace, capsys):
    whole, less = weigh(capsys, "--tools", "+ls", "--tools", "-write")["rosters"]
    parts = tokens(whole)
    assert list(parts) == ["system prompt", "AGENTS.md", "ship", "tax", "read", "write", "edit", "bash", "ls"]
    assert whole["tokens"] - less["tokens"] == parts["write"] + parts["ls"]
    main([])
    assert f"{parts['AGENTS.md']}    context file  AGENTS.md\n" in capsys.readouterr().out
    (workspace / "AGENTS.md").unlink()
    (workspace / ".rienda/skills/tax/SKILL.md").unlink()
    (bare,) = weigh(capsys, "--tools", "+ls")["rosters"]
    assert whole["tokens"] - bare["tokens"] == pytest.approx(parts["AGENTS.md"] + parts["tax"], abs=3)


@pytest.mark.parametrize("model", ["openai/scripted", "anthropic/scripted"])
def test_live_gives_the_providers_count_with_what_was_cached(provider, capsys, model):
    def by_bytes(request):
        cached = 500 * (request.raw in [earlier.raw for earlier in provider.requests[1:-1]])
        return Say("OK", tokens=(len(request.raw), 1), cached=cached)

    provider.play(Fail(429, headers={"retry-after": "0"}), *[by_bytes] * 20)
    report = weigh(capsys, "--live", "--model", model, "--tools", "read,bash", "--tools", "read")
    two, one = report["rosters"]
    size = len(provider.requests[1].raw)
    assert (report["model"], two["tokens"]) == (model, size)
    assert [usage["cache_read"] for usage in two["requests"]] == [0, 500]
    assert two["requests"][1]["cost"] == pytest.approx((size - 500 + 50 + 4) / 1e6)
    assert tokens(two)["bash"] == two["tokens"] - one["tokens"]
    assert tokens(two)["tax"] == len("\\n- tax: " + "Tax " * 50) - 1
    assert len(provider.requests) == 1 + 2 * 2 + 1 + 5  # a refusal, each roster twice, the bare prefix, each part once
