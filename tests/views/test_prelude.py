"""What is typed before the editor has loaded. Its import is held up here until the test lets it go."""

import os
import signal
import termios

import pytest
from support.project import put
from support.terminal import ENTER, Terminal

HOLD = """
import sys

def hold(event, arguments):
    if event == "import" and arguments[0] == "prompt_toolkit":
        try:
            open({gate!r}).read()
        except KeyboardInterrupt:
            raise TypeError("as CPython does with one that comes while it builds an ImportError")

sys.addaudithook(hold)
"""


@pytest.fixture
def loading(workspace, home, provider, monkeypatch):
    os.mkfifo(gate := home / "gate")
    put(home, {"site/sitecustomize.py": HOLD.format(gate=str(gate))})
    monkeypatch.setenv("PYTHONPATH", str(home / "site"), prepend=os.pathsep)
    terminal = Terminal(workspace, columns=40)
    terminal.see("›")
    with gate.open("w") as held:
        yield terminal, held.close
    terminal.close()


@pytest.mark.parametrize(
    ("shown", "rest", "sent"),
    [
        ("ñam 漢字x", "\x7f\x1b[D\x1b[D¿\x05 \x1b[200~one\rtwo\x1b[201~", "ñam ¿漢字 one\ntwo"),
        ("漢" * 18, "字" * 30, "漢" * 18 + "字" * 30),
    ],
    ids=["editing keys and a paste", "more than a line"],
)
def test_early_keys_show_at_once_and_reach_the_editor_in_order(loading, provider, shown, rest, sent):
    terminal, let_go = loading
    provider.play("Heard.")
    terminal.press(shown + rest + ENTER)
    terminal.until(lambda: terminal.text == f"\n› {shown}")
    let_go()
    terminal.see("Heard.")
    assert provider.requests[0].conversation[-1]["content"] == sent
    assert terminal.text.count(shown[0]) == sent.count(shown[0]) > 0  # the early line has gone
    assert terminal.quit() == 0
    assert termios.tcgetattr(terminal.device) == terminal.modes_at_start


@pytest.mark.parametrize("number", [None, signal.SIGTERM, signal.SIGHUP], ids=["Ctrl+C", "SIGTERM", "SIGHUP"])
def test_an_interrupt_while_it_loads_leaves_the_terminal_as_it_was(loading, number):
    terminal, _ = loading
    terminal.press("abc")
    terminal.see("› abc")
    if number is None:
        terminal.press("\x03")
    else:
        terminal.process.send_signal(number)
    assert (terminal.wait(), terminal.text) == (130, "")
    assert termios.tcgetattr(terminal.device) == terminal.modes_at_start
    assert terminal.raw.endswith(b"\x1b[?2004l")
