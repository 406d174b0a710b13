"""The interactive interface: the real program, in a pseudo-terminal."""

import json
import os
import re
import signal
import socket
import termios

import pytest
from support.project import RIENDA, commit, put, wait_until
from support.provider import Call, Fail, Say, Stream, chat_frames
from support.terminal import ALT_ENTER, ALT_UP, ENTER, ESCAPE, Terminal

from rienda.cli.demo import write_cart
from rienda.models import embedded

FIX = Call("edit", {"path": "cart.py", "edits": [{"old": "amount * quantity * self", "new": "amount * self"}]})
NEVER = Stream([], wait=600)


def bash(command):
    return Call("bash", {"command": command})


def write(path, content):
    return Call("write", {"path": path, "content": content})


@pytest.fixture
def start(workspace):
    terminals = []

    def start(*arguments, idle=True, **size):
        terminals.append(terminal := Terminal(workspace, *arguments, **size))
        if idle:
            terminal.idle()
        return terminal

    yield start
    for terminal in terminals:
        terminal.close()


def converse(terminal, provider, prompt, *steps):
    provider.play(*steps)
    terminal.send(prompt)
    terminal.see(steps[-1])
    terminal.idle()


def test_fixing_a_bug(start, workspace, provider):
    write_cart(workspace)
    terminal = start("--check", "python3 -B -m unittest")
    converse(terminal, provider, "Fix the cart.", Call("read", {"path": "cart.py"}), FIX, "The coupon is fixed.")
    terminal.see("Fix the cart.", "amount * self.percent_off", "Verified", "bubblewrap", "$0.00")
    assert "class Cart" not in terminal.text
    terminal.send("/diff")
    terminal.until(lambda: terminal.text.count("amount * self.percent_off") == 2)
    assert terminal.quit() == 0
    assert re.search(r"To resume: rienda --session \w{12}$", terminal.text)
    assert termios.tcgetattr(terminal.device) == terminal.modes_at_start


def test_steering_overtakes_a_long_command_which_jobs_then_stops(start, workspace, provider):
    provider.play([bash("echo begun; sleep 600"), bash("touch later")], "Using tabs.", "Docs done.")
    terminal = start()
    terminal.send("Build it.")
    terminal.until(lambda: terminal.text.count("begun") == 2)  # the command, and its live output
    terminal.send("then docs", ALT_ENTER)
    terminal.see("Follow-up: then docs")
    terminal.send("use tabs")
    terminal.see("Docs done.")
    terminal.idle()
    moved, skipped = provider.requests[1].results.values()
    assert ("begun\n" in moved, "background as job 1" in moved, skipped.startswith("Not run")) == (True, True, True)
    assert [request.user_texts[-1] for request in provider.requests] == ["Build it.", "use tabs", "then docs"]
    terminal.send("/jobs")
    terminal.choose("echo begun")
    terminal.see("Stopped job 1.")
    converse(terminal, provider, "And?", "Nothing more.")
    assert "Background job 1 has ended" in provider.requests[0].user_texts[-2]


def test_queued_messages_can_be_taken_back_and_escape_returns_them(start, provider):
    provider.play(NEVER, "Here again.")
    terminal = start()
    terminal.send("Think hard.")
    terminal.until(lambda: provider.requests)
    terminal.send("first thought")
    terminal.see("Steering: first thought")
    terminal.press(ALT_UP)
    terminal.until(lambda: "Steering:" not in terminal.text and terminal.caret_line == "› first thought")
    terminal.press(ALT_ENTER)
    terminal.see("Follow-up: first thought")
    terminal.press(ESCAPE)
    terminal.idle()
    assert terminal.caret_line == "› first thought"
    terminal.press(ENTER)
    terminal.see("Here again.")
    assert provider.requests[1].user_texts == ["Think hard.", "first thought"]


