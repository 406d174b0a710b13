"""`rienda library`: the flags of its commands. Each imports only its own work."""

import argparse
import os
from collections.abc import Callable, Coroutine
from typing import Any

from rienda.apps.library import commands
from rienda.apps.library.library import Library
from rienda.apps.library.words import Damaged
from rienda.cli import collect_garbage_again
from rienda.cli.actions import Actions
from rienda.cli.consent import can_ask
from rienda.core.errors import RiendaError, UsageError
from rienda.core.extras import require_extra

_JOBS = {
    "init": ("make a library in this folder", ""),
    "add": ("save transcripts; with no FILE, all of inbox/", "inbox/charla.vtt --type vídeo --date 2025-03-04"),
    "check": ("test every closing condition, for every entry", ""),
    "search": ("find an idea, in any words or language", '"por qué empezar con una tarea pequeña"'),
    "ask": ("answer a question with checked quotes", '"¿Qué automatizaron primero?"'),
    "serve": ("do all of this on a local page", ""),
    "list": ("show the entries, and what is pending", ""),
    "topics": ("show the topics, or approve new ones", 'approve "memoria: lo que un agente recuerda"'),
    "redo": ("draft an entry's card again", "charla"),
    "withdraw": ("take an entry out, keeping its files in retiradas/", "charla"),
    "sync": ("copy hand-corrected cards' facts to the catalogue", ""),
    "index": ("get ready for searching now, not at the next search", ""),
}
_ACTIONS = Actions("library", _JOBS)


def _parser(name: str) -> argparse.ArgumentParser:
    parser = _ACTIONS.parser(name)
    add = parser.add_argument
    if name == "init":
        add("folder", nargs="?", default=".", metavar="FOLDER")
        add("--language", choices=("es", "en"), help="of its messages, cards and page (default: es)")
    if name == "add":
        add("files", nargs="*", metavar="FILE", help="one from outside inbox/ is copied")
        add("--title", default="", help="these four supply what the file lacks, and are recorded as yours")
        add("--type", default="", help="entrevista, vídeo, pódcast or reunión (or in English)")
        add("--date", default="")
        add("--url", default="")
    if name in ("redo", "withdraw"):
        add("id", metavar="ID")
    if name in ("add", "redo"):
        add("--card", metavar="FILE.json", help="a draft with temas, idea, ideas, fragmentos and dudas: no model runs")
        add(
            "--topic", action="append", default=[], help="a topic of the taxonomy, in place of the draft's (repeatable)"
        )
    if name == "topics":
        add("action", nargs="?", choices=("approve",))
        add("names", nargs="*", metavar="TOPIC[: DESCRIPTION]")
    if name in ("search", "ask"):
        add("words", nargs="+", metavar="QUERY", help="- reads one a line" if name == "search" else None)
        add("--topic", default="")
        add("--type", default="")
        add("--since", default="", metavar="DATE")
        add("--until", default="", metavar="DATE")
    if name == "search":
        add("-n", type=int, default=5, dest="count", metavar="N", help="how many results (default: 5)")
        add("--words-only", action="store_true", help="match words alone, with no model to download")
    if name == "serve":
        add("--port", type=int, default=0)
        add("--no-open", action="store_true", help="print the link, and open no browser")
    if name in ("add", "redo", "ask", "serve"):
        add("--model", metavar="PROVIDER/ID", help="or `local` (default: the one that rienda would use)")
    if name in ("add", "redo", "check", "search", "ask", "list", "topics"):
        add("--json", action="store_true")
    return parser


def main(arguments: list[str]) -> int:
    if (name := _ACTIONS.chosen(arguments)) is None:
        description = "A library of transcripts in plain files. Run it in the library's folder."
        parser = _ACTIONS.overview(description, "rienda library init && rienda library serve")
        parser.add_argument("action", metavar="ACTION", help="one of the above")
        parser.parse_args(arguments[:1] or ["--help"])  # shows the help, or refuses the flag
        return 2
    args = _parser(name).parse_intermixed_args(arguments[1:])
    require_extra("library", "the library")
    collect_garbage_again()
    library = _made_folder(args.folder) if name == "init" else Library.find()
    try:
        if name != "check":
            from rienda.apps.library.changes import recover

            recover(library)
        return _COMMANDS[name](library, args)
    except Damaged as error:
        commands.show(library, f"rienda: {library.say(error.words)}", error=True)
        return commands.REFUSED
    except RiendaError as error:
        raise _in_its_language(library, error) from None


def _in_its_language(library: Library, error: RiendaError) -> RiendaError:
    from rienda import RunFailed
    from rienda.apps.library.models import failure
    from rienda.models.select import NoModel

    if isinstance(error, NoModel):
        return UsageError(library.say(failure(error)))
    return RiendaError(library.say(failure(error))) if isinstance(error, RunFailed) else error


def _made_folder(folder: str) -> Library:
    from rienda.harness.folders import home_folder

    if os.path.realpath(folder) in (home_folder(), "/"):
        raise UsageError(
            "Dale a la biblioteca una carpeta propia: `rienda library init biblioteca`.\n"
            "Give the library a folder of its own: `rienda library init library --language en`."
        )
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise UsageError(f"{folder} cannot be made: {error.strerror}") from None
    return Library(folder)


def _run(work: Coroutine[Any, Any, int]) -> int:
    import asyncio

    return asyncio.run(work)


def _draft(library: Library, args: argparse.Namespace) -> int:
    from rienda.apps.library.console import Console
    from rienda.apps.library.facts import Facts

    console = Console(
        library, card=args.card, topics=args.topic, model=args.model, as_json=args.json, attended=can_ask()
    )
    if "id" in args:
        return _run(console.redo(args.id))
    return _run(console.add(args.files, Facts(args.title, args.type, args.date, args.url)))


def _find(library: Library, args: argparse.Namespace) -> int:
    # numpy reads this as it loads. Its threads gain little on one query, and beside other work they cost seconds.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from rienda.apps.library.search.commands import ask, search

    shared = {"as_json": args.json, **{name: getattr(args, name) for name in ("topic", "type", "since", "until")}}
    if "model" in args:
        return ask(library, " ".join(args.words), model=args.model, **shared)
    return search(library, " ".join(args.words), count=args.count, words_only=args.words_only, **shared)


def _index(library: Library, _: argparse.Namespace) -> int:
    from rienda.apps.library.search.commands import index

    return index(library)


def _serve(library: Library, args: argparse.Namespace) -> int:
    from rienda.apps.library.page import serve

    return _run(serve(library, port=args.port, model=args.model, open_browser=not args.no_open))


def _topics(library: Library, args: argparse.Namespace) -> int:
    if args.action and not args.names:
        raise UsageError("name the topic: rienda library topics approve TOPIC")
    return commands.approve_topics(library, args.names) if args.action else commands.list_topics(library, args.json)


_COMMANDS: dict[str, Callable[[Library, argparse.Namespace], int]] = {
    "init": lambda library, args: commands.init(library, args.language),
    "add": _draft,
    "check": lambda library, args: commands.check(library, args.json),
    "search": _find,
    "ask": _find,
    "serve": _serve,
    "list": lambda library, args: commands.list_entries(library, args.json),
    "topics": _topics,
    "redo": _draft,
    "withdraw": lambda library, args: commands.withdraw(library, args.id),
    "sync": lambda library, _: commands.sync(library),
    "index": _index,
}
