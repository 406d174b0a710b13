"""`rienda companion`: a chat for a product's visitors, and what its operator does to it."""

import argparse
import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from rienda.apps.companion import reports
from rienda.apps.companion.companion import Companion, Visitor
from rienda.apps.companion.config import Config
from rienda.apps.companion.store import Store
from rienda.cli import collect_garbage_again, options
from rienda.core.errors import UsageError, did_you_mean
from rienda.core.extras import require_extra
from rienda.core.signals import on_signals
from rienda.core.text import plural, to_json

_YOUNG_OBJECTS = 5_000  # with Python's 700 a crowd is scanned over and over; with far more, each pause is long


def main(arguments: list[str]) -> int:
    args = _parser().parse_args(arguments or ["--help"])
    logging.basicConfig(format="%(asctime)s %(message)s")
    collect_garbage_again()
    args.run(args)
    return 0


def _parser() -> argparse.ArgumentParser:
    description = "A chat for your product's visitors. The model talks; your rules decide what it may offer."
    parser = options.parser("companion", description, "rienda companion init site && rienda companion serve site")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        run: Callable[[argparse.Namespace], None], text: str, *shared: str, given: str = ""
    ) -> Callable[..., object]:
        example = f"site{' --user ana' * ('user' in shared)} {given}"
        sub = options.subparser(commands, run.__name__.lstrip("_"), text, example)
        sub.set_defaults(run=run)
        sub.add_argument("folder", type=Path, metavar="DIR")
        if "user" in shared:
            sub.add_argument("--user", required=True, type=_user, metavar="ID", help="the person")
        if "model" in shared:
            sub.add_argument("--model", metavar="PROVIDER/ID", help="instead of the one in companion.toml")
        return sub.add_argument

    add = command(_init, "write a working example")
    add("--language", choices=("en", "es"), default="en", help="the persona's first language (default: en)")
    add = command(_check, "check the files and the table of cases", "model")
    add("--ask", action="store_true", help="also send the model one message, and show why if it fails")
    add = command(_chat, "talk over stdin and stdout, a line for each message", "user", "model")
    add("--language", help="of the fixed texts (default: the persona's first)")
    add = command(_serve, "serve the web chat", "model")
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=int, default=8300, help="0 takes a free one (default: 8300)")
    add = command(_pause, "answer everyone with fixed text, and call no model", given='"Back at noon."')
    add("text", nargs="?", default="", metavar="TEXT", help="instead of the usual one")
    command(_resume, "end the pause")
    command(_status, "show the pause, today's messages, and how many people are in each stage")
    command(_profile, "show what is remembered of a person, as JSON", "user")
    command(_erase, "erase a person's profile", "user")
    add = command(_plan, "put a person on a plan", "user", given="sprout")
    add("plan", metavar="PLAN")
    add = command(_actions, "list the actions that were performed")
    add("--after", type=int, default=0, metavar="NUMBER", help="only later ones")
    add("--json", action="store_true", help="a line of JSON for each")
    command(_rehearse, "answer a lab's conversation from stdin, and store nothing", "model", given="< messages.json")
    return parser


def _user(text: str) -> str:
    if not (text.strip() and text.isprintable() and len(text) <= 200):
        raise argparse.ArgumentTypeError("an id has 1 to 200 printable characters")
    return text


def _init(args: argparse.Namespace) -> None:
    from rienda.apps.companion.starter import write_example

    print(f"Wrote {', '.join(write_example(args.folder, args.language))} in {args.folder}.")
    print(f"Try: rienda companion serve {args.folder}")


def _check(args: argparse.Namespace) -> None:
    config = Companion(args.folder, args.model).config
    print(f"The files are sound, and the rules pass their {plural(len(config.rules.cases), 'case')}.")
    if args.ask:
        from rienda.apps.companion.rehearsal import greet

        print(f"The model answers: {asyncio.run(greet(config, args.model))}")


def _chat(args: argparse.Namespace) -> None:
    from rienda.apps.companion.lines import talk

    async def chat() -> None:
        async with Companion(args.folder, args.model) as companion:
            await talk(companion, Visitor(args.user, language=args.language), 0, sys.stdout)

    asyncio.run(chat())


def _serve(args: argparse.Namespace) -> None:

    require_extra("web", "the web chat")
    from rienda.apps.companion.page import serving_chat

    async def serve() -> None:
        ended = asyncio.Event()
        async with Companion(args.folder, args.model) as chat, serving_chat(chat, args.host, args.port) as site:
            on_signals((signal.SIGINT, signal.SIGTERM), ended.set)
            collect_garbage_again()
            gc.set_threshold(_YOUNG_OBJECTS)
            print(f"{chat.config.persona.name} is at {site.url}", flush=True)
            await ended.wait()

    asyncio.run(serve())


def _pause(args: argparse.Namespace) -> None:
    with closing(Store(args.folder)) as store:
        store.pause(args.text)
    print("Paused, from the next message on.")


def _resume(args: argparse.Namespace) -> None:
    with closing(Store(args.folder)) as store:
        store.pause(None)
    print("Running.")


def _status(args: argparse.Namespace) -> None:
    with closing(Store(args.folder)) as store:
        print(reports.status(Config.read(args.folder), store))


def _profile(args: argparse.Namespace) -> None:
    with closing(Store(args.folder)) as store:
        print(to_json(reports.profile(Config.read(args.folder).rules, store.profile(args.user))).decode())


def _erase(args: argparse.Namespace) -> None:
    with closing(Store(args.folder)) as store:
        print("Erased." if store.erase(args.user) else "There was no such profile.")


def _plan(args: argparse.Namespace) -> None:
    if args.plan not in (plans := Config.read(args.folder).rules.plans):
        raise UsageError(f"{args.plan!r} is no plan; {did_you_mean(args.plan, plans)}")
    with closing(Store(args.folder)) as store:
        store.assign(args.user, args.plan)
    print(f"{args.user} is on {args.plan}.")


def _actions(args: argparse.Namespace) -> None:
    with closing(Store(args.folder)) as store:
        for record in store.records(args.after):
            print(to_json(record).decode() if args.json else reports.line(record))


def _rehearse(args: argparse.Namespace) -> None:
    from rienda.apps.companion.rehearsal import rehearse

    model = args.model or os.environ.get("RIENDA_LAB_MODEL")
    print(asyncio.run(rehearse(Config.read(args.folder), model, sys.stdin.buffer.read())))
