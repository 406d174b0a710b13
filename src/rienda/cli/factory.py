"""`rienda factory`: takes an issue to a pull request, and merges it with two keys."""

import argparse
import contextlib
import shlex
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from rienda.apps.factory import commands, rules, wording
from rienda.apps.factory.console import Console, plain, recorded, report, status_lines
from rienda.apps.factory.factory import Factory, find_clone, open_factory, repository_named_in
from rienda.apps.factory.purse import Purse
from rienda.apps.factory.record import Paused, State
from rienda.apps.factory.status import Status, statuses
from rienda.apps.factory.watching import Watch
from rienda.cli import options
from rienda.cli.actions import Actions
from rienda.cli.consent import can_ask
from rienda.cli.interruptible import run_interruptibly
from rienda.core.errors import UsageError
from rienda.core.text import to_json

_JOBS = {
    "init": ("write factory.toml, or an example to try", "--example shop && cd shop"),
    "run": ("take an issue as far as its level allows, or carry on with it", "issues/free-shipping.md --scripted"),
    "watch": ("work on the labelled issues, several at once, with nobody present", "--jobs 4 --max-cost 20"),
    "status": ("show where the runs stand, and what waits for you", "free-shipping"),
    "approve": ("approve what a run waits for, and carry on with it", "free-shipping"),
    "review": ("review a pull request as the automatic reviewer", "12"),
    "merge": ("merge an issue's pull request, if it has both keys", "free-shipping"),
    "pause": ("stop every run, or one, before its next step", '--reason "release day"'),
    "resume": ("lift a pause", ""),
}
_ACTIONS = Actions("factory", _JOBS)
_EXIT_CODES: dict[State, int] = {"merged": 0, "ready": 0, "error": 1, "failed": 3, "closed": 3, "limit": 4}
_WAITS = 5


def _parser(action: str) -> argparse.ArgumentParser:
    parser = _ACTIONS.parser(action)
    parser.set_defaults(issue="", model=None, scripted=False, max_cost=None)
    add = parser.add_argument
    if action == "init":
        add("--example", type=Path, metavar="FOLDER", help="a new repository with a toy shop and an issue")
        return parser
    if action == "review":
        add("pull", type=int, metavar="NUMBER", help="of the pull request")
    elif action != "watch":
        needed = action in ("run", "approve", "merge")
        add("issue", nargs=None if needed else "?", help="a Markdown file, a GitHub issue, or the name in `status`")
    if action == "run":
        add("--level", choices=rules.LEVELS, help="for this issue, in your name (default: that of factory.toml)")
        add("--kind", help="a kind of work that factory.toml names")
        add("--again", action="store_true", help="start afresh, from the issue and the base branch as they are now")
    elif action == "watch":
        add("--label", default=rules.WATCH_LABEL, help="default: %(default)s")
        add("--jobs", type=_positive(int), default=4, metavar="N", help="issues at once (default: %(default)s)")
        add("--every", type=options.duration, default=60, metavar="30|5m", help="between looks (default: a minute)")
        add("--once", action="store_true", help="take each issue as far as it goes, and end")
    elif action == "status":
        add("--record", action="store_true", help="show who enabled what")
    elif action == "approve":
        add("digest", nargs="?", default="", help="approve only this (default: what the run last showed)")
        add("--revise", metavar="NOTE", help="send it back with this note instead")
        add("--only", action="store_true", help="do not carry on")
    elif action == "pause":
        add("--reason", default="")
    if action in ("run", "watch", "approve", "review"):
        models = parser.add_mutually_exclusive_group().add_argument
        models("--model", metavar="PROVIDER/ID[:THINKING]", help="for the phases whose role the settings leave out")
        models("--scripted", action="store_true", help="use a stand-in that knows the example, and costs nothing")
        usd = 10.0 if action == "watch" else None
        add("--max-cost", type=_positive(float), default=usd, metavar="USD", help=f"in all (default: {usd or 'none'})")
    add("--json", action="store_true")
    add("--github", metavar="OWNER/NAME", help="default: what factory.toml says, else plain git")
    add("--base", metavar="BRANCH", help="default: the repository's main branch")
    add("--config", metavar="FILE", help="one more layer of harness settings")
    add("--trust", action="store_true", help="accept the base branch's harness.toml for this command")
    return parser


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < 1e9:
            raise argparse.ArgumentTypeError("it must be more than zero")
        return value

    return number


def main(arguments: list[str]) -> int:
    if (action := _ACTIONS.chosen(arguments)) is None:
        description = "Agents take an issue to a pull request. It takes two keys to merge it."
        _ACTIONS.overview(description, " && ".join(map(_ACTIONS.example, ("init", "run")))).print_help()
        return 0
    args = _parser(action).parse_args(arguments[1:])
    return _init(args.example) if action == "init" else run_interruptibly(_act(_ACTS[action], args))