def test_an_approval_shows_the_change_and_takes_once_always_or_a_note(start, workspace, provider):
    put(workspace, {"a.txt": "old line\n"})
    edit = Call("edit", {"path": "a.txt", "edits": [{"old": "old line", "new": "new line"}]})
    provider.play(edit, bash("ls a.txt"), bash("ls -l"), bash("rm a.txt"), "Finished.")
    terminal = start("--approval", "ask")
    terminal.send("Go.")
    terminal.see("old line", "new line", "rule: mode: ask")
    terminal.choose("Yes, once")
    terminal.see("bash(ls *)")
    terminal.choose("Always in this project")
    terminal.see("$ rm a.txt")
    terminal.choose("No, with a note")
    terminal.see("What should the model do instead?")
    terminal.send("keep that file")
    terminal.see("Finished.")
    assert (workspace / "a.txt").read_text() == "new line\n"
    assert [*provider.requests[-1].results.values()][-1] == "The user declined this call. keep that file"

    second = start("--approval", "ask")
    converse(second, provider, "List it.", bash("ls"), "Listed.")
    second.send("/permissions")
    second.choose("bash(ls *)")
    second.see("Revoked bash(ls *).")
    provider.play(bash("ls"), "Declined, then.")
    second.send("Again.")
    second.see("Allow it?")
    second.press(ESCAPE)
    second.see("Declined, then.")


def test_keystrokes_meant_for_the_editor_never_answer_an_approval(start, workspace, provider):
    frames = chat_frames(Say(calls=[bash("touch made")]))
    provider.play(Stream([0.3, *frames]), "Done.")
    terminal = start("--approval", "ask")
    terminal.send("Go.")
    terminal.press("yes 1")
    terminal.see("Allow it? $ touch made")
    terminal.press("1 pleasx\x7fe" + ENTER * 2)
    terminal.see("Enter choose", "your draft is kept")
    terminal.press("\x1b[200~" + "pasted\r" * 20 + "\x1b[201~" + ALT_ENTER + ALT_UP + ENTER)
    terminal.read(0.3)
    assert "Allow it?" in terminal.text
    terminal.press(ESCAPE)
    terminal.see("Done.", "› yes 11 please[paste #1 +20 lines]")
    assert not (workspace / "made").exists()


def test_a_project_that_loosens_asks_for_trust_once(start, workspace, provider):
    put(workspace, {"harness.toml": '[sandbox]\nenv = ["GREETING=hello there"]'})
    terminal = start(idle=False)
    terminal.see('sandbox.env = ["GREETING=hello there"]')
    terminal.choose("Until they change")
    terminal.idle()
    second = start()
    converse(second, provider, "Greet.", bash("echo $GREETING"), "Greeted.")
    assert ([*provider.requests[-1].results.values()], "Trust" in second.text) == (["hello there\n"], False)


def test_going_back_restores_files_also_from_the_shell_and_can_be_reversed(start, workspace, provider):
    commit(workspace, {"a.txt": "original\n", "b.txt": "b\n"})

    def files():
        return {path.name: path.read_text() for path in workspace.glob("*.txt")}

    terminal = start()
    converse(terminal, provider, "First step.", write("a.txt", "first\n"), "One done.")
    converse(terminal, provider, "Second step.", bash("rm b.txt; echo c > c.txt"), "Two done.")
    put(workspace, {"mine.txt": "mine\n"})
    latest = files()
    terminal.send("/tree")
    terminal.choose("First step.")
    terminal.see("Put the files back too?")
    terminal.choose("Yes, all of them" if "all of them" in terminal.text else "Yes")
    terminal.see("3 files put back", "› First step.")
    assert files() == {"a.txt": "original\n", "b.txt": "b\n", "mine.txt": "mine\n"}
    terminal.press("\x03")
    terminal.send("/redo")
    terminal.see("Now after “Two done.”")
    assert files() == latest
    converse(terminal, provider, "Third step.", "Three done.")
    assert [text for text in provider.requests[0].user_texts if "step" in text] == [
        "First step.",
        "Second step.",
        "Third step.",
    ]


def test_undo_asks_before_it_overwrites_an_edit_of_the_persons(start, workspace, provider):
    commit(workspace, {"a.txt": "original\n", "b.txt": "b\n"})
    terminal = start()
    converse(terminal, provider, "Change both.", [write("a.txt", "agent\n"), write("b.txt", "agent\n")], "Changed.")
    put(workspace, {"a.txt": "my later edit\n"})
    terminal.send("/undo")
    terminal.see("a.txt: you have edited it since")
    terminal.choose("keep those")
    terminal.see("1 file put back")
    assert [(workspace / name).read_text() for name in ("a.txt", "b.txt")] == ["my later edit\n", "b\n"]


