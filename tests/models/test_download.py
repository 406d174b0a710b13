"""The embedded model is fetched only on consent. The hub is a stand-in that the test starts."""

import contextlib
import os
import pty
import termios
from pathlib import Path

import pytest
from models.toy_gguf import toy_gguf
from support.hub import FILE, serving_hub
from support.project import put, rienda, start_rienda

from rienda.models import embedded

pytestmark = pytest.mark.skipif(not embedded.is_installed(), reason="the `local` extra is not installed")
RUN = ("-p", "Go.", "--no-tools", "--model", "local")


@pytest.fixture
def hub(home, monkeypatch):
    with serving_hub({FILE: toy_gguf()}) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.delenv("HF_HUB_OFFLINE")
        put(home, {".rienda/harness.toml": "[models.local]\nmax_output = 2\n"})
        yield server


def at_a_terminal(workspace, typed):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    screen = b""
    with start_rienda(workspace, *RUN, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        os.write(ours, typed)
        with contextlib.suppress(OSError):  # how Linux reports the end of a terminal
            while data := os.read(ours, 4096):
                screen += data
    os.close(ours)
    return process.returncode, screen.decode()


def test_yes_downloads_with_a_progress_bar_and_the_run_goes_on(hub, workspace):
    _, screen = at_a_terminal(workspace, b"y\n")
    assert screen.index("[y/N]") < screen.index("100%|") < screen.index("kept hitting its output limit")


@pytest.mark.parametrize("typed", [b"n\n", b"\n"])
def test_anything_else_downloads_nothing(hub, workspace, typed):
    code, screen = at_a_terminal(workspace, typed)
    assert (code, "[y/N]" in screen, hub.asked) == (2, True, [])


def test_with_nobody_to_ask_the_error_names_the_command(hub, workspace):
    run = rienda(workspace, *RUN, stdin=b"y\n")
    assert (run.code, "`rienda download`" in run.stderr, hub.asked) == (2, True, [])


def test_the_command_prints_the_path(hub, workspace):
    assert Path(rienda(workspace, "download").stdout.strip()).read_bytes() == toy_gguf()


def test_a_failed_download_says_so(hub, workspace):
    hub.files.clear()
    run = rienda(workspace, "download")
    assert (run.code, len(run.stderr.splitlines())) == (1, 1), run.stderr
    assert "could not be downloaded" in run.stderr
