"""What the actors share: a small disk, the marks that they hand out, and the record of what happened."""

import asyncio
import contextlib
import fcntl
import itertools
import os
import random
import re
import socket
import struct
import subprocess
import time
from collections import Counter, defaultdict
from pathlib import Path

CHECKS = {
    "once": "no command ran twice, and no message entered twice",
    "never": "no command of a cut reply ran, and none that was denied",
    "recorded": "what ran has its start in a journal, and what a journal calls done has run",
    "entries": "each entry that a client saw, and each message that was accepted, is in the journal",
    "files": "each edit in the shared folder is still there, unless its own agent undid it",
    "undo": "an undo took back what it said it did",
    "watchers": "every page shows the journal's messages, replies and calls, in order",
    "pulls": "each issue has one pull request, one review and no repeated comment",
    "merges": "each issue was merged once, with its work, and the repository is sound",
    "progress": "nothing hung, crashed or printed a traceback",
    "processes": "none outlived its owner or piled up",
    "descriptors": "none piled up",
    "temporary": "no temporary file or folder piled up or was left",
    "memory": "it grew no faster than what a process has to hold",
}
MARK = re.compile(r"mark\d{6}")
PATIENCE = 120  # seconds, before a wait counts as a hang

_SET_FLAGS, _UP = 0x8914, 1
_SETTINGS = """\
roles.default = "openai/soak"
models."openai/soak" = {{ context = 40000, max_output = 2000, price = {{ input = 0.01, output = 0.01 }} }}
limits = {{ idle_seconds = 4, retries = 3 }}
tools.roster = ["+task"]
policy.ask = ["bash(tee *)"]
sandbox.writable = ["{tally}"]
"""


class World:
    """Each command appends its mark to `tally`, which neither an undo nor the full disk reaches."""

    def __init__(self, logs, seconds, seed, planting):
        self.logs, self.disk, self.tally = logs, logs / "disk", logs / "tally/marks"
        self.home, self.shared = self.disk / "home", self.disk / "shared"
        self.seconds, self.seed, self.planting = seconds, seed, planting
        self._end, self._numbers, self._planted = time.monotonic() + seconds, itertools.count(), set()
        self.counts, self.faults = Counter(), defaultdict(list)
        self.forbidden = set()  # marks that must not run
        self.accepted = set()  # marks of messages that must be in a journal
        self.seen = {}  # by id, entries that must be in a journal
        self.undone = set()  # calls and subagents whose edits may be gone
        self.room = asyncio.Lock()  # its holder decides whether the disk is full
        self.room_since = time.time()  # infinite while it is

    def enter(self):
        self.disk.mkdir()
        subprocess.run(["mount", "--bind", self.logs, self.logs], check=True)
        for folder in ("/tmp", "/var/tmp"):  # or Python would turn to them when the small disk is full
            subprocess.run(["mount", "--rbind", folder, folder], check=True)
            subprocess.run(["mount", "-o", "remount,bind,ro", folder], check=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "soak", self.disk], check=True)
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sh14x", b"lo", _UP))
        Path("/proc/sys/net/ipv4/tcp_wmem").write_text("4096 8192 8192")  # a stalled watcher is felt soon
        write(self.tally, "")
        write(self.home / "rienda/harness.toml", _SETTINGS.format(tally=self.tally.parent))
        write(self.home / ".gitconfig", "[user]\nname = Soak\nemail = soak@example.com\n")
        kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        os.environ.clear()
        os.environ |= kept | {"HOME": str(self.home), "RIENDA_HOME": str(self.home / "rienda"), "LANG": "C.UTF-8"}
        repository(self.shared, {"common.txt": "END\n"})

    @property
    def left(self):
        return self._end - time.monotonic()

    @property
    def is_on(self):
        return self.left > 0

    def chance(self, name):
        return random.Random(f"{self.seed} {name}")

    def mark(self):
        return f"mark{next(self._numbers):06}"

    def plants(self, fault):
        """True once for each fault, in a run with --plant."""
        due = self.planting and fault not in self._planted
        self._planted.add(fault)
        return due

    def note(self, text):
        with open(self.logs / "timeline.log", "a") as log:
            print(f"{time.time():.3f} {text}", file=log)

    def fault(self, check, text):
        self.faults[check].append(text)
        self.note(f"FAULT {check}: {text}")

    async def pause(self, seconds):
        await asyncio.sleep(min(seconds, self.left))

    async def fill_the_disk_now_and_then(self):
        chance, ballast = self.chance("disk"), self.disk / "ballast"
        while await self.pause(chance.uniform(15, 45)) or self.is_on:
            async with self.room:
                self.room_since = float("inf")
                self.note("the disk is full")
                self.counts["faults: full disks"] += 1
                until = time.monotonic() + chance.uniform(1, 5)
                with open(ballast, "ab", buffering=0) as file:
                    while time.monotonic() < until:  # it also takes what others free meanwhile
                        with contextlib.suppress(OSError):
                            while True:
                                file.write(bytes(1 << 20))
                        await asyncio.sleep(0.1)
                ballast.unlink()
                self.room_since = time.time()
                self.note("the disk has room")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def repository(folder, files):
    for name, text in files.items():
        write(folder / name, text)
    git(folder, "init", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Begin")


async def until(condition, what, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        await asyncio.sleep(0.05)
