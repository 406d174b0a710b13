"""`rienda`: the terminal interface. The editor is drawn first, and the engine loads behind it."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import signal
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from rienda.cli import collect_garbage_again
from rienda.cli.agent_flags import agent_arguments
from rienda.core.signals import on_signals
from rienda.views.terminal.commands import parse
from rienda.views.terminal.editor import Draft
from rienda.views.terminal.screen import Screen

if TYPE_CHECKING:
    from rienda.views.terminal.terminal import Terminal


def interact(args: argparse.Namespace, take_over: Callable[[], str]) -> int:
    """`take_over` gives the keys that were typed while this module loaded."""
    return asyncio.run(_interact(args, take_over))


async def _interact(args: argparse.Namespace, take_over: Callable[[], str]) -> int:
    screen, loop = Screen(), asyncio.get_running_loop()
    terminal: Terminal | None = None
    drawn, code = asyncio.Event(), 0

    async def serve() -> None:
        nonlocal terminal
        await drawn.wait()
        await asyncio.to_thread(import_module, "rienda.views.terminal.terminal")
        from rienda.views.terminal.terminal import Terminal

        collect_garbage_again()
        first = _first_message(args)
        terminal = Terminal(screen, agent_arguments(args))
        await terminal.serve(args.resume, first)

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
            screen.app.type_ahead(take_over())
            await screen.app.run_async(set_exception_handler=False)
    finally:
        serving.cancel()
        await asyncio.wait([serving])
        if terminal:
            await terminal.close()
    if not serving.cancelled():
        serving.result()
    return code


def _first_message(args: argparse.Namespace) -> Draft | None:
    from rienda.cli.prompt import read_prompt

    prompt = read_prompt(args.words)
    shown, images = " ".join(args.words), list(prompt.images)
    if args.plan:
        return Draft(f"/plan {shown or 'on'}", f"/plan {prompt.text.strip() or 'on'}", images)
    if parse(prompt.said):
        return Draft(prompt.said, prompt.said, images, prompt.attached)
    return Draft(shown, prompt.text, images) if prompt.text.strip() else None