def _init(example: Path | None) -> int:
    from rienda.apps.factory import starter

    if example:
        starter.write_example(example)
        print(f"Next:\n  cd {shlex.quote(str(example))}\n  rienda factory run {starter.EXAMPLE_ISSUE} --scripted")
        print("Leave out --scripted to use your own model.")
    else:
        starter.write_settings(find_clone(".")[0].root)
        print("Wrote factory.toml. Commit it on the base branch, beside a harness.toml with checks (`rienda init`).")
    return 0


async def _act(act: Callable[[Factory, argparse.Namespace], Awaitable[int]], args: argparse.Namespace) -> int:
    model = args.model
    if args.scripted:
        from rienda.apps.factory.stand_in import stand_in

        model = stand_in()
        report("", "A scripted stand-in plays the models; the tools, the sandbox, the checks and git are real.")
    args.github = args.github or repository_named_in(args.issue or "")
    given = {"github": args.github, "base": args.base, "config": args.config, "trust": args.trust}
    async with open_factory(model=model, report=report, offline=act in (_status, _pause), **given) as factory:
        factory.purse = Purse(args.max_cost)
        return await act(factory, args)


async def _run(factory: Factory, args: argparse.Namespace) -> int:
    issue = await factory.forge.issue(args.issue)
    choices = {"level": args.level, "kind": args.kind, "again": args.again}
    return _ended(await commands.run(factory, issue, terminal=_terminal(), **choices), args)


async def _approve(factory: Factory, args: argparse.Namespace) -> int:
    if args.revise is not None and not args.revise.strip():
        raise UsageError("--revise needs a note that says what to change")
    issue = await factory.forge.issue(args.issue)
    request = await commands.approve(factory, issue, args.digest, args.revise or "", typed=can_ask())
    report(
        issue.key,
        f"you {'sent back' if args.revise else 'approved'} the {wording.noun(request.phase)} {request.digest}",
    )
    if not args.only:
        with contextlib.suppress(commands.Busy):
            return _ended(await commands.advance(factory, issue, terminal=_terminal()), args)
    if args.json:
        print(to_json({"issue": issue.key, "answered": request}).decode())
    return 0


async def _merge(factory: Factory, args: argparse.Namespace) -> int:
    status = await commands.merge(factory, await factory.forge.issue(args.issue))
    return _ended(status, args) or (0 if status.state == "merged" else _WAITS)


async def _review(factory: Factory, args: argparse.Namespace) -> int:
    review = await commands.review(factory, args.pull)
    verdict = f"{review.by.name} {'approves' if review.approves else 'asks for changes to'} {review.commit[:12]}"
    print(to_json(review).decode() if args.json else plain(f"{verdict}\n{review.text}"))
    return 0 if review.approves else 3


async def _watch(factory: Factory, args: argparse.Namespace) -> int:
    watch = Watch(factory, args.label, args.jobs, args.max_cost, lambda status: _ended(status, args))
    await (watch.once() if args.once else watch.forever(args.every))
    if not (watch.statuses or watch.had_errors):
        report("", f"No issue has the label {args.label} from a person with the right.")
    codes = [_EXIT_CODES.get(status.state, 0) for status in watch.statuses.values()]
    return max(codes, default=0) or int(watch.had_errors)


async def _status(factory: Factory, args: argparse.Namespace) -> int:
    key = await factory.key_of(args.issue) if args.issue else ""
    runs = [status for status in statuses(factory.folder) if key in ("", status.issue)]
    entries = [entry for entry in factory.recorded() if not key or entry.issue in ("", key)]
    entries = [entry for entry in entries if args.record or entry == factory.pause_of(entry.issue)]
    if args.json:
        print(to_json({"runs": runs, "record" if args.record else "pauses": entries}).decode())
        return 0
    lines = [line for status in ([] if args.record else runs) for line in _lines(status, args, in_full=bool(key))]
    print(plain("\n".join([*lines, *map(recorded, entries)]) or "The factory has done nothing here yet."))
    return 0


async def _pause(factory: Factory, args: argparse.Namespace) -> int:
    return _show(await commands.pause(factory, args.issue, args.reason), args)


async def _resume(factory: Factory, args: argparse.Namespace) -> int:
    return _show(await commands.resume(factory, args.issue), args)


def _show(entry: Paused, args: argparse.Namespace) -> int:
    print(to_json(entry).decode() if args.json else plain(recorded(entry)))
    return 0


def _ended(status: Status, args: argparse.Namespace) -> int:
    in_full = "jobs" not in args and _terminal() is None  # at a terminal, the question has shown it
    print(to_json(status).decode() if args.json else plain("\n".join(_lines(status, args, in_full))), flush=True)
    return _EXIT_CODES.get(status.state, _WAITS)


def _lines(status: Status, args: argparse.Namespace, in_full: bool) -> Iterator[str]:
    given = [f"--{name} {shlex.quote(value)}" for name in ("github", "base", "config") if (value := vars(args)[name])]
    return status_lines(status, [*given, *["--trust"] * args.trust], in_full=in_full)


def _terminal() -> Console | None:
    return Console() if can_ask() else None


_ACTS = {
    "run": _run,
    "watch": _watch,
    "status": _status,
    "approve": _approve,
    "review": _review,
    "merge": _merge,
    "pause": _pause,
    "resume": _resume,
}
