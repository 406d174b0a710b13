"""Whole sessions, from the events of real runs."""

import re

import pytest
from support.project import play, put, run_agent
from wcwidth import wcswidth

from rienda import Agent
from rienda.core.compaction import Compaction
from rienda.core.entries import ApprovalAnswer, ApprovalRequest, CallStart, Checked, Custom, RequestFailed, RunStart
from rienda.core.events import Entry, Notice, OutputDelta, ReasoningDelta, TextDelta
from rienda.core.messages import ToolResult, UserMessage
from rienda.core.usage import Usage
from rienda.testing import Reply, ScriptedModel, call
from rienda.views.attachments import attach_file, attach_listing
from rienda.views.terminal.render import Transcript
from rienda.views.work import Settled


def plain(lines):
    return [re.sub(r"\x1b\[[\d;]+m", "", line) for line in lines]


def fed(*events, transcript=None):
    transcript = transcript or Transcript(colour=True)
    for event in events:
        transcript.feed(event)
    return transcript


def drawn(*events, width=80, transcript=None):
    return plain(fed(*events, transcript=transcript).finished(width, 60))


async def test_a_run_that_fixes_a_bug(workspace):
    put(workspace, {"cart.py": "off = 3\n"})
    played = await play(
        workspace,
        Reply("I'll **look**.", [call("read", path="cart.py")]),
        call("read", path="cart.py"),
        call("bash", command="seq 20; exit 3"),
        call("edit", path="cart.py", edits=[{"old": "3", "new": "1"}]),
        call("write", path="[/path].txt", content="a\n"),
        checks=["grep -q 1 cart.py"],
    )
    transcript = Transcript(colour=True)
    lines = drawn(*played.events, transcript=transcript)
    assert "\n".join(lines).split("\n\n") == [
        "> Do the task.",
        "I'll look.",
        "• read cart.py  1 line\n• read cart.py  1 line",
        "$ seq 20; exit 3\n  … 12 earlier lines (ctrl+o)\n"
        + "".join(f"  {n}\n" for n in range(13, 21))
        + "  Exit code 3",
        "• edit cart.py  +1 -1\n  1 - off = 3\n  1 + off = 1",
        "• write [/path].txt  new, 1 line\n  1 + a",
        "Done.",
        "✓ Passed grep -q 1 cart.py",
        "✓ Verified\n  [/path].txt  +1  new\n  cart.py  +1 -1",
    ]
    assert drawn(*(event for event in played.events if isinstance(event, Entry))) == lines
    assert transcript.live(80, 9) == []
    whole = plain(transcript.expansion(80))
    assert whole[:2] == ["• read cart.py  1 line", "  off = 3"]
    assert whole[-22:] == ["$ seq 20; exit 3", *(f"  {n}" for n in range(1, 21)), "  Exit code 3"]
    for width in (1, 7, 20):
        assert max(map(wcswidth, drawn(*played.events, width=width))) <= width


async def test_an_answer_alone_needs_no_evidence():
    model = ScriptedModel("Four.")
    assert drawn(*(await run_agent(Agent(model), model, "2+2?")).events) == ["> 2+2?", "", "Four."]


async def test_refusals_failed_checks_and_changed_tests_stand_out(workspace):
    put(workspace, {"test_cart.py": "assert 0\n"})
    steps = call("write", path="../outside.txt", content=""), call("bash", command="echo pass > test_cart.py")
    played = await play(workspace, *steps, *["Done."] * 5, checks=["echo broken; false"])
    text = "\n".join(drawn(*played.events))
    assert "✗ write ../outside.txt\n  Not run:" in text
    assert "✗ Failed echo broken; false\n  broken\n" in text
    assert "  test_cart.py  +1 -1  an existing test" in text


