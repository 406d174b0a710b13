"""Where replicas part ways. What passes only sometimes is within the model's reach, and is the cheapest to fix."""

from itertools import takewhile
from operator import eq
from pathlib import Path

from rienda.core.events import Value
from rienda.lab.notebook import read_record
from rienda.lab.outcome import Outcome, Results
from rienda.state.tokens import clip

_TOKENS = 600  # of each excerpt


class Contrast(Value, kw_only=True):
    """Two runs of a task: what they share, and how each went on. `passing` is None if no run passed."""

    task: str
    passed: int
    runs: int
    shared: str
    passing: str | None
    failing: str
    check: str


def contrasts(results: Results, folder: Path) -> list[Contrast]:
    """One for each task with a failure: the most evenly split first, and those that always fail last."""
    by_task: dict[str, list[Outcome]] = {}
    for trial in results.trials:
        by_task.setdefault(trial.task, []).append(trial)
    found = [_contrast(trials, folder) for trials in by_task.values() if not all(trial.passed for trial in trials)]
    return sorted(found, key=lambda contrast: (abs(contrast.passed / contrast.runs - 0.5), contrast.task))


def _contrast(trials: list[Outcome], folder: Path) -> Contrast:
    """Of the pairs of a pass and a failure, the one that agrees for longest shows the least besides the cause."""
    lines = {trial.id: read_record(folder, trial, "transcript.txt").splitlines(keepends=True) for trial in trials}
    passes, failures = [t for t in trials if t.passed], [t for t in trials if not t.passed]

    def in_common(pair: tuple[Outcome, Outcome]) -> int:
        one, other = (lines[trial.id] for trial in pair)
        return sum(takewhile(bool, map(eq, one, other)))

    pair = max(((good, bad) for good in passes for bad in failures), key=in_common, default=None)
    bad, fork = (pair[1], in_common(pair)) if pair else (failures[0], 0)
    return Contrast(
        task=bad.task,
        passed=len(passes),
        runs=len(trials),
        shared=_excerpt("".join(lines[bad.id][:fork])),
        passing=_excerpt("".join(lines[pair[0].id][fork:])) if pair else None,
        failing=_excerpt("".join(lines[bad.id][fork:])),
        check=_excerpt(read_record(folder, bad, "check.txt")),
    )


def _excerpt(text: str) -> str:
    """Both ends, if it is long."""
    if clip(text, _TOKENS) == text:
        return text
    start = clip(text, _TOKENS // 2)
    return f"{start}\n[…]\n{text[-len(start) :]}"
