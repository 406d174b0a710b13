"""The places in a session that a person can go back to."""

from typing import Literal

from rienda.core.compaction import Compaction
from rienda.core.entries import CallStart, Custom, Result, RunStart
from rienda.core.errors import UsageError
from rienda.core.events import Entry, Value
from rienda.core.history import Moved
from rienda.core.messages import AssistantMessage, Prefix, UserMessage
from rienda.core.text import inert, one_line
from rienda.state.journal import Journal

_POINTS = (UserMessage, AssistantMessage, Compaction)


class Point(Value):
    """`active`: it is on the active branch. `indent` grows only where the tree branches."""

    id: str
    kind: Literal["user", "assistant", "compaction"]
    text: str
    time: float
    active: bool
    indent: int


def points(journal: Journal) -> list[Point]:
    """Depth first, and older branches first."""
    entries = {entry.id: entry for entry in journal.newest(*_POINTS) if _is_point(entry)}
    subjects = {start.call_id: start.subject for start in journal.newest(CallStart)}
    nearest: dict[str | None, str | None] = {None: None}  # the point at or above each entry
    children: dict[str | None, list[str]] = {}
    for at, parent in journal.parents().items():
        nearest[at] = at if at in entries else nearest[parent]
        if at in entries:
            children.setdefault(nearest[parent], []).append(at)

    def below(point: str | None, indent: int) -> list[tuple[str, int]]:
        siblings = children.get(point, [])
        return [(child, indent + (len(siblings) > 1)) for child in reversed(siblings)]

    found, active, waiting = [], set(journal.lineage(journal.head)), below(None, 0)
    while waiting:
        at, indent = waiting.pop()
        kind, text = _describe(entries[at], subjects)
        found.append(Point(at, kind, inert(one_line(text, 200)), entries[at].time, at in active, indent))
        waiting += below(at, indent)
    return found


def moment(journal: Journal, point_id: str) -> tuple[str | None, str | None]:
    """The entry from which the session goes on at this point, and the person's message that is taken back.

    That is just before a message of theirs, and after a reply's calls have been answered.
    """
    point = next(journal.read([point_id], *_POINTS), None) if point_id in journal else None
    if point is None or not _is_point(point):
        raise UsageError(f"this session has no point {point_id!r}")
    parents = journal.parents()
    if isinstance(point, UserMessage):
        before = parents[point_id]
        while before and next(journal.read([before], RunStart, Prefix), None):
            before = parents[before]
        return before, point.text
    first_child = {parent: at for at, parent in reversed(parents.items())}
    last, ended = point_id, False
    while following := first_child.get(last):
        entry = next(journal.read([following], RunStart, Moved, Result, Custom, *_POINTS), None)
        if entry and (isinstance(entry, RunStart | Moved) or _is_point(entry)):
            break
        if ended and isinstance(entry, Custom):  # a later command's, such as /plan
            break
        last, ended = following, ended or isinstance(entry, Result)
    return last, None


def last_prompt(journal: Journal) -> str | None:
    """The id of the person's last message on the active branch."""
    return next((message.id for message in journal.backwards(UserMessage) if _is_point(message)), None)


def last_move(journal: Journal) -> Moved | None:
    """The move that a redo would reverse. As in an editor, new work ends that chance."""
    for entry in journal.backwards(RunStart, Moved):
        if not isinstance(entry, Moved):
            break
        if entry.origin and entry.origin in journal:  # a fork has no other branches
            return entry
    return None


def _is_point(entry: Entry) -> bool:
    return not isinstance(entry, UserMessage) or entry.source == "person"


def _describe(entry: Entry, subjects: dict[str, str]) -> tuple[Literal["user", "assistant", "compaction"], str]:
    if isinstance(entry, AssistantMessage):
        calls = ", ".join(f"{call.name} {subjects.get(call.id, '')}".strip() for call in entry.calls)
        return "assistant", entry.text.strip() or calls
    if isinstance(entry, Compaction):
        return "compaction", entry.headline
    assert isinstance(entry, UserMessage)
    return "user", entry.text
