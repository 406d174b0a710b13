"""What a journal adds to the statistics, on all its branches: one fact for each request, call and run."""

from collections.abc import Iterator

import msgspec

from rienda.core.entries import BILLED, RequestFailed, Result, RunStart, Spent
from rienda.core.events import Entry
from rienda.core.messages import AssistantMessage, Prefix, ToolResult
from rienda.core.usage import Usage
from rienda.state.journal import Journal

UNKNOWN = "unknown"
_LATEST, _MOST = 1 << 35, 1 << 40  # seconds, and tokens or dollars; an entry beyond either is damaged


class Counts(msgspec.Struct, gc=False):
    """`known_cost` leaves out the `unpriced` requests."""

    requests: int = 0
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    known_cost: float = 0.0
    unpriced: int = 0
    runs: int = 0
    verified: int = 0
    calls: int = 0
    call_errors: int = 0


class Fact(msgspec.Struct, gc=False):
    """A fork's copy of an entry has the same `id`."""

    id: str
    time: float
    model: str
    counts: Counts


def facts(journal: Journal, *, of_child: bool) -> Iterator[Fact]:
    """A child's requests are `spent` entries of its parent, and its runs are no person's. So only its calls count."""
    entries: list[Entry] = [*journal.newest(Prefix, RunStart, *BILLED, ToolResult, Result)]
    model, has_run = UNKNOWN, False
    for entry in reversed(entries):
        has_run |= isinstance(entry, Prefix | RunStart)
        if isinstance(entry, RunStart | AssistantMessage):
            model = entry.model
        # What comes before any run was imported: another program paid for it, on a day that is not recorded.
        counted = isinstance(entry, ToolResult) if of_child else has_run or isinstance(entry, Spent)
        if not counted or (counts := _counts(entry)) is None:
            continue
        if 0 <= entry.time < _LATEST and all(0 <= count < _MOST for count in msgspec.structs.astuple(counts)):
            yield Fact(entry.id, entry.time, entry.model if isinstance(entry, Spent) else model, counts)
        else:
            journal.damage.append(f"entry {entry.seq} has impossible figures")


def _counts(entry: Entry) -> Counts | None:
    match entry:
        case AssistantMessage():
            return _request(entry.usage)
        case RequestFailed() | Spent() if entry.usage.prompt or entry.usage.output:
            return _request(entry.usage)
        case ToolResult(within=""):
            return Counts(calls=1, call_errors=int(entry.error))
        case Result():
            return Counts(runs=1, verified=int(entry.status == "verified"))
    return None


def _request(usage: Usage) -> Counts:
    tokens = usage.input, usage.cache_read, usage.cache_write, usage.output
    return Counts(1, *tokens, usage.cost or 0.0, int(usage.cost is None))
