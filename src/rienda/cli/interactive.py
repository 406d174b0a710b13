"""`rienda`: the terminal interface. The editor is drawn first, and the engine loads behind it."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rienda.cli import collect_garbage_again
from rienda.core.errors import UsageError
from rienda.core.signals import on_signals
from rienda.views.terminal.editor import Draft
from rienda.views.terminal.screen import Screen

if TYPE_CHECKING:
    from rienda.views.terminal.terminal import Terminal

Launch = Callable[[], tuple[dict[str, Any], Draft | None]]


def interact(launch: Launch, pick_session: bool) -> int:
    """`launch` gives the agent's arguments and the first message."""
    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        raise UsageError('there is no terminal to work in. For a single run, use `rienda -p "PROMPT"`')
    return asyncio.run(_interact(launch, pick_session))


async def _interact(launch: Launch, pick_session: bool) -> int:
    screen, loop = Screen(), asyncio.get_running_loop()
    terminal: Terminal | None = None
    drawn, code = asyncio.Event(), 0

    async def serve() -> None:
        nonlocal terminal
        await drawn.wait()
        await asyncio.to_thread(import_module, "rienda.views.terminal.terminal")
        from rienda.views.terminal.terminal import Terminal

        collect_garbage_again()
        arguments, first = launch()
        terminal = Terminal(screen, arguments)
        await terminal.serve(pick_session, first)

    def hang_up() -> None:
        nonlocal code
        code = 130
        screen.quit()

    on_signals((signal.SIGTERM, signal.SIGHUP), hang_up)
    loop.set_exception_handler(lambda _, context: screen.hint(f"Unexpected failure: {context.get('exception')!r}"))
    screen.app.after_render += lambda _: drawn.set()
    serving = asyncio.create_task(serve())
    serving.add_done_callback(lambda _: screen.quit())
    try:
        with contextlib.suppress(EOFError, OSError):  # the terminal has gone
            await screen.app.run_async(set_exception_handler=False)
    finally:
        serving.cancel()
        await asyncio.wait([serving])
        if terminal:
            await terminal.close()
    if not serving.cancelled():
        serving.result()
    return code
