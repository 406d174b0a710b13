"""A call and its result: one line for a look, the last lines of a command, the start of a change."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rienda.core.text import plural
from rienda.views.subjects import COMMAND, SUBJECT, text_argument
from rienda.views.terminal.render.changes import NUMBERED, numbered
from rienda.views.terminal.render.page import (
    BOLD,
    DIM,
    GREEN,
    INDENT,
    PLAIN,
    RED,
    YELLOW,
    Page,
    Rows,
    Span,
    cells,
    clean,
    reveal,
    shorten,
)

_PROMPTS = {"bash": "$ ", "shell": "! ", "private shell": "!! "}
_COUNTED = {"read": "line", "grep": "line", "find": "file", "ls": "name"}
_NOTHING_FOUND = ("No matches.", "No files match.", "The folder is empty.")
_PAGE = re.compile(r"\[Lines (\d+-\d+ of [^.]+)\.")
_WROTE = re.compile(r"\(([\d,]+ lines?)(?:, now ([\d,]+ lines?))?\)\.$")
_REMARK = re.compile(r"\[[A-Za-z].* .*\]")
ENDING = re.compile(r"\[((?:Exit code|Killed by signal|Timed out|Interrupted)\b.*)\]")

# How many lines are shown of each thing, until it is expanded.
_COMMAND_LINES = 3
_OUTPUT_LINES = 4
_FAILURE_LINES = 8
_OWN_LINES = 30
_DIFF_LINES = 16
_WRITTEN_LINES = 6
_REASON_LINES = 3


@dataclass(frozen=True)
class Outcome:
    """`arguments` is the call's JSON text, if known. A call that was not `started` was refused."""

    name: str
    subject: str
    text: str
    error: bool = False
    started: bool = True
    arguments: str = ""

    @property
    def is_look(self) -> bool:
        return self.name in _COUNTED and not self.error

    def argument(self, *names: str) -> str:
        return text_argument(self.arguments, names)


def title(name: str, subject: str, style: str = DIM) -> list[Span]:
    if name in _PROMPTS:
        return [(_PROMPTS[name], style), (reveal(subject), BOLD)]
    return [("✗ " if style == RED else "• ", style), (clean(name), BOLD), (f" {clean(subject)}".rstrip(), PLAIN)]


class Excerpts:
    """Draws lines in full or in part, and remembers whether it left anything out."""

    def __init__(self, page: Page, full: bool) -> None:
        self.page, self.full = page, full
        self.shortened = False

    def start(self, lines: Sequence[str], most: int, style: str = DIM) -> Rows:
        shown = self.keep(len(lines), most)
        yield from self._lines(lines[:shown], style)
        yield from self.left_out(len(lines) - shown, "more")

    def end(self, lines: Sequence[str], most: int) -> Rows:
        hidden = len(lines) - self.keep(len(lines), most)
        yield from self.left_out(hidden, "earlier")
        yield from self._lines(lines[hidden:], DIM)

    def keep(self, count: int, most: int) -> int:
        """One line is never hidden behind a note that takes a line itself."""
        return count if self.full or count <= most + 1 else most

    def left_out(self, count: int, which: str) -> Rows:
        if count:
            self.shortened = True
            yield self.page.line(*INDENT, (f"… {plural(count, f'{which} line')} (ctrl+o)", DIM))

    def rows(self, spans: list[Span], first: Sequence[Span] = INDENT, most: int = 1, *, words: bool = False) -> Rows:
        """One line of text, on at most `most` rows unless it is wanted in full."""
        if most == 1 and not self.full:
            self.note_cut([*first, *spans])
            yield self.page.line(*first, *spans)
            return
        for count, row in enumerate(self.page.wrap(spans, first, INDENT, words=words)):
            if count == most and not self.full:
                self.shortened = True
                yield self.page.line(*INDENT, ("… (ctrl+o)", DIM))
                return
            yield row

    def note_cut(self, spans: Sequence[Span]) -> None:
        self.shortened |= cells([(text[: self.page.width + 1], style) for text, style in spans]) > self.page.width

    def _lines(self, lines: Sequence[str], style: str) -> Rows:
        for line in lines:
            yield from self.rows([(clean(line), style)])


def draw_outcome(outcome: Outcome, out: Excerpts) -> Rows:
    lines = outcome.text.rstrip().split("\n")
    if outcome.name in _PROMPTS and outcome.started:
        return _command(outcome, lines, out)
    if outcome.error and not (outcome.name == "task" and _REMARK.fullmatch(lines[-1])):
        return _failure(outcome, lines, out)
    if outcome.is_look:
        return _look(outcome, lines, out)
    return {"edit": _edit, "write": _write, "task": _task}.get(outcome.name, _other)(outcome, lines, out)


def _heading(outcome: Outcome, page: Page, *facts: Span) -> str:
    """A long subject gives way to the facts after it."""
    return page.line(*shorten(title(outcome.name, outcome.subject), max(page.width - cells(facts), 20)), *facts)


