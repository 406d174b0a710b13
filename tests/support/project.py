"""A workspace on disk, and the two ways to put an agent in it: the Python API and the command line."""

import contextlib
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from rienda import Agent, cli
from rienda.testing import ScriptedModel

RIENDA = str(Path(sys.executable).with_name("rienda"))


def put(folder, files):
    """Writes text or bytes exactly, by relative path."""
    for name, content in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder, files):
    put(folder, files)
    git(folder, "add", "--force", "--", *files)
    git(folder, "commit", "--quiet", "--message", "Add files")


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return value


@dataclass
class Played:
    result: object
    model: ScriptedModel
    events: list

    def of(self, kind):
        return [event for event in self.events if event.type == kind]

    @property
    def results(self):
        """The tool results, in the order in which they were recorded."""
        return self.of("tool_result")

    @property
    def texts(self):
        return [result.text for result in self.results]

    @property
    def notices(self):
        return [notice.text for notice in self.of("notice")]


async def run_agent(agent, model, prompt="Do the task."):
    async with agent:
        events = [event async for event in agent.stream(prompt)]
    return Played(events[-1], model, events)


async def play(workspace, *steps, **options):
    """Runs a bare Agent through `steps`, and then a last answer."""
    model = ScriptedModel(*steps, "Done.")
    return await run_agent(Agent(model, workspace=workspace, **options), model)


async def play_project(folder, *steps, **options):
    """The same with the agent that the command line builds: settings files, context files and sessions."""
    model = ScriptedModel(*steps, "Done.")
    return await run_agent(Agent.from_project(folder, model=model, **options), model)


@dataclass
class Finished:
    code: int
    stdout: str
    stderr: str

    @property
    def events(self):
        return [json.loads(line) for line in self.stdout.split("\n") if line]

    @property
    def end(self):
        return self.events[-1]


def rienda(folder, *arguments, stdin=b"", env=None):
    done = subprocess.run([RIENDA, *arguments], cwd=folder, input=stdin, capture_output=True, env=env, timeout=100)
    return Finished(done.returncode, done.stdout.decode(), done.stderr.decode())


def rienda_here(folder, *arguments, stdin=b""):
    """The same in this process, which spares the imports. It is for tests that are not about starting or ending."""
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
        os.pwrite(files[0].fileno(), stdin, 0)
        streams = {}
        for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
            stack.enter_context(_redirected(descriptor, files[descriptor]))
            mode = "w" if descriptor else "r"
            streams[name] = stack.enter_context(open(descriptor, mode, buffering=1, closefd=False))
        stack.enter_context(mock.patch.multiple(sys, argv=[RIENDA, *map(str, arguments)], **streams))
        stack.enter_context(mock.patch.dict(os.environ))
        stack.enter_context(contextlib.chdir(folder))
        stack.callback(gc.enable)
        with pytest.raises(SystemExit) as ended:
            cli.main()
        sys.stdout.flush()
        return Finished(ended.value.code, *map(_written, files[1:]))


@contextlib.contextmanager
def _redirected(descriptor, file):
    kept = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        os.dup2(kept, descriptor)
        os.close(kept)


def _written(file):
    file.seek(0)
    return file.read().decode()


def start_rienda(folder, *arguments, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([RIENDA, *arguments], cwd=folder, **{**pipes, **options})
