"""PROGRESS.md and HANDOFF.md: what the next session starts from. They hold what code saw, and no word of a model's."""

import re
from collections.abc import Iterator, Sequence

from rienda.core.entries import Result
from rienda.core.quoting import code, code_block
from rienda.core.text import first_few, one_line, plural
from rienda.repo.features.board import Board, now
from rienda.repo.features.listing import Feature
from rienda.repo.files import read_text, template, write_text

PROGRESS, HANDOFF = "PROGRESS.md", "HANDOFF.md"
_BEGIN = "<!-- rienda features: begin, version 1. Each update replaces this part; write your own notes outside it. -->"
_END = "<!-- rienda features: end -->"
_OURS = re.compile(
    r"(?ms)^<!-- rienda features: begin(?:(?!^<!-- rienda features: begin).)*?^<!-- rienda features: end -->"
)
_MOST_FILES = 20


def require_readable(root: str) -> None:
    """So that a note that cannot be written is known before the work, and not after it."""
    for name in (PROGRESS, HANDOFF):
        read_text(root, name)


def start(board: Board, feature: Feature, excused: tuple[str, ...] | None = None) -> None:
    require_readable(board.root)
    for changed in board.activate(feature, excused):
        log(board, changed)
    hand_off(board)


def log(board: Board, feature: Feature, session: Sequence[str] = ()) -> None:
    """Adds the feature's present status to the log, with the evidence of the session that led to it."""
    standing = board.standing(feature)
    lines = [f"- {now()} **{feature.id}** is {standing.status.replace('_', ' ')}"]
    if standing.status == "passing":
        lines[0] += f": {code(feature.verify)} passed"
    elif standing.reason and (session or standing.status != "in_progress"):
        lines[0] += f": {code(standing.reason)}"
    lines += (f"  - {line}" for line in session)
    before = read_text(board.root, PROGRESS) or template(PROGRESS)
    write_text(board.root, PROGRESS, before + "\n" * (not before.endswith("\n")) + "\n".join(lines) + "\n")


def hand_off(board: Board) -> None:
    before = read_text(board.root, HANDOFF) or template(HANDOFF)
    text = f"{state_of_work(board)}\n\n{_section('Next', list(_next(board)), '')}"
    ours = "\n".join([_BEGIN, "", _spared_markers(text), "", _END])
    after, replaced = _OURS.subn(lambda _: ours, before, count=1)
    after = after if replaced else f"{before.rstrip()}\n\n{ours}\n"
    if after != before:
        write_text(board.root, HANDOFF, after)


def state_of_work(board: Board) -> str:
    verified = [f"- **{feature.id}**: {code(feature.verify)}" for feature in board.having("passing")]
    changed = [f"- {line}" for line in board.last_session]
    broken = [
        line for feature in board.having("failing", "blocked", "in_progress") for line in _trouble(board, feature)
    ]
    sections = [
        _section("Verified", verified, "Nothing yet."),
        *([_section("The last session", changed, "")] if changed else []),
        _section("Broken or unfinished", broken, "Nothing is known to be."),
    ]
    return "\n\n".join(sections)


def _section(title: str, lines: Sequence[str], otherwise: str) -> str:
    return f"## {title}\n\n" + ("\n".join(lines) or otherwise)


def evidence(result: Result, excused: Sequence[str]) -> Iterator[str]:
    cost = "" if result.usage.cost is None else f", ${result.usage.cost:.4f}"
    yield f"Session {result.session} ended as {result.status} ({plural(result.turns, 'turn')}{cost})"
    files = first_few([f"{file.kind} {code(file.path)}" for file in result.files], _MOST_FILES)
    yield f"Files: {files or 'none changed'}"
    yield from (f"Not required, since it failed before the work began: the check {code(name)}" for name in excused)
    yield from (f"Denied: {code(one_line(denial.reason, 200))}" for denial in dict.fromkeys(result.denied))
    yield from (f"Warning: {code(one_line(warning, 400))}" for warning in dict.fromkeys(result.warnings))


def _trouble(board: Board, feature: Feature) -> Iterator[str]:
    standing = board.standing(feature)
    state = {
        "failing": "passed before, and fails now",
        "blocked": "was worked on, and does not pass",
        "in_progress": "is active. If nobody is at work on it, the work was cut short: look at `git status`",
    }[standing.status]
    yield f"- **{feature.id}** {state}." + (f" Last seen: {code(standing.reason)}" if standing.reason else "")
    if standing.output:
        yield from (f"  {line}" for line in code_block(standing.output).split("\n"))


def _next(board: Board) -> Iterator[str]:
    if ready := board.ready():
        yield f"Work on **{ready[0].id}**, until {code(ready[0].verify)} passes. Then run `rienda features verify`."
    elif left := board.having("not_started", "in_progress", "blocked", "failing"):
        yield from (f"- **{feature.id}** is {one_line(board.obstacle(feature), 200)}" for feature in left)
    else:
        yield "Every feature passes." if board.features else "Add the first feature with `rienda features add`."


def _spared_markers(text: str) -> str:
    """A command's output could hold the mark that ends this part."""
    return text.replace("<!-- rienda features:", "<!- - rienda features:")
