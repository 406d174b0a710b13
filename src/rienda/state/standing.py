"""What earlier runs leave to the next one. A restart clears no debt and renews no budget."""

from collections.abc import Iterable

from msgspec.structs import replace

from rienda.core.entries import BILLED, Check, Checked, Result, RunStart
from rienda.core.events import Entry, Value
from rienda.core.globs import is_under
from rienda.core.history import Checkpoint, Written
from rienda.core.messages import ToolResult
from rienda.state.journal import Journal

_FINISHED = ("verified", "unverified", "blocked", "failed")


class Standing(Value):
    owed: tuple[Check, ...]  # checks that failed, or whose run was interrupted before a verdict
    baseline: Checkpoint | None  # where the work that has no verdict yet began
    written: tuple[Written, ...]  # by file tools, since then
    spent: float  # USD, on every branch, since the last run that finished


def standing(journal: Journal, workspace: str | None) -> Standing:
    """It reads back only to the last run that left nothing open, so it costs no more as the session grows."""
    entries, run_end = list[Entry](), 0  # newest first
    for entry in journal.backwards(RunStart, Checked, Checkpoint, ToolResult, Result):
        entries.append(entry)
        if isinstance(entry, RunStart):
            if _fold(reversed(entries[run_end:]), workspace)[1]:
                break
            run_end = len(entries)
    return replace(_fold(reversed(entries), workspace)[0], spent=_unfinished_spend(journal))


def _fold(entries: Iterable[Entry], workspace: str | None) -> tuple[Standing, bool]:
    """Also gives whether the slate was wiped at some point."""
    owed: dict[str, Check] = {}
    baseline, written, running, wiped = None, list[Written](), dict[str, Check](), False
    for entry in entries:
        if isinstance(entry, ToolResult):
            written += entry.written
        elif isinstance(entry, RunStart):
            running = {check.name: check for check in entry.checks}
            owed = {name: check for name, check in running.items() if check.always}
        elif isinstance(entry, Checked):
            owed |= {r.name: running[r.name] for r in entry.results if not r.passed and r.name in running}
        elif isinstance(entry, Checkpoint) and entry.workspace == workspace:
            baseline = baseline or entry
        elif isinstance(entry, Result) and entry.status in _FINISHED:
            passed = {result.name for result in entry.checks if result.passed}
            owed = {name: check for name, check in owed.items() if name not in passed}
            if not owed:  # a failed run's changes stay in sight until its checks pass
                baseline, written, wiped = None, [], True
    here = tuple(write for write in written if workspace and is_under(write.path, workspace))
    return Standing(tuple(owed.values()), baseline, here, 0.0), wiped


def _unfinished_spend(journal: Journal) -> float:
    spent = 0.0
    for entry in journal.newest(*BILLED, Result):
        if isinstance(entry, BILLED):
            spent += entry.usage.cost or 0.0
        elif isinstance(entry, Result) and entry.status in _FINISHED:
            break
    return spent