def test_sessions_are_named_found_resumed_forked_and_exported(start, workspace, provider):
    terminal = start()
    converse(terminal, provider, "About coupons.", "Coupons noted.")
    terminal.send("/name discount work")
    terminal.send("/new")
    terminal.see("A new session.")
    converse(terminal, provider, "About shipping.", "Shipping noted.")
    assert terminal.quit() == 0

    terminal = start("-r", idle=False)
    terminal.see("About shipping.", "discount work")
    terminal.press("coupons")
    terminal.until(lambda: "About shipping." not in terminal.text)
    terminal.press(ENTER)
    terminal.see("Coupons noted.")
    converse(terminal, provider, "More on that.", "More noted.")
    assert provider.requests[0].user_texts == ["About coupons.", "More on that."]
    terminal.send("/export page.html")
    terminal.see("Saved ")
    assert "More noted." in (workspace / "page.html").read_text()
    terminal.send("/fork")
    terminal.choose("More on that.")
    terminal.see("Forked into session")
    terminal.until(lambda: terminal.caret_line == "› More on that.")


def test_a_paste_of_500_lines_arrives_whole_and_unsent(start, provider):
    lines = "\n".join(f"/line {number}\twith ünïcode" for number in range(500))
    provider.play("Got it.")
    terminal = start()
    terminal.press(f"\x1b[200~{lines.replace(chr(10), chr(13))}\x1b[201~")
    terminal.see("[paste #1")
    assert (provider.requests, "line 250" in terminal.text) == ([], False)
    terminal.press(ENTER)
    terminal.see("Got it.")
    assert provider.requests[0].user_texts == [lines]


def test_streaming_past_the_screen_and_resizing_repeat_nothing(start, provider):
    paragraphs = [f"Paragraph {number} ends.\n\n" for number in range(80)]
    chunks = [chat_frames(Say(text))[0] for text in paragraphs]
    provider.play(Stream([*(part for chunk in chunks for part in (chunk, 0.01)), *chat_frames(Say("The end."))]))
    terminal = start()
    terminal.send("Go on at length.")
    for number, columns in ((20, 60), (50, 120)):
        terminal.see(f"Paragraph {number} ")
        terminal.resize(columns, 30)
    terminal.see("The end.")
    terminal.idle()
    assert re.findall(r"Paragraph (\d+) ends", terminal.text) == list(map(str, range(80)))
    assert terminal.text.count("scripted") == 1
    assert not re.search(rb"\x1b\[[23]J|\x1b\[\?1049h", terminal.raw)


