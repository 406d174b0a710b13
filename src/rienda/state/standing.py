"""What earlier runs leave to the next one. A restart clears no debt and renews no budget."""

from rienda.core.compaction import Spent
from rienda.core.entries import Check, Checked, RequestFailed, Result, RunStart
from rienda.core.events import Value
from rienda.core.globs import is_under
from rienda.core.history import Checkpoint, Written
from rienda.core.messages import AssistantMessage, ToolResult
from rienda.state.journal import Journal

_FINISHED = ("verified", "unverified", "blocked", "failed")


class Standing(Value):
    owed: tuple[Check, ...]  # checks that failed, or whose run was interrupted before a verdict
    baseline: Checkpoint | None  # where the work that has no verdict yet began
    written: tuple[Written, ...]  # by file tools, since then
    spent: float  # USD, on every branch, since the last run that finished


def standing(journal: Journal, workspace: str | None) -> Standing:
    owed: dict[str, Check] = {}
    baseline, written, running = None, list[Written](), dict[str, Check]()
    for entry in journal.branch(RunStart, Checked, Checkpoint, ToolResult, Result):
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
                baseline, written = None, []
    here = tuple(write for write in written if workspace and is_under(write.path, workspace))
    return Standing(tuple(owed.values()), baseline, here, _unfinished_spend(journal))


def _unfinished_spend(journal: Journal) -> float:
    spent = 0.0
    for entry in journal.newest(AssistantMessage, RequestFailed, Spent, Result):
        if isinstance(entry, AssistantMessage | RequestFailed | Spent):
            spent += entry.usage.cost or 0.0
        elif isinstance(entry, Result) and entry.status in _FINISHED:
            break
    return spent