def test_attachments_and_pastes_are_collapsed(tmp_path):
    put(tmp_path, {"a.py": "one\ntwo\n"})
    attached = [attach_file("a.py", str(tmp_path / "a.py")).text, attach_listing("src", ["a", "b", "c"]).text]
    transcript = fed(UserMessage(text="\n\n".join(["See:\n" + "pasted\n" * 499, *attached])))
    lines = drawn(transcript=transcript)
    assert lines[9:] == ["  pasted", "  … 490 more lines (ctrl+o)", "  + a.py  2 lines", "  + src  3 names"]
    assert plain(transcript.expansion(80)).count("  pasted") == 499


def test_a_retry_voids_what_was_said():
    failure = RequestFailed(error="overloaded", usage=Usage(), retry_in=2.0)
    assert drawn(TextDelta(text="```\nhal"), failure, TextDelta(text="**Whole**\n")) == [
        *("```", "hal", ""),
        *("! The reply above broke off, and is discarded.", "↻ overloaded; trying again in 2 s", ""),
        "Whole",
    ]


def test_one_line_events():
    question = ApprovalRequest(id="q", tool="bash", subject="git push", rule="r", reason="why")
    assert drawn(question, Custom(name="x", data=1), UserMessage(text="Continue.", source="harness")) == []
    assert drawn(question, ApprovalAnswer(request="q", allowed=True)) == ["✓ Allowed"]
    assert drawn(Compaction(text="", tokens_before=37_200, tokens_after=18_000)) == ["• Compacted 37K → 18K"]


def test_running_calls_share_the_live_rows():
    transcript = fed(ReasoningDelta(text="First this. Then that"))
    assert plain(transcript.live(80, 5)) == ["Thinking… Then that"]
    transcript = fed(CallStart(call_id="a", name="bash", subject="make"), Notice(text="Checking: pytest"))
    fed(*(OutputDelta(call_id=name, text="1\n2\n3\n") for name in ("a", "check", "ended")), transcript=transcript)
    assert plain(transcript.live(80, 7)) == ["$ make", "  2", "  3", "• check pytest", "  2", "  3"]
    assert plain(transcript.live(80, 2)) == ["$ make", "• check pytest"]
    assert (
        fed(ToolResult(call_id="a", name="bash", text=""), Checked(results=()), transcript=transcript).live(80, 7) == []
    )


@pytest.mark.parametrize("following", [RunStart(model="m", checks=()), Settled()])
def test_a_check_that_a_command_has_tried_does_not_stay_in_sight(following):
    transcript = fed(Notice(text="Checking: make"))
    assert transcript.live(80, 7) != []
    assert fed(following, transcript=transcript).live(80, 7) == []


def test_a_persons_command_is_shown_once():
    transcript, told = Transcript(colour=False), UserMessage(text="I ran:\n$ ls\na\n[Exit code 2]", source="shell")
    transcript.begin_shell("ls", shared=True)
    transcript.end_shell("a\n[Exit code 2]", 2)
    assert drawn(told, transcript=transcript) == drawn(told) == ["! ls", "  a", "  Exit code 2"]
    transcript.begin_shell("make", shared=False)
    transcript.feed(OutputDelta(call_id="shell", text="so far\n"))
    transcript.end_shell("", None)
    assert drawn(transcript=transcript) == ["", "!! make", "  so far", "  Interrupted"]


@pytest.mark.parametrize("name", ["bash", "read", "edit", "write", "other\x1b[2J"])
@pytest.mark.parametrize("error", [False, True])
def test_nothing_in_a_call_reaches_the_terminal(name, error):
    text = "+1: \x1b[2J\x1b]0;title\x07\r\x9b\t漢字" * 9 + "\n"
    transcript = fed(CallStart(call_id="a", name=name, subject=text), OutputDelta(call_id="a", text=text))
    lines = transcript.live(31, 9)
    fed(ToolResult(call_id="a", name=name, text=text * 30, error=error), Notice(text=text), transcript=transcript)
    for line in plain(lines + transcript.finished(31, 60) + transcript.expansion(31)):
        assert line.isprintable()
        assert wcswidth(line) <= 31
