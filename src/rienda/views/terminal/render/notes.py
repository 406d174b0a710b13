"""What stands between the replies and the calls: the person's words, the harness's news, and a run's evidence."""

import re

from rienda.core.compaction import Compaction, Reset
from rienda.core.entries import ApprovalAnswer, Checked, FileChange, RequestFailed, Result
from rienda.core.messages import UserMessage
from rienda.core.text import one_line, plural
from rienda.views.terminal.render.calls import Excerpts, counts
from rienda.views.terminal.render.page import (
    BOLD,
    CYAN,
    DIM,
    GREEN,
    INDENT,
    PLAIN,
    RED,
    YELLOW,
    Page,
    Rows,
    Span,
    clean,
    mix,
)
from rienda.views.terminal.render.status import round_tokens

_ATTACHMENT = re.compile(r'<(file|folder|image) path="([^"\n]*)"(?:/>|>\n)')
_MESSAGE_LINES = 10
_MESSAGE_ROWS = 12  # for each line
_FAILURE_LINES = 6
_MOST_FILES = 8
_VERDICTS = {
    "verified": ("✓ ", "Verified", GREEN),
    "unverified": ("• ", "Unverified", PLAIN),
    "aborted": ("■ ", "Interrupted", YELLOW),
    "blocked": ("! ", "Blocked", YELLOW),
    "limit": ("! ", "Stopped at a limit", YELLOW),
    "failed": ("✗ ", "Failed", RED),
    "error": ("✗ ", "Error", RED),
}


def note(page: Page, sign: str, text: str, style: str) -> Rows:
    for at, line in enumerate(text.strip().split("\n")):
        yield from page.wrap([(clean(line), style)], INDENT if at else [(f"{sign} ", style)], INDENT)


def persons_message(message: UserMessage, out: Excerpts) -> Rows:
    words, attached = _without_attachments(message.text)
    lines = words.strip().split("\n")
    shown = out.keep(len(lines), _MESSAGE_LINES)
    for at, line in enumerate(lines[:shown]):
        margin = INDENT if at else [("> ", mix(BOLD, CYAN))]
        yield from out.rows([(clean(line), mix(BOLD, CYAN))], margin, _MESSAGE_ROWS, words=True)
    yield from out.left_out(len(lines) - shown, "more")
    pasted = len(message.images) - sum(size == "image" for _, size in attached)
    for name, size in attached + [(plural(pasted, "image"), "")] * (pasted > 0):
        yield out.page.line(*INDENT, (f"+ {clean(name)}  {size}".rstrip(), DIM))


def _without_attachments(text: str) -> tuple[str, list[tuple[str, str]]]:
    """The words, and the name and size of each element that `views.attachments` wrote among them."""
    words, attached, at = [], [], 0
    while found := _ATTACHMENT.search(text, at):
        kind, name = found.groups()
        closing = "" if kind == "image" else f"\n</{kind}>"
        if (end := text.find(closing, found.end())) < 0:
            break
        size = plural(text.count("\n", found.end(), end) + 1, "line" if kind == "file" else "name")
        attached.append((name, size if closing else "image"))
        words.append(text[at : found.start()].strip("\n"))
        at = end + len(closing)
    return "\n".join(filter(None, [*words, text[at:].strip("\n")])), attached


def approval(page: Page, answer: ApprovalAnswer) -> Rows:
    sign, verdict, style = ("✓", "Allowed", GREEN) if answer.allowed else ("✗", "Denied", YELLOW)
    detail = f"from now on: {answer.saved}" if answer.saved else one_line(answer.note, 300)
    yield page.line((f"{sign} {verdict}", style), (f" {clean(detail)}".rstrip(), DIM))


def failed_request(page: Page, failure: RequestFailed, voided: bool) -> Rows:
    """The error of a request that is not tried again is the reason of the run's result, and is shown there."""
    if voided:
        yield from note(page, "!", "The reply above broke off, and is discarded.", YELLOW)
    if failure.retry_in is not None:
        yield from note(page, "↻", f"{one_line(failure.error, 300).rstrip('.')}; {failure.next_step}", YELLOW)


def compaction(page: Page, entry: Compaction | Reset) -> Rows:
    if isinstance(entry, Reset):
        return note(page, "•", entry.headline, DIM)
    sizes = f"{round_tokens(entry.tokens_before)} → {round_tokens(entry.tokens_after)}"
    return note(page, "•", f"Handed off {sizes}: {entry.document}" if entry.document else f"Compacted {sizes}", DIM)


def checks(checked: Checked, out: Excerpts) -> Rows:
    if passed := [result.name for result in checked.results if result.passed]:
        yield from out.page.wrap([("Passed", GREEN), (f" {clean(', '.join(passed))}", PLAIN)], [("✓ ", GREEN)], INDENT)
    for result in checked.results:
        if not result.passed:
            yield out.page.line(("✗ Failed", RED), (f" {clean(result.name)}", PLAIN))
            yield from out.end(result.output.rstrip().splitlines(), _FAILURE_LINES)


def evidence(result: Result, out: Excerpts) -> Rows:
    """Nothing, for a run that only answered. Existing tests that were changed are always named."""
    page, warnings = out.page, dict.fromkeys(result.warnings)
    if result.files or result.status != "unverified":
        sign, verdict, style = _VERDICTS[result.status]
        reason = "" if result.status == "aborted" else clean(result.reason[:2_000])
        yield from page.wrap([(verdict, mix(BOLD, style)), (reason and f"  {reason}", DIM)], [(sign, style)], INDENT)
    shown = out.keep(len(result.files), _MOST_FILES)
    listed = [file for at, file in enumerate(result.files) if at < shown or file.test]
    for file in listed:
        yield from page.wrap(_changed(file), INDENT, INDENT)
    if hidden := len(result.files) - len(listed):
        out.shortened = True
        yield page.line(*INDENT, (f"… {plural(hidden, 'more file')} (ctrl+o)", DIM))
    for warning in warnings:
        yield from note(page, "!", warning, YELLOW)


def _changed(file: FileChange) -> list[Span]:
    size = [("  binary or large", DIM)] if file.added is None else counts(file.added, file.removed or 0)
    kind = {"added": "  new", "deleted": "  deleted"}.get(file.kind, "")
    return [(clean(file.path), PLAIN), *size, (kind, DIM), ("  an existing test" * file.test, YELLOW)]