def _look(outcome: Outcome, lines: list[str], out: Excerpts) -> Rows:
    if outcome.name == "read" and (part := _PAGE.match(lines[-1])):
        size = f"lines {part[1]}"
    elif len(lines) == 1 and (lines[0] in _NOTHING_FOUND or lines[0][:1] + lines[0][-1:] == "[]"):
        size = lines[0].strip("[].")[:60]
    else:
        size = plural(len(lines), _COUNTED[outcome.name])
    yield _heading(outcome, out.page, (f"  {clean(size)}", DIM))
    out.shortened = True
    if out.full:
        yield from out.start(lines, 0)


def _command(outcome: Outcome, lines: list[str], out: Excerpts) -> Rows:
    first, *more = (outcome.argument(*COMMAND) or outcome.subject).strip().split("\n")
    sign, command = title(outcome.name, first, RED if outcome.error else DIM)
    yield from out.rows([command], [sign], _COMMAND_LINES, words=True)
    yield from out.start([reveal(line) for line in more], _COMMAND_LINES - 1, BOLD)
    # The sandbox may have added a note of its own after the exit code.
    endings = [at for at in range(max(len(lines) - 2, 0), len(lines)) if ENDING.fullmatch(lines[at])]
    at = endings[-1] if outcome.error and endings else len(lines)
    if lines[:at] not in ([""], ["[No output]"]):
        most = _OWN_LINES if outcome.name != "bash" else _FAILURE_LINES if outcome.error else _OUTPUT_LINES
        yield from out.end(lines[:at], most)
    if outcome.error:
        ending, *notes = [line.strip("[]") for line in lines[at:]] or ["Failed"]
        yield from out.page.wrap([(clean(ending), RED)], INDENT, INDENT)
        for note in notes:
            yield from out.page.wrap([(clean(note), YELLOW)], INDENT, INDENT)


def _failure(outcome: Outcome, lines: list[str], out: Excerpts) -> Rows:
    subject = outcome.subject or outcome.argument(*SUBJECT)
    yield from out.rows([(clean(outcome.name), BOLD), (f" {clean(subject)}".rstrip(), PLAIN)], [("✗ ", RED)])
    yield from out.rows([(clean(lines[0]), RED if outcome.started else YELLOW)], most=_REASON_LINES, words=True)
    yield from out.start(lines[1:], _REASON_LINES)


def _edit(outcome: Outcome, lines: list[str], out: Excerpts) -> Rows:
    from rienda.core.diffs import without_anchors

    rows = [line for line in lines[1:] if NUMBERED.match(line)]
    added = sum(row[0] == "+" for row in rows)
    whole = not any(line.startswith("[Lines ") for line in lines)  # or else the counts would be too low
    yield _heading(outcome, out.page, *(counts(added, len(rows) - added) if whole else ()))
    yield from _change(rows, len(rows), _DIFF_LINES, out)
    yield from _notes(without_anchors([line for line in lines[1:] if not NUMBERED.match(line)]), out)


def _write(outcome: Outcome, lines: list[str], out: Excerpts) -> Rows:
    if report := _WROTE.search(lines[0]):
        size = f"now {report[2]}, was {report[1]}" if report[2] else f"new, {report[1]}"
    else:
        size = "unchanged"
    yield _heading(outcome, out.page, (f"  {clean(size)}", DIM))
    if report and (content := outcome.argument("content")):
        written = content.replace("\r\n", "\n").removesuffix("\n").split("\n")
        shown = written[: out.keep(len(written), _WRITTEN_LINES)]
        yield from _change([f"+{n}: {line}" for n, line in enumerate(shown, 1)], len(written), _WRITTEN_LINES, out)
    yield from _notes(lines[1:], out)


def _change(rows: list[str], count: int, most: int, out: Excerpts) -> Rows:
    shown = rows[: out.keep(count, most)]
    if not out.full:
        for row in shown:
            out.note_cut([(" " * 6, PLAIN), (clean(row[: out.page.width]), PLAIN)])
    yield from numbered(out.page, shown, INDENT, wrap=out.full)
    yield from out.left_out(count - len(shown), "more")


def _notes(lines: list[str], out: Excerpts) -> Rows:
    for line in filter(None, lines):
        yield from out.rows([(clean(line), YELLOW)], most=_REASON_LINES, words=True)


def _task(outcome: Outcome, lines: list[str], out: Excerpts) -> Rows:
    """What rienda has added to a subagent's report, such as a conflict, is never cut."""
    end = next((at for at in range(len(lines), 0, -1) if not _REMARK.fullmatch(lines[at - 1])), 0)
    yield from out.rows(title(outcome.name, outcome.subject, RED if outcome.error else DIM), first=())
    yield from out.start(lines[:end], _OUTPUT_LINES)
    for line in lines[end:]:
        if line.endswith(".patch]") and not out.full:  # a notice names one that was not applied
            out.shortened = True
        else:
            yield from out.page.wrap([(clean(line[1:-1]), YELLOW if outcome.error else DIM)], INDENT, INDENT)


def _other(outcome: Outcome, lines: list[str], out: Excerpts) -> Rows:
    yield _heading(outcome, out.page)
    yield from out.start(lines, _OUTPUT_LINES)


def counts(added: int, removed: int) -> list[Span]:
    return [(" ", PLAIN), (f" +{added}" * bool(added), GREEN), (f" -{removed}" * bool(removed), RED)]
