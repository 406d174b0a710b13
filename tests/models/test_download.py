"""The embedded model is fetched only on consent. The hub is a stand-in that the test starts."""

import contextlib
import os
import pty
import termios
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from models.toy_gguf import toy_gguf
from support.project import put, rienda, start_rienda

from rienda.models import embedded

pytestmark = pytest.mark.skipif(not embedded.is_installed(), reason="the `local` extra is not installed")
RUN = ("-p", "Go.", "--no-tools", "--model", "local")
FILE = f"/{embedded.DEFAULT_REPOSITORY}/resolve/main/{embedded.DEFAULT_FILE}"


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.server.asked.append(self.path)
        data = self.server.files.get(self.path, b"")
        self.send_response(200 if data else 404)
        self.send_header("x-repo-commit", "a" * 40)
        self.send_header("etag", sha256(data).hexdigest())
        self.send_header("content-length", len(data))
        self.end_headers()
        return data

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def hub(home, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.files = [], {FILE: toy_gguf()}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.delenv("HF_HUB_OFFLINE")
        put(home, {".rienda/harness.toml": "[models.local]\nmax_output = 2\n"})
        yield server
        server.shutdown()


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
