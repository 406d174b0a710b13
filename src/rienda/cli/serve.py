"""`rienda serve`: a session that is driven from a browser."""

import argparse
import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Callable
from functools import partial

from rienda.cli import collect_garbage_again, options
from rienda.cli.agent_flags import add_agent_flags, agent_arguments
from rienda.core.effects import LOOPBACK
from rienda.core.errors import RiendaError, UsageError
from rienda.core.extras import require_extra
from rienda.core.signals import ENDING, on_signals

_HELP = "Type watch for that link's code, or revoke [control|watch] for new links. Ctrl+C ends the session."
_UNENCRYPTED = "Warning: this is plain HTTP, so anyone on the network can read the links. A tunnel avoids that."


def main(arguments: list[str]) -> int:
    parser = options.parser(
        "serve",
        "Run a session that you drive from a browser or a phone, and that others can watch.",
        "rienda serve --port 8642 --url https://laptop.example.ts.net",
    )
    add = parser.add_argument
    add("--port", type=int, default=0, help="default: any that is free")
    add("--url", help="where a tunnel offers this server; the links use it")
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1, this machine only)")
    add_agent_flags(parser)
    args = parser.parse_args(options.join_rosters(arguments))
    if args.resume:
        raise UsageError("-r needs the terminal interface. Use -c, or --session with an id from `rienda sessions`")
    require_extra("web", "`rienda serve`")
    if args.worktree is not None:
        from rienda.cli.worktree import enter

        enter(args)
    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(_serve(args))
    return 0


async def _serve(args: argparse.Namespace) -> None:
    from rienda.harness.agent import Agent
    from rienda.views.desk import Desk
    from rienda.views.driver import Driver, open_agent
    from rienda.views.outlet import Outlet
    from rienda.views.remote.share import Share
    from rienda.views.text import TextView
    from rienda.views.work import Work

    task = asyncio.current_task()
    assert task
    on_signals(ENDING, task.cancel)
    desk, stdout, stderr = Desk(), Outlet(1), Outlet(2)
    progress = TextView(stderr, stderr)

    def obey(line: str) -> None:
        try:
            if line.strip() == "off":
                task.cancel()
            else:
                stdout.write("\n".join([*share.obey(line.split(), colour=os.isatty(1)), "", ""]).encode())
        except RiendaError as error:
            stderr.write(f"{error}\n".encode())

    agent = await open_agent(
        partial(Agent.from_project, **agent_arguments(args)), desk, plan=args.plan, meanwhile=progress
    )
    work = Work(lambda: agent)
    async with agent, Share(Driver(work, desk), host=args.host, port=args.port, url=args.url) as share:
        obey("")
        warnings = [_UNENCRYPTED] * (args.host not in ("localhost", *LOOPBACK))
        stderr.write("\n".join([f"Listening on {args.host}, port {share.site.port}.", *warnings, _HELP, ""]).encode())
        agent.subscribe(progress)
        agent.warm_up()
        collect_garbage_again()
        _on_typed_lines(obey)
        try:
            await asyncio.Event().wait()
        finally:
            await work.close()
            if agent.state.kept and agent.history.entries():
                stderr.write(f"To resume: rienda serve --session {agent.state.session}\n".encode())


def _on_typed_lines(obey: Callable[[str], None]) -> None:
    """Without input, as in the background or under a service manager, the server simply goes on."""
    loop = asyncio.get_running_loop()

    def read() -> None:
        typed = b""
        with contextlib.suppress(OSError):
            typed = os.read(0, 4096)
        if not typed:
            loop.remove_reader(0)
        for line in typed.decode(errors="replace").splitlines():
            obey(line)

    signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # or a job in the background would be stopped for reading
    if sys.stdin:
        with contextlib.suppress(OSError):
            loop.add_reader(0, read)
