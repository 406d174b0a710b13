"""The real program in a pseudo-terminal, with an emulator that keeps what a person would see."""

import fcntl
import os
import select
import subprocess
import termios
import time
from itertools import takewhile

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
            self.scrollback.append(self._row(0))
        super().index()

    @property
    def display(self):
        """pyte's own measures every cell anew, which is slow for something that tests poll."""
        return [self._row(y) for y in range(self.lines)]

    def _row(self, y):
        cells = self.buffer[y]
        return "".join([cells[x].data if x in cells else " " for x in range(self.columns)])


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

        def rows():
            """Where the option is, and where the mark is, among the dialog's rows."""
            shown = self.screen.display
            end = next((y for y, line in enumerate(shown) if "Enter choose" in line), 0)
            options = list(takewhile(lambda y: shown[y].startswith(("  ", "›")), range(end - 1, -1, -1)))
            wanted = [y for y in options if label in shown[y]]
            return wanted and (wanted[-1], next((y for y in options if shown[y].startswith("›")), None))

        self.until(rows)
        while (now := rows())[0] != now[1]:
            self.press(UP if now[1] is None or now[1] > now[0] else DOWN)
            self.until(lambda: rows() and rows()[1] != now[1])
        self.press(ENTER)
        self.until(lambda: rows() != now)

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
