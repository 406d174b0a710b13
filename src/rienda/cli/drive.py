"""Runs an agent once under a view, turns signals into an abort, and its status into an exit code."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Callable

from rienda.cli import collect_garbage_again
from rienda.cli.prompt import Prompt
from rienda.core.entries import Result, Status
from rienda.core.errors import LimitReached, RiendaError, UsageError
from rienda.core.events import Listener
from rienda.core.signals import ENDING, on_signals
from rienda.harness.agent import Agent
from rienda.models.select import NotDownloaded
from rienda.views.outlet import Outlet

EXIT_CODES: dict[Status, int] = {
    "verified": 0,
    "unverified": 0,
    "error": 1,
    "failed": 3,
    "limit": 4,
    "blocked": 5,
    "aborted": 130,
}


def drive(agent: Agent, prompt: Prompt, mode: str = "text", plan: bool = False) -> int:
    stdout, stderr = Outlet(1, on_broken=agent.abort), Outlet(2)
    closes: Listener | None = None
    if mode == "json":
        from rienda.views.json_lines import JsonView

        agent.subscribe(closes := JsonView(stdout))
    else:
        from rienda.views.text import TextView

        agent.subscribe(TextView(stdout, stderr))
    try:
        status = asyncio.run(_run(agent, prompt, plan, closes))
    except NotDownloaded:
        from rienda.cli.download import offer

        if not offer():
            raise
        status = asyncio.run(_run(agent, prompt, plan, closes))
    stdout.drain()
    stderr.drain()
    require_written(stdout)
    return EXIT_CODES[status]


def require_written(stdout: Outlet) -> None:
    if stdout.error and stdout.lost:
        raise RiendaError(f"standard output cannot be written: {stdout.error.strerror}")


async def _run(agent: Agent, prompt: Prompt, plan: bool, closes: Listener | None) -> Status:
    interrupted = False

    def interrupt() -> None:
        """The first signal lets the run close its record. A second does not wait; the sandbox ends with us."""
        nonlocal interrupted
        if interrupted:
            os._exit(EXIT_CODES["aborted"])
        interrupted = True
        agent.abort()

    task = asyncio.current_task()
    assert task
    on_signals(ENDING, task.cancel)  # there is no run to abort yet, but there may be servers to end
    try:
        with contextlib.redirect_stdout(sys.stderr):  # an extension's `print` is no part of the answer
            async with agent:
                on_signals(ENDING, interrupt)
                collect_garbage_again()
                if plan:
                    await agent.extensions.run("plan", "on")
                if isinstance(expanded := await _expand(agent, prompt.said, closes, lambda: interrupted), str):
                    return (await agent.run(prompt._replace(said=expanded).text, images=prompt.images)).status
                return expanded.status
    except asyncio.CancelledError:
        return "aborted"
    except LimitReached as limit:
        print(f"rienda: {limit}", file=sys.stderr)
        return "limit"


async def _expand(agent: Agent, said: str, closes: Listener | None, interrupted: Callable[[], bool]) -> str | Result:
    """The prompt for the model, or how a slash command ended that has none. `closes` hears of any such end."""
    if not said.startswith("/"):
        return said
    from rienda.views.closing import Closing

    unsubscribe = agent.subscribe(closing := Closing(closes))
    try:
        _require_known(said, agent)
        expanded = await agent.extensions.expand(said)
    except RiendaError as error:
        closing.close(agent.state, "limit" if isinstance(error, LimitReached) else "error", str(error))
        raise
    finally:
        unsubscribe()
    if expanded is not None:
        return expanded
    ending: tuple[Status, str] = ("aborted", "interrupted") if interrupted() else ("unverified", "no prompt was sent")
    return closing.close(agent.state, *ending)


def _require_known(said: str, agent: Agent) -> None:
    """A model would take a mistyped command for a task, and the run would end with 0."""
    from rienda.views.terminal.commands import mistyped, parse

    if problem := mistyped(said, agent.extensions.commands, agent.extensions.named):
        raise UsageError(problem)
    if (found := parse(said)) and not agent.extensions.named(found[0]):
        raise UsageError(f"/{found[0]} needs the terminal interface. To send it as a message, put a space first.")
