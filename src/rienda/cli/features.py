"""`rienda features`: the list of what a project should do, in which only a command can make a feature pass."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterator

from msgspec.structs import asdict

from rienda.cli import options
from rienda.cli.actions import Actions
from rienda.cli.interruptible import run_interruptibly
from rienda.cli.projects import find_project
from rienda.core.errors import UsageError
from rienda.core.text import inert, one_line, plural, to_json
from rienda.harness.project import Project
from rienda.harness.tryout import Tried
from rienda.repo.features import listing, notes
from rienda.repo.features.board import Board, exclusively
from rienda.repo.features.listing import Feature
from rienda.repo.features.verifying import verify
from rienda.repo.files import root_of

_JOBS = {
    "list": ("show each feature's status, as it was last recorded", "--json"),
    "add": ("add a feature to features.toml", 'coupons "A coupon applies once." --verify "pytest -k coupon"'),
    "start": ("make a feature the active one, to work on it yourself or with any agent", "coupons"),
    "verify": ("run features' commands in the sandbox, and record the results", "coupons"),
    "run": ("have the model build the features that do not pass, in a fresh session each", "--max-cost 2"),
}
_ACTIONS = Actions("features", _JOBS)


def _parser(action: str | None) -> argparse.ArgumentParser:
    description = "The features of this project. Only running its command makes one pass."
    parser = _ACTIONS.parser(action) if action else _ACTIONS.overview(description, _ACTIONS.example("add"))
    add = parser.add_argument
    if action == "add":
        add("id", help="one word")
        add("behaviour", help="what the project should do")
        add("--verify", required=True, metavar="COMMAND", help="exits with 0 only if it does")
        add("--needs", type=options.names, default=[], metavar="A,B", help="features that have to pass first")
        add("--protect", action="append", metavar="GLOB", help="files that judge it (default: the tests it names)")
    elif action == "start":
        add("id", nargs="?", help="default: the next one")
    elif action in ("verify", "run"):
        add("ids", nargs="*", metavar="ID", help="default: all")
    if action == "run":
        add("--model", metavar="PROVIDER/ID[:THINKING]", help="default: what is found")
        add("--tools", type=options.names, metavar="A,B", help="the roster; +A,-B adjusts it")
        options.add_limit_flags(parser)
        parser.description = f"{parser.description}\n--max-cost and --max-time are for all the sessions together."
    add("--json", action="store_true")
    options.add_project_flags(parser)
    return parser


def main(arguments: list[str]) -> int:
    action = _ACTIONS.chosen(arguments)
    args = _parser(action).parse_args(options.join_rosters(arguments[bool(action) :]))
    given = options.project_arguments(args, limits=options.limits(args) if action == "run" else {})
    project = find_project(given)
    if action == "add":
        feature = Feature(args.id, args.behaviour, args.verify, tuple(args.needs), args.protect and tuple(args.protect))
        listing.append(root_of(project), feature)
    elif act := _CHANGING.get(action):
        with exclusively(project):
            return act(project, args)
    _show(project, args)
    return 0


def _start(project: Project, args: argparse.Namespace) -> int:
    board = Board(project)
    if (feature := board.named(args.id) if args.id else next(iter(board.ready()), None)) is None:
        raise UsageError("no feature is ready to be started; see `rienda features`")
    if board.standing(feature).status == "passing":
        raise UsageError(f"{feature.id} passes; `rienda features verify {feature.id}` runs its command again")
    if obstacle := board.obstacle(feature):
        raise UsageError(f"{feature.id} is {obstacle}")
    notes.start(board, feature)
    _show(project, args)
    if not args.json:
        print(inert(f"\n{feature.behaviour.strip()}\nIt is done when this passes: {feature.verify}"))
    return 0


def _verify(project: Project, args: argparse.Namespace) -> int:
    def say(feature: Feature, tried: Tried) -> None:
        details = [] if tried.passed else [*tried.output.split("\n"), tried.reason]
        lines = [f"{'passed' if tried.passed else 'FAILED':<8} {feature.id}", *(f"    {d}" for d in details if d)]
        print(inert("\n".join(lines)), file=sys.stderr)

    board = Board(project)
    for notice in project.notices():
        print(inert(notice), file=sys.stderr)
    features = [board.named(name) for name in args.ids] or [feature for feature in board.features if not feature.hold]
    passed = run_interruptibly(verify(board, features, say))
    _show(project, args)
    return 0 if passed else 3


def _run(project: Project, args: argparse.Namespace) -> int:
    from rienda.cli.drive import EXIT_CODES
    from rienda.repo.features.working import Work
    from rienda.views.outlet import Outlet
    from rienda.views.text import TextView

    stderr = Outlet(2)
    given = options.project_arguments(args, tools={"roster": args.tools}, limits={"turns": args.max_turns})
    work = Work(
        project,
        {"model": args.model, **given},
        usd=args.max_cost,
        seconds=args.max_time,
        listener=TextView(stderr, stderr),
        announce=lambda text: stderr.write(f"== {inert(text)}\n".encode(errors="replace")),
    )
    try:
        with contextlib.redirect_stdout(sys.stderr):  # an extension's `print` is no part of the result
            run_interruptibly(work.run(args.ids))
    finally:
        stderr.drain()
    board = _show(project, args, sessions=work.sessions)
    wanted = [board.named(name) for name in args.ids] or [feature for feature in board.features if not feature.hold]
    done = all(board.standing(feature).status == "passing" for feature in wanted)
    return EXIT_CODES[work.stopped or ("verified" if done else "failed")]


def _show(project: Project, args: argparse.Namespace, **more: object) -> Board:
    board = Board(project)
    if args.json:
        features = [asdict(feature) | asdict(board.standing(feature)) for feature in board.features]
        print(to_json({"features": features, **more}).decode())
    else:
        print(inert("\n".join(_lines(board))))
    return board


def _lines(board: Board) -> Iterator[str]:
    width = max((len(feature.id) for feature in board.features), default=0)
    for feature in board.features:
        standing = board.standing(feature)
        yield f"{standing.status.replace('_', ' '):<13}{feature.id:<{width}}  {one_line(feature.behaviour, 80)}"
        if standing.status != "passing" and (remark := board.obstacle(feature) or standing.reason):
            yield f"{'':{width + 15}}({one_line(remark, 160)})"
    yield f"{len(board.having('passing'))} of {plural(len(board.features), 'feature')} passing"


_CHANGING: dict[str | None, Callable[[Project, argparse.Namespace], int]] = {
    "start": _start,
    "verify": _verify,
    "run": _run,
}
