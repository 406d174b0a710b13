"""Calls of `lsp` and `debug`, and the programs that answer them."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from rienda.testing import call
from support.project import put

NODE_PROGRAMS = Path(__file__).parents[2] / ".venv/node/node_modules/.bin"


def lsp(action, path, line=None, symbol=None, **more):
    return call("lsp", action=action, path=path, line=line, symbol=symbol, **more)


def debug(action, **arguments):
    return call("debug", action=action, **arguments)


def texts(played):
    """Of the model's own calls."""
    return [result.text for result in played.results if not result.within]


def put_on_path(monkeypatch, program):
    """CI must have it. However busy the machine, an edit waits for it."""
    monkeypatch.setattr("rienda.batteries.lsp.feedback.PATIENCE_SECONDS", 60)
    monkeypatch.setenv(
        "PATH", os.pathsep.join((os.path.dirname(sys.executable), str(NODE_PROGRAMS), os.environ["PATH"]))
    )
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed; `make test` installs it")


def scripted(workspace, script):
    """The command of a server that plays `script`. Each of its processes has the workspace's path among its words."""
    put(workspace, {"server.py": Path(__file__).with_name("scripted_server.py").read_text()})
    return [sys.executable, "-S", "server.py", json.dumps(script), mark(workspace)]


def mark(workspace):
    return f"started-in:{workspace}"


def heard(workspace):
    return [json.loads(line) for line in (workspace / "heard.jsonl").read_text().splitlines()]
