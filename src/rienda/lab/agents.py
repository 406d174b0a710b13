"""Runs a variant's agent as a process, within a trial's time and money."""

import asyncio
import contextlib
import os
import shutil
import signal
import sys
import time
from asyncio.subprocess import PIPE
from collections.abc import Sequence
from typing import Any

from rienda.core.errors import UsageError
from rienda.core.tasks import to_the_end
from rienda.core.text import inert, one_line
from rienda.forge.hosting.github import CREDENTIAL_PREFIX
from rienda.lab.bench import Bench
from rienda.lab.confinement import confined
from rienda.lab.experiment import Meter, Order, Variant
from rienda.lab.outcome import Finding, Outcome
from rienda.lab.overlay import put_texts
from rienda.lab.peer_folders import stand_ins
from rienda.lab.tallies import PiTally, RiendaTally, Tally

PROMPT = "{prompt}"
_HEADLESS = ("-p", "--mode", "json")
# With -P, no module of the task's can stand in for one of ours.
_PROGRAMS = {"rienda": (sys.executable, "-Pm", "rienda"), "pi": ("pi",), "omp": ("omp",)}
_LEADING_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # as a git hook has them
_TALLIES = {"rienda": RiendaTally, "pi": PiTally, "omp": PiTally, "command": Tally}
_GRACE_SECONDS = 5
_NEXT_TO_NOTHING = 1e-9  # USD
_MOST_OUTPUT = 64 << 20  # that is kept


def program(variant: Variant) -> Sequence[str]:
    return variant.command or _PROGRAMS[variant.kind]


def require_installed(name: str, variant: Variant) -> None:
    first = program(variant)[0]
    is_the_tasks = "/" in first and not os.path.isabs(first)
    if not (is_the_tasks or first in variant.carried or shutil.which(first, path=variant.env.get("PATH"))):
        raise UsageError(f"variant {name!r} runs {first}, which is not installed")


def _is_inherited(variable: str) -> bool:
    """No trial has any business on the forge, and `improve` runs with its credentials."""
    return variable not in _LEADING_ELSEWHERE and not variable.startswith(CREDENTIAL_PREFIX)


