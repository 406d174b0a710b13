"""Puts one of the gate's questions to the person."""

from collections.abc import Iterator

from rienda import Answer
from rienda.core.entries import ApprovalRequest
from rienda.core.text import one_line, plural, visible
from rienda.views.subjects import request_line
from rienda.views.terminal.dialogs import Choice, Line, Option
from rienda.views.terminal.display import Display
from rienda.views.terminal.render import diff_lines
from rienda.views.terminal.screen import Screen

_NO_WITH_NOTE = Answer(False, note="…")


async def ask(request: ApprovalRequest, screen: Screen, display: Display) -> Answer:
    display.print(_describe(request, display, screen.width))
    screen.app.output.bell()
    options = [Option(Answer(True), "Yes, once")]
    if request.suggestion:
        options.append(Option(Answer(True, always=True), "Always in this project", request.suggestion))
    options += [Option(Answer(False), "No"), Option(_NO_WITH_NOTE, "No, with a note for the model")]
    while True:
        answer = await screen.show(Choice(_title(request, screen.width), options, over=screen.editor, back="is no"))
        if answer is not _NO_WITH_NOTE:
            return answer or Answer(False)
        if (note := await screen.show(Line("What should the model do instead?"))) is not None:
            return Answer(False, note)


def _title(request: ApprovalRequest, width: int) -> str:
    """It names its subject, because the description may have scrolled away, or have other output after it."""
    first, *rest = _subject(request)
    more = f" (and {plural(len(rest), 'more line')}, above)" if rest else ""
    return f"Allow it? {one_line(first, max(20, width - len(more) - 12))}{more}"


def _subject(request: ApprovalRequest) -> list[str]:
    return visible(request_line(request)).split("\n")


def _describe(request: ApprovalRequest, display: Display, width: int) -> Iterator[str]:
    style = display.style
    first, *rest = _subject(request)
    yield style.warn(first)
    yield from (style.warn(f"  {line}") for line in rest)
    if request.preview:
        yield from diff_lines(request.preview, width, style.colour)
    yield style.plain(f"  {request.reason}")
    yield style.dim(f"  rule: {request.rule}")
    if request.opens:
        yield style.dim(f"  opens, for this call: {', '.join(request.opens)}")
