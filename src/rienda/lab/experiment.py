"""What an experiment is: tasks × variants × repeats."""

from __future__ import annotations

import os
import random
import re
import tomllib
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, field

from rienda.core import tables
from rienda.core.errors import UsageError
from rienda.core.events import Value
from rienda.core.text import to_json
from rienda.lab.outcome import Finding, Metric
from rienda.state.store import digest

Name = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f]{1,100}\Z")]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Meter = Callable[[float], None]  # is told what a trial has spent so far, in USD; zero only as it begins


class Table(tables.Table, kw_only=True, omit_defaults=True):
    """The results record only what differs from the defaults."""


class Variant(Table, kw_only=True):
    """A harness to try: rienda, unless `agent` or `command` says otherwise.

    With both, `command` starts the agent that `agent` names.
    """

    agent: Literal["rienda", "pi", "omp"] | None = None
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    model: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # written into the workspace, by path
    omit: tuple[str, ...] = ()  # taken out of it: a path, or `path#Heading` for a section of Markdown
    carried: dict[str, str] = field(default_factory=dict)  # for an argument that names a file, its text
    cost: Annotated[float, Meta(ge=0, le=1e9)] | None = None  # of a trial, if the agent does not report it
    writable: tuple[str, ...] = ()  # more folders that another agent may write

    @property
    def kind(self) -> str:
        return self.agent or ("command" if self.command else "rienda")

    def configured(self, table: str) -> dict[str, Any]:
        """What its own `--config` file sets in that table."""
        return dict(tomllib.loads(self.carried.get(self.flag("--config") or "", "")).get(table, {}))

    def flag(self, name: str) -> str | None:
        """The last value that `args` give it."""
        value = None
        for word, following in zip(self.args, (*self.args[1:], None), strict=False):
            if word == name or word.startswith(f"{name}="):
                value = following if word == name else word.partition("=")[2]
        return value


class Task(Table, kw_only=True):
    """A kind of task says how one trial of it is performed and judged. All else is the same for every kind."""

    name: Name
    repo: str = "."

    def resolved(self, folder: str) -> Self:
        """With its paths taken from `folder`. Raises UsageError if it could not be run."""
        raise NotImplementedError

    def withheld(self) -> Sequence[str]:
        """Folders that the agent must not find in its copy."""
        return ()

    @property
    def needs_history(self) -> bool:
        return False

    async def perform(self, order: Order, meter: Meter) -> Finding:
        """Raises UsageError if no trial of this variant can work, and RiendaError if only this one did not."""
        raise NotImplementedError


class Experiment(Table, kw_only=True):
    """The first variant is the one that the others are compared with."""

    tasks: tuple[Task, ...]
    variants: dict[Name, Variant]
    repeats: Annotated[int, Meta(ge=1)] = 3
    model: str | None = None
    primary: Metric = "passed"
    patterns: dict[Name, str] = field(default_factory=dict)  # regular expressions to look for in each diff
    seconds: Positive = 1800  # for one trial's agent
    usd: Positive | None = None  # for the whole experiment
    seed: int = 0
    sandbox: bool = True


class Trial(Value):
    task: Task
    variant: str
    repeat: int

    @property
    def id(self) -> str:
        """Fit to be a file's name."""
        words = re.sub(r"[^A-Za-z0-9]+", "-", f"{self.task.name[:30]} {self.variant[:30]} {self.repeat}").strip("-")
        return f"{words}-{digest(to_json([self.task.name, self.variant]))[:8]}"


class History(Value):
    """A commit, and a git pack of all that it reaches. `shallow` is git's list of where a partial history ends."""

    head: str
    pack: bytes
    shallow: bytes


class Start(Value):
    """A repository as it was when the experiment began: a tar archive, and whether the person trusts it."""

    archive: bytes
    trusted: bool
    history: History | None = None  # if a task asks for it


class Order(Value):
    """All that a machine needs to run one trial. Keys are not in it: they come from that machine's environment."""

    trial: Trial
    variant: Variant
    start: Start
    patterns: dict[str, str]
    seconds: float
    sandbox: bool
    usd: float | None = None  # its share of the cap
    hidden: tuple[str, ...] = ()  # where another agent could look the answer up

    @classmethod
    def of(cls, trial: Trial, experiment: Experiment, start: Start, hidden: tuple[str, ...]) -> Order:
        variant = experiment.variants[trial.variant]
        return cls(trial, variant, start, experiment.patterns, experiment.seconds, experiment.sandbox, None, hidden)


def folder_from(base: str, path: str) -> str:
    if not os.path.isdir(folder := os.path.realpath(os.path.join(base, os.path.expanduser(path)))):
        raise UsageError(f"{path!r} is not a folder (looked for {folder})")
    return folder


def plan(experiment: Experiment) -> list[Trial]:
    """Round by round, each shuffled. So drift favours no variant, and one that is cut short is still balanced."""
    shuffler, trials = random.Random(experiment.seed), []
    for repeat in range(1, experiment.repeats + 1):
        for task in shuffler.sample(experiment.tasks, len(experiment.tasks)):
            names = shuffler.sample(list(experiment.variants), len(experiment.variants))
            trials += [Trial(task, name, repeat) for name in names]
    return trials