def test_output_is_inert_and_no_color_is_honoured(start, provider, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    terminal = start()
    trick = bash(r"printf '[/bold] \033]0;owned\007\033[2J[red]shown\n'; false")
    converse(terminal, provider, "Go.", trick, Say("[/path] \x1b]0;owned\x07\x1b[31m", [write("a", "b")]), "Over.")
    assert ("[/bold] [red]shown" in terminal.text, "[/path]" in terminal.text, terminal.screen.title) == (
        True,
        True,
        "",
    )
    assert not re.search(rb"\x1b\[(\d+;)*(3[0-8]|4[0-8]|9\d)(;\d+)*m", terminal.raw)


def test_the_cursor_stays_at_the_caret_among_wide_characters(start, provider):
    terminal = start(columns=40)
    terminal.press("日本語 😀 e\u0301x")
    terminal.see("x")
    terminal.until(lambda: terminal.screen.cursor.x == 2 + 6 + 1 + 2 + 1 + 2)
    terminal.press("字" * 14)  # 12 fit on the first row, which has one cell to spare
    terminal.until(lambda: terminal.text.count("字") == 14)
    row = terminal.screen.buffer[terminal.screen.cursor.y]
    assert (row[terminal.screen.cursor.x - 2].data, row[terminal.screen.cursor.x].data) == ("字", " ")


def test_a_mistyped_command_stays_in_the_editor(start, provider):
    terminal = start()
    terminal.send("/compcat now")
    terminal.see("did you mean /compact?")
    assert (terminal.caret_line, provider.requests) == ("› /compcat now", [])


def test_other_agents_names_for_commands_work_unless_they_are_yours(start, workspace, provider):
    put(workspace, {".rienda/prompts/status.md": "How far are we?"})
    provider.play("Half way.")
    terminal = start()
    terminal.send("/status")
    terminal.see("Half way.")
    terminal.send("/usage")
    terminal.see("workspace")
    terminal.send("/init")
    terminal.see("run `rienda init`")
    assert len(provider.requests) == 1


def test_own_commands_run_outside_the_sandbox_and_files_attach(start, workspace, home, provider):
    put(home, {"outside.txt": "from my home\n", "private.txt": "not for the model\n"})
    put(workspace, {"notes.md": "attached words\n"})
    terminal = start()
    for line, shown in (("!cat ~/outside.txt", "from my home"), ("!!cat ~/private.txt", "not for the model")):
        terminal.send(line)
        terminal.see(shown)
        terminal.idle()
    converse(terminal, provider, "See @notes.md please", "Seen.")
    sent = provider.requests[0].raw.decode()
    assert ("from my home" in sent, "attached words" in sent, "not for the model" in sent) == (True, True, False)


def test_costs_are_in_sight_and_the_model_changes_mid_session(start, workspace, provider):
    put(workspace, {"AGENTS.md": "Use tabs."})
    terminal = start()
    terminal.send("/tools")
    terminal.until(lambda: re.search(r"bash +\d+", terminal.text))
    converse(terminal, provider, "Hello.", "Hi there.")
    terminal.send("/context")
    terminal.see("of 128,000", "\nAGENTS.md  ", "Context files: AGENTS.md")
    terminal.send("/model anthropic/scripted")
    terminal.send("/thinking high")
    terminal.see("anthropic/scripted, thinking high")
    converse(terminal, provider, "Again.", "Hi again.")
    request = provider.requests[0]
    assert (request.path, request.body["output_config"], request.user_texts) == (
        "/v1/messages",
        {"effort": "high"},
        ["Hello.", "Again."],
    )
    terminal.send("/thinking default")
    terminal.see("thinking as it likes")


def test_what_is_typed_during_compaction_is_delivered_afterwards_once_and_in_order(start, provider):
    terminal = start()
    converse(terminal, provider, "Never push.", Say("x " * 3000, [bash("true")]), "Understood.")
    provider.play(Stream([2.0, *chat_frames(Say("Goal: nothing yet."))]), "Both heard.")
    terminal.send("/handoff")
    terminal.until(lambda: provider.requests)
    terminal.send("one more")
    terminal.send("two more")
    terminal.see("Both heard.")
    texts = provider.requests[-1].user_texts
    assert (texts[-2:], "Never push." in texts[0], len(provider.requests)) == (["one more", "two more"], True, 2)


def test_a_first_run_takes_a_pasted_key(start, home, provider, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name)
    (home / ".rienda/harness.toml").unlink()
    key = "sk-ant-api03-" + "k3y" * 12
    provider.play("Welcome.")
    terminal = start("Hello.", idle=False)
    terminal.choose("Paste an API key")
    terminal.see("Paste the key")
    terminal.press(f"\x1b[200~{key}\n\x1b[201~{ENTER}")
    terminal.see("Welcome.")
    assert (provider.requests[0].headers["x-api-key"], key.encode() in terminal.raw) == (key, False)


def test_a_failure_is_shown_and_the_session_goes_on(start, provider):
    terminal = start()
    provider.play(Fail(401))
    terminal.send("Hello.")
    terminal.see("HTTP 401")
    terminal.idle()
    converse(terminal, provider, "Again.", "Better now.")


@pytest.mark.parametrize("ending", ["hangup", "terminate"])
def test_a_hangup_or_a_signal_saves_the_session(start, home, provider, ending):
    provider.play(bash("echo begun; sleep 600"))
    terminal = start()
    terminal.send("Go.")
    terminal.until(lambda: terminal.text.count("begun") == 2)
    if ending == "hangup":
        terminal.hang_up()
        wait_until(lambda: terminal.process.poll() is not None)
    else:
        terminal.process.terminate()
        assert terminal.wait() == 130
        assert termios.tcgetattr(terminal.device) == terminal.modes_at_start
        assert terminal.raw.rfind(b"\x1b[?2004l") > terminal.raw.rfind(b"\x1b[?2004h")
    (journal,) = home.glob(".rienda/projects/*/sessions/*.jsonl")
    assert json.loads(journal.read_bytes().splitlines()[-1])["status"] == "aborted"


def test_suspending_gives_the_terminal_back(workspace, provider):
    """A shell provides the job control: a session's own leader cannot be suspended."""
    terminal = Terminal(workspace, program=["bash", "--norc", "-i"])
    try:
        terminal.send(RIENDA)
        terminal.see("bubblewrap")
        terminal.press("a draft\x1a")
        terminal.see("Stopped")
        terminal.send("stty -a | grep -o ' icanon'; fg")
        terminal.see("\n icanon", "› a draft")
        terminal.press("\x03\x04")
        terminal.until(lambda: os.tcgetpgrp(terminal.master) == terminal.process.pid)
    finally:
        os.killpg(os.tcgetpgrp(terminal.master), signal.SIGKILL)
        terminal.close()


EXTENSION = """
def setup(api):
    async def pick(argument):
        api.set_status(f"picked {await api.ask('Which?', ['tea', 'coffee'])}")
        return f"WORD {argument}"

    api.add_command("pick", pick, "choose a drink")
    api.add_key("alt+p", lambda: "Sent by a key.")
"""


def test_an_extension_adds_a_command_a_dialog_a_status_and_a_key_and_reloads(start, home, provider):
    put(home, {".rienda/extensions/drinks.py": EXTENSION.replace("WORD", "Before")})
    provider.play("First.", "Second.", "Third.")
    terminal = start()
    terminal.send("/pick one")
    terminal.choose("coffee")
    terminal.see("First.", "picked coffee")
    terminal.idle()
    settings = (home / ".rienda/harness.toml").read_text()
    put(home, {".rienda/extensions/drinks.py": EXTENSION.replace("WORD", "After"), ".rienda/harness.toml": "[polcy]"})
    terminal.send("/reload")
    terminal.see("'polcy'")
    put(home, {".rienda/harness.toml": settings})
    terminal.send("/reload")
    terminal.see("Reloaded.")
    terminal.send("/pick two")
    terminal.choose("tea")
    terminal.see("Second.")
    terminal.idle()
    terminal.press("\x1bp")
    terminal.see("Third.")
    assert provider.requests[-1].user_texts == ["Before one", "After two", "Sent by a key."]


def test_a_draft_cannot_grant_trust_and_trust_for_now_covers_only_what_was_shown(start, workspace, home, provider):
    put(workspace, {"harness.toml": '[sandbox]\nenv = ["FIRST=1"]'})
    terminal = start(idle=False)
    terminal.press("fix issue ")
    terminal.see("Enter choose")
    terminal.press(f"3{ENTER}")
    terminal.choose("For now")
    terminal.idle()
    assert terminal.caret_line == "› fix issue 3"
    put(workspace, {"harness.toml": '[sandbox]\nenv = ["SECOND=2"]'})
    terminal.press("\x03")
    terminal.send("/reload")
    terminal.see('["SECOND=2"]', "Trust these settings?")


def test_an_approval_waits_while_the_person_is_in_their_own_editor(start, workspace, home, provider, monkeypatch):
    put(home, {"editor": '#!/bin/sh\necho editing; read line; echo "$line" > "$1"\n'})
    (home / "editor").chmod(0o755)
    monkeypatch.setenv("VISUAL", str(home / "editor"))
    provider.play(bash("touch made"), "Done.")
    terminal = start("--approval", "ask")
    terminal.press(f"Go.{ENTER}\x07")
    terminal.see("editing")
    terminal.until(lambda: provider.requests)
    terminal.read(1.3)  # long enough for a question to appear and to select its first answer
    terminal.press(f"written outside{ENTER}")
    terminal.see("your draft is kept", "Enter choose")
    terminal.press(ENTER + ESCAPE)
    terminal.see("Done.", "› written outside")
    assert not (workspace / "made").exists()


@pytest.mark.exhaustive
def test_in_a_shared_session_the_editor_opens_only_when_asked(start, home, provider, monkeypatch):
    put(home, {"editor": '#!/bin/sh\necho "# Plan B" > "$1"\n'})
    (home / "editor").chmod(0o755)
    monkeypatch.setenv("VISUAL", str(home / "editor"))
    provider.play("# Plan A")
    terminal = start()
    terminal.send("/share")
    terminal.see("Served on")
    terminal.send("/plan it")
    terminal.choose("Edit it")
    terminal.choose("Open it in your editor")
    terminal.see("as you edited it")


SLOW_EXTENSION = """
import asyncio

def setup(api):
    async def slow(_):
        await api.run("echo nested")
        await asyncio.sleep(600)

    async def later(_):
        await asyncio.sleep(0.3)
        api.notify(f"Answered {await api.ask('Your name?')}")

    api.add_command("slow", slow, "")
    api.add_command("later", later, "")
"""


def test_an_extensions_command_neither_blocks_escape_nor_takes_a_draft_for_an_answer(start, home, provider):
    put(home, {".rienda/extensions/slow.py": SLOW_EXTENSION})
    provider.play(NEVER)
    terminal = start()
    terminal.send("Go.")
    terminal.until(lambda: provider.requests)
    terminal.send("/slow")
    terminal.see("• An extension calls\n  │ $ echo nested\n  │   nested")
    terminal.press(ESCAPE)
    terminal.idle()
    terminal.press(f"/later{ENTER}half a ")
    terminal.see("\nslow.py: Your name?")
    terminal.press(f"thought{ENTER}")
    terminal.choose("Answer it")
    terminal.send("Ada")
    terminal.see("Answered Ada", "› half a thought")
    terminal.press(f"\x03/later{ENTER}\x03\x04")
    assert (terminal.wait(), b"never awaited" in terminal.raw) == (0, False)


def test_keys_that_come_together_with_enter_leave_nothing_stuck_or_sent(start, provider):
    terminal = start()
    for key in (ALT_UP, "\x03"):
        terminal.press(f"Too soon.{ENTER}{key}")
        terminal.see("› Too soon.")
        terminal.idle()
        terminal.press("\x03")
        terminal.until(lambda: terminal.caret_line == "›")
    assert "empty" not in terminal.text
    terminal.send("!echo begun; sleep 600")
    terminal.until(lambda: "\n  begun" in terminal.text)
    provider.play("Heard.")
    terminal.press(f"{ESCAPE * 2}Instead.{ENTER}")
    terminal.see("Heard.")
    assert provider.requests[0].user_texts == ["Instead."]


def test_a_first_message_is_never_run_or_sent_by_mistake(start, workspace, provider):
    put(workspace, {"notes.md": "\ntouch ran\n"})
    provider.play("Read.")
    start("!important", "@notes.md", idle=False).see("Read.")
    start("/compcat", idle=False).see("did you mean /compact?")
    assert (len(provider.requests), (workspace / "ran").exists()) == (1, False)


def test_what_was_not_sent_is_shown_on_leaving_and_a_key_stays_out_of_history(start, home, provider):
    provider.play(NEVER)
    terminal = start()
    terminal.send("/login sk-by-mistake")
    terminal.see("/login takes a provider")
    terminal.send("Go.")
    terminal.until(lambda: provider.requests)
    terminal.send("a long thought")
    terminal.see("Steering: a long thought")
    assert terminal.quit() == 0
    assert "Not sent: a long thought" in terminal.text
    (history,) = home.glob(".rienda/projects/*/prompts.jsonl")
    assert "sk-by-mistake" not in history.read_text()


def test_a_message_survives_a_failed_reload(start, home, provider):
    terminal = start()
    put(home, {".rienda/harness.toml": '[roles]\ndefault = "nobody/nothing"'})
    terminal.send("/reload")
    terminal.see("nobody")
    terminal.send("Keep this.")
    terminal.see("no session is open")
    assert terminal.caret_line == "› Keep this."


def test_the_footer_follows_a_job_and_a_branch(start, workspace, provider):
    commit(workspace, {"a.txt": "a\n"})
    terminal = start()
    converse(terminal, provider, "Go.", bash("(until [ -e stop ]; do sleep 0.05; done) >/dev/null 2>&1 &"), "Begun.")
    terminal.send("!git checkout -qb$(echo elsew)here")
    terminal.see("1 job", "· elsewhere")
    put(workspace, {"stop": ""})
    terminal.until(lambda: "1 job" not in terminal.text)


def test_undo_takes_back_a_fix_made_through_the_shell_without_a_question(start, workspace, provider):
    put(workspace, {"a.txt": "wrong\n"})
    terminal = start()
    converse(terminal, provider, "Fix it.", bash("sed -i s/wrong/right/ a.txt"), "Fixed.")
    terminal.send("/undo")
    terminal.see("1 file put back", "› Fix it.")
    assert (workspace / "a.txt").read_text() == "wrong\n"


def test_a_tiny_window_still_shows_the_editor_and_the_selected_answer(start, provider):
    provider.play(bash("seq 20\n" * 30 + "sleep 600"))
    terminal = start("--approval", "ask", columns=50, rows=8)
    terminal.send("Go.")
    terminal.see("Allow it? $ seq 20 (and 30 more lines, above)", "› 1. Yes, once")
    terminal.press(ENTER)
    terminal.see("Allowed")
    terminal.send("later", ALT_ENTER)
    terminal.see("takes them back")
    assert b"too small" not in terminal.raw


def test_a_message_taken_back_after_a_resume_attaches_its_files_once(start, workspace, provider):
    put(workspace, {"notes.md": "attached words\n"})
    terminal = start()
    converse(terminal, provider, "See @notes.md please", "Seen.")
    terminal.quit()
    terminal = start("-c")
    terminal.send("/undo")
    terminal.see("› See @notes.md please")
    provider.play("Seen again.")
    terminal.press(ENTER)
    terminal.see("Seen again.")
    assert provider.requests[0].raw.count(b"attached words") == 1


@pytest.mark.exhaustive
def test_commands_take_attachments_and_a_copy_of_a_resumed_session_is_whole(start, workspace, provider):
    put(workspace, {"notes.md": "attached words\n", "more.md": "further words\n"})
    provider.play("Seen.")
    terminal = start("/plan first", "@notes.md", idle=False)
    terminal.see("Seen.")
    terminal.idle()
    converse(terminal, provider, "/plan and @more.md too", "Seen again.")
    assert [provider.requests[0].raw.count(words) for words in (b"attached words", b"further words")] == [1, 1]
    terminal.quit()
    terminal = start("--no-session")
    terminal.send("/resume")
    terminal.choose("attached words")
    terminal.send("/clone")
    terminal.see("Forked into")
    converse(terminal, provider, "Go on.", "Going.")
    assert b"further words" in provider.requests[0].raw


def test_a_first_run_can_stop_the_download_and_take_a_local_server(start, home, provider, monkeypatch):
    if not embedded.is_installed():
        pytest.skip("the `local` extra is not installed")
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name)
    (home / ".rienda/harness.toml").unlink()
    monkeypatch.setenv("LMSTUDIO_BASE_URL", f"{provider.url}/v1")
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent_hub.getsockname()[1]}")
        monkeypatch.delenv("HF_HUB_OFFLINE")
        silent_hub.settimeout(40)
        terminal = start("Hello.", idle=False)
        terminal.choose("Take the embedded model")
        with silent_hub.accept()[0]:
            terminal.press("\x03")
            provider.models.append("scripted")
            provider.play("Welcome.")
            terminal.choose("Use a local server")
    terminal.see("Welcome.", "lmstudio/scripted")


def test_a_skill_answers_to_its_bare_name(start, home, provider):
    put(home, {".rienda/skills/brew/SKILL.md": "---\nname: brew\ndescription: Makes tea.\n---\nBoil the water."})
    provider.play(Say("Tea is ready."))
    terminal = start()
    terminal.send("/brew")
    terminal.see("Tea is ready.")
    assert "Boil the water." in provider.requests[0].user_texts[0]
