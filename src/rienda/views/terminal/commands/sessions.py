"""Other sessions, and this one as a whole."""

import os
from binascii import b2a_base64
from collections.abc import Sequence

from rienda.core.errors import UsageError
from rienda.core.messages import AssistantMessage
from rienda.core.text import one_line
from rienda.harness.sessions import SessionChoice
from rienda.state.summaries import SessionSummary, summaries
from rienda.views.terminal.commands.rewind import point_option
from rienda.views.terminal.dialogs import Choice, Option
from rienda.views.terminal.terminal import Terminal
from rienda.views.times import ago


async def pick_session(terminal: Terminal, listed: Sequence[SessionSummary]) -> str | None:
    if not listed:
        terminal.display.say("This project has no other session.")
        return None
    options = [
        Option(
            s.id,
            one_line(s.name or s.prompt, 56),
            f"{ago(s.modified)} · {s.id[:6]}{' · a fork' * bool(s.forked_from)}",
            s.prompt,
        )
        for s in listed
    ]
    return await terminal.screen.show(Choice("Resume", options))


async def new(terminal: Terminal, _: str) -> None:
    await terminal.sessions.open(terminal.sessions.fresh)
    terminal.display.say("A new session.")


async def resume(terminal: Terminal, chosen: str) -> None:
    here = terminal.agent.state.session
    others = [summary for summary in summaries(terminal.sessions.project().store) if summary.id != here]
    if chosen := chosen or await pick_session(terminal, others) or "":
        await terminal.sessions.open(SessionChoice(resume=chosen))


async def fork(terminal: Terminal, _: str) -> None:
    points = [point for point in terminal.agent.history.points() if point.kind == "user" and point.active]
    if not points:
        terminal.display.say("Nothing has been said yet.")
        return
    choice = Choice("Fork before", list(map(point_option, points)), selected=len(points) - 1)
    if point := await terminal.screen.show(choice):
        await _fork(terminal, point)


async def clone(terminal: Terminal, _: str) -> None:
    await _fork(terminal, None)


async def _fork(terminal: Terminal, point: str | None) -> None:
    copy, prompt = terminal.agent.history.fork(point)
    await terminal.sessions.open(SessionChoice(resume=copy))
    terminal.display.say(f"Forked into session {copy}. The files are as they were.")
    if prompt:
        terminal.screen.editor.restore(prompt)


async def name(terminal: Terminal, text: str) -> None:
    if not text:
        raise UsageError("give the name, as in /name coupon bug")
    terminal.agent.history.rename(one_line(text))
    terminal.display.look_around()


async def session(terminal: Terminal, _: str) -> None:
    state = terminal.agent.state
    usage = state.usage
    terminal.display.table(
        [
            ("session", state.session if state.kept else "not kept"),
            ("workspace", state.workspace or "none"),
            ("tokens in", f"{usage.prompt:,}, of which {usage.cache_read:,} from the cache"),
            ("tokens out", f"{usage.output:,}"),
            ("cost", "unknown" if usage.cost is None else f"${usage.cost:.4f}"),
        ]
    )


async def export(terminal: Terminal, path: str) -> None:
    from rienda.views.export import render

    history, state = terminal.agent.history, terminal.agent.state
    path = os.path.join(state.cwd, os.path.expanduser(path or f"rienda-{state.session}.html"))
    options = [Option(False, "No"), Option(True, "Yes")]
    if os.path.lexists(path) and not await terminal.screen.show(Choice(f"Replace {path}?", options)):
        return
    page = render(history.entries(), history.name or f"Session {state.session}")
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600), "wb") as file:
            file.write(page.encode(errors="replace"))
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}") from None
    terminal.display.say(f"Saved {path}")


async def copy(terminal: Terminal, _: str) -> None:
    answers = [e.text for e in terminal.agent.history.entries() if isinstance(e, AssistantMessage) and e.text]
    if not answers:
        raise UsageError("there is no answer yet")
    terminal.screen.app.output.write_raw(f"\x1b]52;c;{b2a_base64(answers[-1].encode(), newline=False).decode()}\x07")
    terminal.screen.hint("Sent to the terminal's clipboard")