class Player:
    """The agent of one trial. What it is asked, in one run or several, adds up in `tally`."""

    def __init__(self, order: Order, bench: Bench, meter: Meter, bubblewrap: str | None) -> None:
        self._order, self._bench, self._meter = order, bench, meter
        self._variant = variant = order.variant
        self._bubblewrap = None if variant.kind == "rienda" else bubblewrap
        # A `cost` is for a model with no price, on which rienda could keep no limit.
        self._keeps_its_share = variant.kind == "rienda" and variant.cost is None
        self.tally = _TALLIES[variant.kind]()
        self.bad_exit = ""  # the code and the last words of its latest run, unless that exited with 0
        self._carried = {name: f"{at}/{os.path.basename(name)}" for at, name in enumerate(variant.carried)}
        put_texts(bench.scratch, {f"carried/{self._carried[name]}": text for name, text in variant.carried.items()})
        self._writable: dict[str, str] | None = None
        self._seconds = 0.0
        self._complaint = bytearray()
        self._error: str | None = None
        self._cut = False  # by the experiment's cap, and not by a limit of its own

    async def play(self, prompt: str, session: Sequence[str] = ("--no-session",)) -> None:
        """Raises UsageError if the variant's arguments are wrong."""
        if self._bubblewrap and self._writable is None:
            self._writable = await to_the_end(self._places_to_write)
        argv, started = self._argv(prompt, session), time.monotonic()
        piped = b"" if PROMPT in (*self._variant.command, *self._variant.args) else prompt.encode()
        env = {name: value for name, value in os.environ.items() if _is_inherited(name)}
        if self._variant.kind == "command" and self._variant.model:
            env["RIENDA_LAB_MODEL"] = self._variant.model
        if spent := self._cost():
            self._meter(spent)
        process = await asyncio.create_subprocess_exec(
            *argv,
            cwd=self._bench.folder,
            env=env | {"PWD": self._bench.folder} | self._variant.env,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
        try:
            in_time = await self._attend(process, piped)
        finally:
            self._seconds += time.monotonic() - started
        self._settle(process.returncode or 0, in_time)

    def finding(self) -> Finding:
        """Its measures and records, for the judge to add to."""
        trial, tally, usage = self._order.trial, self.tally, self.tally.usage
        outcome = Outcome(
            task=trial.task.name,
            variant=trial.variant,
            repeat=trial.repeat,
            error="the experiment's spend cap cut it short" if self._cut else self._error,
            status=tally.status,
            turns=tally.turns if usage else None,
            calls=tally.tools.total() if usage else None,
            tools=dict(tally.tools),
            tokens=usage.prompt + usage.output if usage else None,
            cached=usage.cache_read if usage else None,
            cost=self._cost(),
            seconds=round(self._seconds, 3),
            model=tally.model or self._variant.model,
            sandbox=tally.sandbox if self._variant.kind == "rienda" else "writes" if self._bubblewrap else "none",
        )
        story = inert("\n".join([*tally.story, self._complaint.decode(errors="replace")]))
        records = {"transcript.txt": story, "events.jsonl": "".join(f"{line}\n" for line in tally.events)}
        return Finding(outcome, records, "spend" if self._cut else None)

    def _cost(self) -> float | None:
        """The variant's own figure stands in only once it is clear that the agent gives none."""
        if (usage := self.tally.usage) is None:
            return self._variant.cost if self._variant.kind == "command" else None
        return self._variant.cost if usage.cost is None else usage.cost

    def _argv(self, prompt: str, session: Sequence[str]) -> list[str]:
        order, variant, bench = self._order, self._variant, self._bench
        ours, last = [], []
        if variant.kind != "command":
            ours += [*_HEADLESS, *session, *(["--model", variant.model] if variant.model else [])]
        if variant.kind == "rienda":
            ours += ["--workspace", bench.folder]
            ours += ["--trust"] * order.start.trusted + ["--no-sandbox"] * (not order.sandbox)
            if order.usd is not None and self._capped():  # its earlier runs have drawn on the same share
                last += ["--max-cost", repr(max(order.usd - (self._cost() or 0.0), _NEXT_TO_NOTHING))]
        meanings = {name: f"{bench.scratch}/carried/{path}" for name, path in self._carried.items()} | {PROMPT: prompt}
        argv = [meanings.get(word, word) for word in (*program(variant), *ours, *variant.args, *last)]
        if self._bubblewrap is None:
            return argv
        path = (os.environ | variant.env).get("PATH", "")
        return confined(self._bubblewrap, argv, bench.folder, self._writable or {}, order.hidden, path)

    def _places_to_write(self) -> dict[str, str]:
        kept = [os.path.realpath(os.path.expanduser(path)) for path in self._variant.writable]
        return stand_ins(self._variant, kept, self._bench.scratch) | {path: path for path in kept}

    def _capped(self) -> bool:
        """Whether the trial's share of the cap is rienda's to keep, and lower than any limit that it has anyway."""
        variant, limits = self._variant, self._bench.settings.limits
        own = variant.flag("--max-cost") or variant.configured("limits").get("usd") or limits.usd or "inf"
        return self._keeps_its_share and self._order.usd is not None and self._order.usd < float(own)

    async def _attend(self, process: asyncio.subprocess.Process, piped: bytes) -> bool:
        """Returns whether it ended in time. However this ends, it and all that it started are gone."""
        assert process.stdin
        process.stdin.write(piped)
        process.stdin.close()
        reading = asyncio.gather(self._read_events(process), self._read_complaints(process))
        deadline = time.monotonic() + self._order.seconds - self._seconds
        try:
            return await _ended(process, reading, deadline)
        finally:
            _signal(process, signal.SIGTERM)  # on which rienda closes its record, with what it has spent
            await _ended(process, reading, time.monotonic() + _GRACE_SECONDS)
            _signal(process, signal.SIGKILL)
            await asyncio.wait([reading], timeout=_GRACE_SECONDS)
            reading.cancel()

    async def _read_events(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdout
        rest, room = b"", _MOST_OUTPUT
        while chunk := await process.stdout.read(1 << 20):
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines if room > 0 else ():
                room -= self._take(line, process)
            rest = rest[-_MOST_OUTPUT:]
        if rest:
            self._take(rest, process)

    def _take(self, line: bytes, process: asyncio.subprocess.Process) -> int:
        """Returns how much of it was kept."""
        tally, cost, held = self.tally, self._cost(), len(self.tally.events) + len(self.tally.story)
        tally.feed(line.decode(errors="replace"))
        if (spent := self._cost()) and spent != cost:
            self._meter(spent)
            reported = tally.usage is not None and tally.usage.cost is not None
            if reported and not self._keeps_its_share and self._order.usd is not None and spent >= self._order.usd:
                self._cut = True
                _signal(process, signal.SIGTERM)
        return len(line) + 64 if len(tally.events) + len(tally.story) > held else 0

    async def _read_complaints(self, process: asyncio.subprocess.Process) -> None:
        assert process.stderr
        while chunk := await process.stderr.read(1 << 16):
            self._complaint += chunk
            del self._complaint[: -(1 << 16)]

    def _settle(self, code: int, in_time: bool) -> None:
        tally, complaint = self.tally, inert(self._complaint.decode(errors="replace"))
        said = one_line(complaint.strip().rpartition("\n")[2], 400)
        if self._variant.kind == "rienda" and code == 2:
            raise UsageError(f"variant {self._order.trial.variant!r} cannot run: {said.removeprefix('rienda: ')}")
        self._cut |= tally.out_of_money and self._capped()
        ending = f"the agent ended with code {code}: {said}"
        self.bad_exit = ending if code else ""
        if not in_time:
            tally.status = "timeout"
        elif tally.failure or tally.broke(code):
            self._error = tally.failure or ending
        else:
            tally.status = tally.status or f"exit {code}"


async def _ended(process: asyncio.subprocess.Process, reading: asyncio.Future[Any], deadline: float) -> bool:
    """`process.wait()` would also wait for a server that it left running with its output."""
    while process.returncode is None and (left := deadline - time.monotonic()) > 0:
        await (asyncio.sleep(0.001) if reading.done() else asyncio.wait([reading], timeout=min(left, 0.02)))
    return process.returncode is not None


def _signal(process: asyncio.subprocess.Process, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
