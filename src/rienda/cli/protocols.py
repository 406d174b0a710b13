"""`--mode rpc` and `--mode acp`: hands standard input and output to a protocol, and to nothing else."""

import argparse
import asyncio
import contextlib
import os
import sys
from collections.abc import Coroutine, Sequence
from functools import partial
from typing import Any

from rienda.cli import collect_garbage_again, options
from rienda.cli.agent_flags import flag_arguments
from rienda.cli.drive import EXIT_CODES, require_written
from rienda.cli.projects import find_project
from rienda.core.errors import UsageError
from rienda.core.extras import require_extra
from rienda.core.signals import ENDING, on_signals
from rienda.harness.agent import Agent
from rienda.views.inlet import Inlet
from rienda.views.outlet import Outlet


def serve(args: argparse.Namespace) -> int:
    if args.words or args.print or args.resume:
        raise UsageError(f"--mode {args.mode} takes its prompts on standard input, and neither -p, -r nor a PROMPT")
    if args.mode == "acp" and (args.latest or args.session is not None or args.fork is not None):
        raise UsageError("with --mode acp, the editor chooses the session")
    return asyncio.run(_serve(args, flag_arguments(args), *_take_standard_streams()))


async def _serve(args: argparse.Namespace, arguments: dict[str, Any], reading: int, writing: int) -> int:
    task = asyncio.current_task()
    assert task

    def interrupt() -> None:
        """The first signal lets a run close its record. A second does not wait; the sandbox ends with us."""
        if task.cancelling():
            os._exit(EXIT_CODES["aborted"])
        task.cancel()

    outlet = Outlet(writing, on_broken=lambda: task.cancelling() or task.cancel())
    serving = _server(args, arguments, Inlet(reading), outlet)
    on_signals(ENDING, interrupt)
    collect_garbage_again()
    with contextlib.suppress(asyncio.CancelledError):
        await serving
        if not task.cancelling():  # the SDK swallows a cancellation
            await outlet.drained()
    require_written(outlet)
    return EXIT_CODES["aborted"] if task.cancelling() else 0


def _server(
    args: argparse.Namespace, arguments: dict[str, Any], inlet: Inlet, outlet: Outlet
) -> Coroutine[Any, Any, None]:
    def make_agent(folder: str = ".", extensions: Sequence[Any] = (), **given: Any) -> Agent:
        return Agent.from_project(folder, **options.with_apps(arguments | given | {"extensions": extensions}, folder))

    project_in, session = partial(find_project, arguments), arguments["session"]
    if args.mode == "rpc":
        from rienda.views.rpc.server import RpcServer

        return RpcServer(make_agent, project_in, inlet, outlet).serve(session, args.plan)
    require_extra("acp", "--mode acp")
    from rienda.views.acp.server import AcpServer

    return AcpServer(
        make_agent, project_in, inlet, outlet, keep=session.keep, plan=args.plan, with_mcp=not args.no_mcp
    ).serve()


def _take_standard_streams() -> tuple[int, int]:
    """From here on, what an extension or a program of its prints goes to standard error, and it reads nothing."""
    if None in (sys.stdin, sys.stdout, sys.stderr):
        raise UsageError("standard input, output and error must all be open")
    taken = os.dup(0), os.dup(1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return taken
