"""`rienda slack`: an agent that answers partners in Slack, and what its operator does to it."""

import argparse
import asyncio
import contextlib
import signal
from pathlib import Path

from rienda.apps.slack.config import Config
from rienda.apps.slack.logs import log_to_stderr
from rienda.cli import collect_garbage_again, options
from rienda.core.errors import UsageError
from rienda.core.extras import require_extra
from rienda.core.signals import on_signals
from rienda.core.text import plural

_OTHERS = """
  rienda slack init DIR       write an example, and the manifest of its Slack app
  rienda slack status FILE    show each partner's spending, and what waits for an answer"""


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["init"]:
        _init(arguments[1:])
    elif arguments[:1] == ["status"]:
        _status(arguments[1:])
    else:
        _run(arguments)
    return 0


def _run(arguments: list[str]) -> None:
    description = f"Answers in the Slack channels that FILE names, by Socket Mode unless there is a --port.\n{_OTHERS}"
    parser = options.parser("slack", description, "rienda slack init bot && rienda slack bot/slack.toml")
    add = parser.add_argument
    add("file", type=Path, metavar="FILE")
    add("--port", type=int, metavar="N", help="take Events API posts at /slack/events; 0 takes a free port")
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--model", metavar="PROVIDER/ID", help="instead of those in FILE")
    add("--check", action="store_true", help="make the checks of start-up, and end")
    args = parser.parse_args(arguments or ["--help"])
    require_extra("slack", "`rienda slack`")
    log_to_stderr()
    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(_serve(Config.read(args.file), args))


async def _serve(config: Config, args: argparse.Namespace) -> None:
    from rienda.apps.slack import transports
    from rienda.apps.slack.bot import open_bot
    from rienda.apps.slack.door import Orders, open_door

    serving = asyncio.current_task()
    assert serving
    on_signals((signal.SIGINT, signal.SIGTERM), serving.cancel)
    async with open_bot(config, args.model) as bot:
        way, channels = await transports.choose(bot.slack, args.host, args.port), config.options.channels
        if args.check:
            print("The file and the credentials are sound.")
            return
        bot.resume()
        async with open_door(Orders(str(config.data), channels, bot.slack.me, way)) as door:
            port = await door.opening()
            where = f"at http://{args.host}:{port}{transports.PATH}" if port else "by Socket Mode"
            collect_garbage_again()
            print(f"{config.persona.name} answers in {plural(len(channels), 'channel')}, {where}", flush=True)
            while True:
                bot.queue(await door.message())


def _init(arguments: list[str]) -> None:
    from rienda.apps.slack.starter import write_example

    parser = options.parser("slack init", "Writes an example, and its Slack app's manifest.", "rienda slack init bot")
    add = parser.add_argument
    add("folder", type=Path, nargs="?", default=Path(), metavar="DIR")
    add("--language", choices=("en", "es"), default="en", help="the persona's first language (default: en)")
    add("--url", help="the server's public address, for a manifest that uses the Events API")
    args = parser.parse_args(arguments)
    if args.url and not args.url.startswith("https://"):
        raise UsageError("Slack posts events only to an https:// address")
    print(f"Wrote {', '.join(write_example(args.folder, args.language, args.url))} in {args.folder}.")
    print("Make a Slack app from manifest.json, put your channels in slack.toml, and fill in accepted_by.")
    print(f"Then: rienda slack {args.folder / 'slack.toml'}{' --port 8400' * bool(args.url)}")


def _status(arguments: list[str]) -> None:
    from rienda.apps.slack.budgets import this_month
    from rienda.apps.slack.store import Store

    parser = options.parser("slack status", "Shows spending and the backlog.", "rienda slack status slack.toml")
    parser.add_argument("file", type=Path, metavar="FILE")
    config, month = Config.read(parser.parse_args(arguments).file), this_month()
    with contextlib.closing(Store(config.data)) as store:
        for partner in config.partners:
            print(f"{partner}: ${store.spent(partner, month):.2f} of ${config.monthly_usd(partner):g} in {month}")
        print(f"{plural(len(store.unsettled()), 'message')} waiting")
