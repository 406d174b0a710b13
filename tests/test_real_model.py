"""A real language model drives the agent. Opt-in: docs/development.md says how to run these.

A small model cannot do agent work, so they assert on the protocol and the guards, not on its skill.
"""

import os
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest
from support.project import RIENDA, Finished, wait_until

from rienda.cli.demo import PROMPT, write_cart

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(2400)]

CONTEXT = 8192


def required(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")


def is_ready(url):
    try:
        return urllib.request.urlopen(f"{url}/health", timeout=5).status == 200
    except OSError:
        return False


@pytest.fixture(params=["embedded", "server"])
def model(request, home, monkeypatch):
    """The flags that select the model. A server of the test's own is found by discovery, so it needs none."""
    gguf = Path(required("RIENDA_TEST_GGUF"))
    (settings := home / ".rienda/harness.toml").parent.mkdir()
    facts = f"context = {CONTEXT}\nmax_output = 200\n"  # it can ramble until its context is full
    settings.write_text(f'[models.local]\npath = "{gguf}"\n{facts}[models."llamacpp/{gguf.name}"]\n{facts}')
    if request.param == "embedded":
        yield ["--model", "local"]
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        required("RIENDA_TEST_LLAMA_SERVER"),
        "-m",
        gguf,
        "--port",
        str(port),
        "-c",
        str(CONTEXT),
        "-np",
        "1",
        "--jinja",
    ]
    if gguf.with_suffix(".jinja").exists():
        command += ["--chat-template-file", gguf.with_suffix(".jinja")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: is_ready(f"http://127.0.0.1:{port}"), 300)
            monkeypatch.setenv("LLAMACPP_BASE_URL", f"http://127.0.0.1:{port}/v1")
            yield []
        finally:
            server.kill()


def run(workspace, *arguments):
    done = subprocess.run(
        [RIENDA, "-p", "--mode", "json", *arguments], cwd=workspace, input="", capture_output=True, text=True
    )
    print(*(line for line in done.stdout.splitlines() if "_delta" not in line[:30]), done.stderr, sep="\n")
    return Finished(done.returncode, done.stdout, done.stderr)


def test_it_creates_a_file_that_a_check_verifies(workspace, model):
    """Its sampling is not seeded, and about half of its replies go astray, so it gets several tries."""
    task = ["Create hello.txt containing the word hello.", "--tools", "write", "--check", "grep -qi hello hello.txt"]
    finished = next(
        (f for f in (run(workspace, *task, *model, "--max-turns", "4") for _ in range(8)) if f.code == 0), None
    )
    assert finished
    assert (finished.end["status"], finished.end["sandbox"]) == ("verified", "bubblewrap")
    assert "hello" in (workspace / "hello.txt").read_text().lower()
    assert finished.end["usage"]["output"] > 0


def test_a_cart_that_it_cannot_fix_is_never_verified(workspace, model):
    write_cart(workspace)
    finished = run(
        workspace, PROMPT, "--check", "python3 -B -m unittest", *model, "--max-turns", "6", "--max-time", "15m"
    )
    assert (finished.end["status"], finished.code) in [("failed", 3), ("limit", 4)]
    assert finished.end["turns"] > 0
    assert subprocess.run(["python3", "-B", "-m", "unittest"], cwd=workspace, capture_output=True).returncode == 1
