"""Runs an agent once under a view, turns signals into an abort, and its status into an exit code."""

import asyncio
import contextlib
import os
import signal
import sys

from rienda.cli import collect_garbage_again
from rienda.cli.prompt import Prompt
from rienda.core.entries import Status
from rienda.core.errors import LimitReached, RiendaError
from rienda.core.signals import on_signals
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
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def drive(agent: Agent, prompt: Prompt, mode: str = "text") -> int:
    stdout, stderr = Outlet(1, on_broken=agent.abort), Outlet(2)
    if mode == "json":
        from rienda.views.json_lines import JsonView

        agent.subscribe(JsonView(stdout))
    else:
        from rienda.views.text import TextView

        agent.subscribe(TextView(stdout, stderr))
    try:
        status = asyncio.run(_run(agent, prompt))
    except NotDownloaded:
        from rienda.cli.download import offer

        if not offer():
            raise
        status = asyncio.run(_run(agent, prompt))
    stdout.drain()
    stderr.drain()
    if stdout.error and stdout.lost:
        raise RiendaError(f"standard output cannot be written: {stdout.error.strerror}")
    return EXIT_CODES[status]


async def _run(agent: Agent, prompt: Prompt) -> Status:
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
    on_signals(_ENDING, task.cancel)  # there is no run to abort yet, but there may be servers to end
    try:
        with contextlib.redirect_stdout(sys.stderr):  # an extension's `print` is no part of the answer
            async with agent:
                on_signals(_ENDING, interrupt)
                collect_garbage_again()
                if (expanded := await agent.extensions.expand(prompt.said)) is None:  # nothing for the model
                    return "aborted" if interrupted else "unverified"
                return (await agent.run(prompt._replace(said=expanded).text, images=prompt.images)).status
    except asyncio.CancelledError:
        return "aborted"
    except LimitReached as limit:
        print(f"rienda: {limit}", file=sys.stderr)
        return "limit"
