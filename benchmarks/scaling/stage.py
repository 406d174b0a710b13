"""Where a part's rows run: a home, a workspace and a model, with the ways to start rienda and learn what it cost."""

import contextlib
import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from shared import RIENDA, live_in
from support.project import git, put
from support.terminal import Terminal

from rienda.core.text import inert
from scaling.model import LAST, Model

HERE = Path(__file__).parent
PATIENCE = 300  # seconds
SETTINGS = """\
roles.default = "openai/scripted"
limits.turns = 100_000
models."openai/scripted" = {context = 200_000, price = {input = 1.0, output = 4.0}}
"""


class Cost(NamedTuple):
    wall: float
    cpu: float  # seconds, of rienda and all that it started
    memory: float  # MB, at the peak of the largest of those processes


class Stage:
    def __init__(self, folder):
        self.folder, self.home, self.work, self.model = folder, folder / "home", folder / "work", Model()
        live_in(self.home, self.model.url)
        put(self.home, {".rienda/harness.toml": SETTINGS})
        self.work.mkdir()
        git(self.work, "init", "--quiet")
        self._meter = (sys.executable, "-S", "-I", str(HERE / "meter.py"), str(folder / "cost"))

    def close(self):
        self.model.close()

    @property
    def cost(self):
        """Of the last process that ended."""
        return Cost(*map(float, (self.folder / "cost").read_text().split()))

    def run(self, *arguments, says="", code=0, stdin="", program=RIENDA):
        command = [*self._meter, program, *arguments]
        done = subprocess.run(command, cwd=self.work, input=stdin.encode(), capture_output=True, timeout=PATIENCE)
        self.output = (done.stdout + done.stderr).decode(errors="replace")
        assert (done.returncode, says in self.output) == (code, True), (arguments, done.returncode, self.output[-900:])
        return self.cost

    def play(self, *steps, flags=(), sent=""):
        """One run of `rienda -p`, whose last request must hold `sent`."""
        self.model.play(*steps)
        cost = self.run("-p", *flags, "Go.", says=LAST)
        assert sent.encode() in self.model.last, self.model.last[-2000:]
        return cost

    def open_page(self, link, text, *fragment):
        """The cost is the browser's, with its start."""
        return self.run(HERE / "page.py", link, text, *fragment, program=sys.executable)

    @contextlib.contextmanager
    def started(self, *arguments):
        """On leaving, its input ends; one that serves a page is told to end."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*self._meter, RIENDA, *arguments], cwd=self.work, **pipes) as process:
            try:
                yield Peer(process)
                if "serve" not in arguments:
                    process.communicate(timeout=PATIENCE)
            finally:
                process.terminate()

    @contextlib.contextmanager
    def terminal(self, *arguments):
        with contextlib.closing(Keyboard(self.work, *arguments, program=(*self._meter, RIENDA))) as terminal:
            terminal.see("openai/")
            yield terminal
            terminal.process.terminate()
            terminal.until(lambda: terminal.process.poll() is not None, PATIENCE)


class Peer:
    """The other end of RPC, ACP or a server's terminal. It only splits lines, so that it is never the slow one."""

    def __init__(self, process):
        self.process = process

    def line_with(self, marker):
        return next(line for line in self.process.stdout if marker.encode() in line).decode().strip()

    def exchange(self, marker, **message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.line_with(marker))

    def prompt(self, message="Go."):
        end = self.exchange('"run_end"', type="prompt", message=message)
        assert end["text"] == LAST, end
        self.line_with('"agent_settled"')
        return end

    def command(self, type, **fields):
        response = self.exchange('"mine"', type=type, id="mine", **fields)
        assert response["success"], response
        return response.get("data")

    def request(self, method, **params):
        return self.exchange('"mine"', jsonrpc="2.0", id="mine", method=method, params=params)["result"]


class Keyboard(Terminal):
    """Searches the raw output, because emulating the screen would take longer than drawing it."""

    text = property(lambda self: self.raw[-2000:].decode(errors="replace"))

    def read(self, seconds=0.02):
        if select.select([self.master], [], [], seconds)[0]:
            self.raw += os.read(self.master, 1 << 20)

    def see(self, word):
        """Since the last one that was seen."""
        deadline = time.monotonic() + PATIENCE
        while (at := self.raw.find(word.encode())) < 0:
            if time.monotonic() > deadline or self.process.poll() is not None:
                raise TimeoutError(f"no {word!r} in {inert(self.text)!r}")
            del self.raw[:-2000]
            self.read()
        del self.raw[: at + len(word)]

    def send(self, text):
        self.press(f"\x1b[200~{text}\x1b[201~\r")
