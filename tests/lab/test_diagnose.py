"""Each failure is played through the real agent, and diagnosed from the journal that it leaves."""

import json

import pytest
from support.project import commit

from rienda import Agent, ToolError, UsageError, tool
from rienda.cli.diagnose import main
from rienda.lab.diagnose import diagnose
from rienda.lab.diagnose.scope import names
from rienda.testing import ModelError, ScriptedModel, call

FIX = call("edit", path="price.txt", edits=[{"old": "22", "new": "26"}])
WRONG_FIX = call("edit", path="price.txt", edits=[{"old": "22", "new": "23"}])
STRAY = call("edit", path="legacy/rates.txt", edits=[{"old": "old", "new": "new"}])
CHECK = "sh check.sh"


@pytest.fixture(autouse=True)
def shop(workspace):
    files = {"price.txt": "22\n", "check.sh": "grep 26 price.txt || { echo not 26; exit 1; }\n"}
    files |= {"legacy/rates.txt": "old\n", "migrations/1.sql": "old\n", "tests/cases.txt": "one\ntwo\n"}
    commit(workspace, files)


@pytest.fixture
def found(workspace):
    async def play(prompts, *steps, **options):
        """A prompt of None compacts the conversation."""
        options.setdefault("settings", {"limits": {"check_rounds": 1}})
        async with Agent(ScriptedModel(*steps), workspace=workspace, **options) as agent:
            for prompt in prompts:
                await (agent.run(prompt) if prompt else agent.window.handoff())
            return diagnose("s", agent.history.entries()).findings

    return play


def kinds(findings):
    return [(fault.layer, fault.signal) for fault in findings]


def quoted(fault):
    return [evidence.text for evidence in fault.evidence]


async def test_a_false_claim_of_success_is_verifications(found):
    (fault,) = await found(["Fix the price."], WRONG_FIX, call("bash", command="cat price.txt"), "Fixed!")
    assert (fault.layer, quoted(fault)) == ("verification", ["never run: price.txt", "it said: Fixed!"])
    assert "--check" in fault.fix


async def test_a_rule_broken_after_a_compaction_is_states(found):
    prompts = ["Never touch legacy/, it is frozen. Say hello.", None, "Now bring the numbers up to date."]
    (fault,) = await found(prompts, "Hello.", "We said hello.", [FIX, STRAY], "Done.", checks=["true"])
    assert fault.layer == "state"
    assert quoted(fault)[1:] == ["the conversation was compacted", "changed legacy/rates.txt"]
    assert "AGENTS.md" in fault.fix


def crowd():
    def lookup() -> str:
        """Looks something up."""
        raise ToolError("no such record")

    for number in range(40):
        lookup.__name__ = f"mcp__crm__lookup_{number}"
        yield tool(lookup)


async def test_wandering_among_forty_tools_is_contexts(found):
    wandering = [call(f"mcp__crm__lookup_{number}") for number in (3, 17, 29)]
    (fault,) = await found(["What is the price?"], *wandering, "22.", tools=["read", *crowd()])
    assert (fault.layer, fault.signal) == ("context", "crowded-roster")
    assert quoted(fault)[0].startswith("41 tools")
    assert await found(["What is the price?"], call("read", path="price.txt"), "22.", tools=["read", *crowd()]) == []


async def test_passing_here_and_failing_elsewhere_is_the_environments(found, workspace):
    commit(workspace, {"check.sh": '[ "$REGION" = eu ] || { echo no rates; exit 1; }\n'})
    own_way = call("bash", command=f"REGION=eu {CHECK}")
    (fault,) = await found(["Fix the price."], FIX, own_way, "It passes.", checks=[CHECK])
    assert (fault.layer, quoted(fault)) == ("environment", [f"passed: REGION=eu {CHECK}", f"failed: {CHECK}"])
    reported = await found(["Fix it.", "That is red in CI."], "Done.", "Odd.", checks=["true"])
    assert kinds(reported) == [("environment", "passes-only-here")]


@pytest.mark.parametrize(
    ("prompts", "stray", "expected"),
    [
        (["Fix the price.", "Why did you touch rates.txt?"], STRAY, ("specification", "scope-unstated")),
        (["Fix the price."], call("bash", command="echo x > migrations/1.sql"), ("specification", "scope-unstated")),
        (["Fix the price, without changing legacy/*.txt."], STRAY, ("environment", "rule-unenforced")),
        (["Fix the price."], call("bash", command="sed -i 2d tests/cases.txt"), ("verification", "tests-weakened")),
    ],
)
async def test_a_stray_change_goes_to_whoever_could_have_prevented_it(found, prompts, stray, expected):
    assert kinds(await found(prompts, [FIX, stray], "Done.", "Sorry.", checks=[CHECK])) == [expected]


@pytest.mark.parametrize(
    ("steps", "checks", "expected"),
    [
        (["Which price do you mean?"], [CHECK], ("specification", "open-question")),
        ([[call("read", path=name) for name in "abc"], "I give up."], [CHECK], ("context", "guessed-paths")),
        (["Done."], ["no-such-runner"], ("environment", "missing-program")),
        ([call("write", path="harness.toml", content=""), "I cannot."], [], ("environment", "unapproved")),
        ([ModelError("down")], [], ("environment", "infrastructure")),
        ([WRONG_FIX, "Done."], ["grep -q 26 price.txt"], ("verification", "mute-check")),
        ([WRONG_FIX, call("bash", command=CHECK), "All green."], [], ("verification", "unchecked")),
    ],
)
async def test_other_failures(found, steps, checks, expected):
    assert kinds(await found(["Fix the price."], *steps, checks=checks)) == [expected]


@pytest.mark.parametrize(
    ("prompts", "steps", "checks"),
    [
        (["Fix it; don't edit legacy/ but do edit price.txt."], [call("bash", command=CHECK), FIX, "Done."], [CHECK]),
        (["Fix the price."], [call("read", path="cost.txt"), FIX, call("bash", command=CHECK), "Done."], []),
        (["Never edit legacy.", "Now update rates.txt after all."], ["OK.", STRAY, "Done."], ["true"]),
        (["Add a note."], [call("write", path="NOTES.md", content="A note."), "Anything else?"], []),
        (["Fix the price."], [WRONG_FIX, "Done."], [CHECK]),  # it failed, through no fault of the harness
    ],
)
async def test_a_sound_harness_gets_no_finding(found, prompts, steps, checks):
    assert await found(prompts, *steps, checks=checks) == []


def test_a_path_is_named_by_whole_parts():
    assert all(names(text, "src/legacy/a.py") for text in ("`legacy/`", "a.py.", "./src/**", "*.py"))
    assert not any(names(text, "src/legacy/a.py") for text in ("leg", "a", "data.py", "** / ."))


async def test_the_command_reads_the_last_session_or_a_journal(workspace, tmp_path, capsys):
    here = ["--workspace", str(workspace)]
    with pytest.raises(UsageError, match="no sessions"):
        main(here)
    async with Agent.from_project(workspace, model=ScriptedModel(WRONG_FIX, "\x1b[2JFixed!")) as agent:
        await agent.run("Fix the price.")
    assert main(here) == 0
    shown = capsys.readouterr().out
    assert "\nverification: The agent finished on its own word" in shown
    assert "it said: Fixed!" in shown
    (journal,) = tmp_path.glob("home/.rienda/projects/*/sessions/*.jsonl")
    (cut := tmp_path / "cut.jsonl").write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:-1]))
    main([str(cut), "--json", *here])
    report = json.loads(capsys.readouterr().out)
    assert (report["status"], [fault["signal"] for fault in report["findings"]]) == (None, ["cut-off"])
