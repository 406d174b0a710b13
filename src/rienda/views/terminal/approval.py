"""Puts one of the gate's questions to the person."""

import asyncio
from collections.abc import Iterator

from rienda.core.entries import ApprovalRequest
from rienda.engine.approvals import Answer
from rienda.views.terminal.dialogs import Choice, Line, Option
from rienda.views.terminal.display import Display
from rienda.views.terminal.render import diff_lines
from rienda.views.terminal.screen import Screen

_QUIET_SECONDS = 0.5
_NO_WITH_NOTE = Answer(False, note="…")


async def ask(request: ApprovalRequest, screen: Screen, display: Display) -> Answer:
    """Keys that were meant for the editor never answer: it waits for a pause, and preselects nothing over a draft."""
    display.print(_describe(request, display, screen.width))
    screen.app.output.bell()
    options = [Option(Answer(True), "Yes, once")]
    if request.suggestion:
        options.append(Option(Answer(True, always=True), "Always in this project", request.suggestion))
    options += [Option(Answer(False), "No"), Option(_NO_WITH_NOTE, "No, with a note for the model")]
    activity, display.activity = display.activity, None
    try:
        while True:
            choice = Choice(
                "Allow it?", options, selected=None, on_typing=screen.editor.buffer.insert_text, back="is no"
            )
            arming = asyncio.create_task(_preselect(choice, screen))
            try:
                answer = await screen.show(choice, after_quiet=_QUIET_SECONDS)
            finally:
                arming.cancel()
            if answer is not _NO_WITH_NOTE:
                return answer or Answer(False)
            if (note := await screen.show(Line("What should the model do instead?"))) is not None:
                return Answer(False, note)
    finally:
        display.activity = activity


async def _preselect(choice: Choice[Answer], screen: Screen) -> None:
    """Only once the question has been there long enough to be seen."""
    while not screen.app.layout.has_focus(choice.window):
        await asyncio.sleep(0.05)
    await asyncio.sleep(_QUIET_SECONDS)
    if choice.selected is None and not screen.editor.text:
        choice.selected = 0
        screen.refresh()


def _describe(request: ApprovalRequest, display: Display, width: int) -> Iterator[str]:
    style = display.style
    first, *rest = _visible(request.subject).split("\n")
    yield style.warn(f"{'$' if request.tool in ('bash', 'check') else request.tool} {first}")
    yield from (style.warn(f"  {line}") for line in rest)
    if request.preview:
        yield from diff_lines(request.preview, width, style.colour)
    yield style.plain(f"  {request.reason}")
    yield style.dim(f"  rule: {request.rule}")
    if request.opens:
        yield style.dim(f"  opens, for this call: {', '.join(request.opens)}")


def _visible(text: str) -> str:
    """What is approved must be what is seen, so a control or direction character is spelt out rather than dropped."""
    return "".join(char if char.isprintable() or char in "\n\t" else repr(char)[1:-1] for char in text)
