"""The real program in a pseudo-terminal, with an emulator that keeps what a person would see."""

import contextlib
import fcntl
import os
import select
import subprocess
import termios
import time

import pyte

from support.project import RIENDA

ENTER, ESCAPE, UP, DOWN, ALT_ENTER, ALT_UP = "\r", "\x1b", "\x1b[A", "\x1b[B", "\x1b\r", "\x1b\x1b[A"


class _Screen(pyte.Screen):
    """Also keeps the lines that scroll off the top."""

    def __init__(self, columns, lines):
        super().__init__(columns, lines)
        self.scrollback = []

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append("".join(self.buffer[0][x].data for x in range(self.columns)))
        super().index()


class Terminal:
    def __init__(self, folder, *arguments, columns=100, rows=30, program=(RIENDA,)):
        self.master, self.device = os.openpty()
        termios.tcsetwinsize(self.device, (rows, columns))
        self.modes_at_start = termios.tcgetattr(self.device)
        self.screen, self.raw = _Screen(columns, rows), bytearray()
        self._stream = pyte.ByteStream(self.screen)
        self.process = subprocess.Popen(
            [*program, *arguments],
            cwd=folder,
            env={**os.environ, "TERM": "xterm-256color", "LANG": "C.UTF-8"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.device),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    @property
    def text(self):
        """Scrollback and screen."""
        return "\n".join(line.rstrip() for line in (*self.screen.scrollback, *self.screen.display)).rstrip()

    @property
    def caret_line(self):
        return self.screen.display[self.screen.cursor.y].rstrip()

    def read(self, seconds=0.02):
        while select.select([self.master], [], [], seconds)[0]:
            data = os.read(self.master, 1 << 16)
            self.raw += data
            self._stream.feed(data)
            seconds = 0

    def until(self, condition, seconds=40):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"it never happened. The screen:\n{self.text}"
            self.read()

    def see(self, *texts):
        self.until(lambda: all(text in self.text for text in texts))

    def idle(self):
        """Until a session is open and nothing is under way."""
        self.until(lambda: "scripted" in "".join(self.text.split("\n")[-2:]) and "Esc stops" not in self.text)

    def press(self, keys):
        data = keys.encode()
        while data:
            data = data[os.write(self.master, data[:1024]) :]
            self.read(0)

    def send(self, text, key=ENTER):
        self.press(text)
        self.until(lambda: text[-20:] in self.text)
        self.press(key)

    def choose(self, label):
        """Moves to an option of the open dialog, and takes it."""
        self.see(label, "Enter choose")
        self.press(UP * 30)
        for _ in range(30):
            self.read(0.05)
            if any(line.startswith("›") and label in line for line in self.screen.display):
                return self.press(ENTER)
            before = self.text
            self.press(DOWN)
            with contextlib.suppress(AssertionError):
                self.until(lambda before=before: self.text != before, 2)
        raise AssertionError(f"{label!r} cannot be chosen. The screen:\n{self.text}")

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        termios.tcsetwinsize(self.device, (rows, columns))

    def hang_up(self):
        os.close(self.master)
        self.master = os.open(os.devnull, os.O_RDONLY)

    def wait(self):
        self.until(lambda: self.process.poll() is not None)
        self.read(0)
        return self.process.returncode

    def quit(self):
        self.press("\x03\x04")
        return self.wait()

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.device)
