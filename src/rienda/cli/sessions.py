"""`rienda sessions`: lists this project's sessions, exports one as a page, or removes old ones."""

import argparse
import contextlib
import os
import sys

from rienda.cli import options
from rienda.cli.stores import add_workspace_flag, find_store, find_workspace
from rienda.core.errors import RiendaError, UsageError
from rienda.core.text import one_line, plural, to_json
from rienda.harness.folders import Folders, home_folder
from rienda.state.journal import Journal
from rienda.state.store import Store
from rienda.state.summaries import SessionSummary, summaries
from rienda.views.times import ago


def main(arguments: list[str]) -> int:
    description = "Lists this project's sessions, the newest first. `rienda --session ID` goes on with one."
    parser = options.parser("sessions", description, "rienda sessions coupon")
    parser.add_argument("query", nargs="*", metavar="QUERY", help="words in a session's id, name or first prompt")
    parser.add_argument("--json", action="store_true", help="one object a line")
    parser.add_argument(
        "--export", nargs=2, metavar=("ID", "FILE"), help="save a session as a page, or as ATIF (FILE.json)"
    )
    parser.add_argument("--prune", type=int, metavar="DAYS", help="remove those unused for so long, with their files")
    parser.add_argument("--yes", action="store_true", help="prune without asking")
    add_workspace_flag(parser)
    args = parser.parse_args(arguments)
    if args.export and (args.query or args.json):
        raise UsageError("--export takes neither a query nor --json")
    store = find_store(args)
    if args.prune is not None:
        return _prune(store, args)
    if args.export:
        _export(store, *args.export)
        return 0
    words = " ".join(args.query).casefold().split()
    found = [summary for summary in summaries(store) if _matches(summary, words)]
    if not found and not args.json:
        print("No session matches." if words else "This project has no sessions yet.", file=sys.stderr)
    sys.stdout.writelines(f"{to_json(summary).decode() if args.json else _row(summary)}\n" for summary in found)
    if found and not words and not args.json and sys.stderr.isatty():
        from rienda.state.pruning import size_on_disk

        size = _megabytes(size_on_disk(store))
        print(f"They take {size}. `rienda sessions --prune DAYS` removes old ones.", file=sys.stderr)
    return 0


def _prune(store: Store, args: argparse.Namespace) -> int:
    from rienda.cli.consent import can_ask, confirmed
    from rienda.core.boundary import Boundary
    from rienda.environment.host_git import HostGit
    from rienda.state import pruning

    if args.query or args.json or args.export or not 0 <= args.prune < 100_000:
        raise UsageError("--prune takes a number of days, and no query, --json or --export")
    workspace = find_workspace(args)
    git = HostGit(Boundary(workspace, home_folder(), (), ()), seconds=3600)
    try:
        old, before = pruning.older_than(store, args.prune), pruning.size_on_disk(store)
        going = {os.path.basename(path).removesuffix(".jsonl") for path in old}
        sys.stdout.writelines(f"{_row(summary)}\n" for summary in summaries(store) if summary.id in going)
        what = f"{plural(len(old), 'session')}, and all that no remaining session of this project refers to"
        if not (args.yes or can_ask()):
            raise UsageError(f"this would remove {what}; pass --yes to do it")
        if not (args.yes or confirmed(f"Remove {what}?")):
            return 1
        still_old = set(pruning.older_than(store, args.prune)).intersection(old)
        pruning.prune(store, still_old, Folders.of_user().company(workspace), git)
    except OSError as error:
        raise RiendaError(f"{error.filename or store.folder}: {error.strerror}") from None
    print(f"{_megabytes(before)} before, {_megabytes(pruning.size_on_disk(store))} now.")
    return 0


def _megabytes(size: int) -> str:
    return f"{size / (1 << 20):,.1f} MB"


def _matches(summary: SessionSummary, words: list[str]) -> bool:
    text = f"{summary.id} {summary.name} {summary.prompt}".casefold()
    return all(word in text for word in words)


def _row(summary: SessionSummary) -> str:
    title = f"[{summary.name}] {summary.prompt}" if summary.name else summary.prompt
    origin = f"  (fork of {summary.forked_from})" if summary.forked_from else ""
    return f"{summary.id}  {ago(summary.modified):<12}{one_line(title, 70)}{origin}"


def _export(store: Store, session: str, path: str) -> None:
    from rienda.views.export import render

    with contextlib.closing(Journal.open(store.find(session), write=False)) as journal:
        if path.endswith(".json"):
            from rienda.lab.atif import trajectory

            page = to_json(trajectory(journal)).decode()
        else:
            page = render(journal.transcript(), store.name(journal.id) or f"Session {journal.id}")
    save_new(path, page)


def save_new(path: str, page: str) -> None:
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(page)
    except FileExistsError:
        raise UsageError(f"{path} exists already; remove it, or name another file") from None
    except OSError as error:
        raise RiendaError(f"{path} cannot be written: {error.strerror}") from None
    print(f"Saved {path}")
