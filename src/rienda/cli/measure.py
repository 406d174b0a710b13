"""`rienda measure`: tasks × variants × repeats, judged from outside."""

import argparse
import asyncio
import contextlib
import os
import shlex
import sys
from pathlib import Path
from typing import Any, get_args

from rienda.cli import collect_garbage_again, options
from rienda.core.errors import RiendaError, UsageError, did_you_mean
from rienda.core.extras import require_extra
from rienda.core.text import inert, to_json
from rienda.harness.folders import Folders
from rienda.harness.workspaces import default_workspace
from rienda.lab.ablation import Part, ablate
from rienda.lab.experiment import Experiment
from rienda.lab.loading import build_experiment, read_experiment
from rienda.lab.notebook import read_results
from rienda.lab.outcome import Results
from rienda.lab.report.progress import Bar
from rienda.lab.schedule import LocalPool, Pool, cancel_when_told_to_end
from rienda.lab.study import Study

_NOTHING_JUDGED, _REGRESSION, _STOPPED = 1, 3, 4
_ABLATE_HELP = "add variants that each lack one of the first's tools, instructions (a section) or skills"


def _parser() -> argparse.ArgumentParser:
    parser = options.parser(
        "measure",
        "Runs each task under each variant, in copies of its repository, and compares them with the first.",
        'rienda measure experiment.toml\n  rienda measure -p "Fix the coupon." --check "pytest -q" '
        "--tools read,bash,edit,write --tools read,bash",
    )
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="an experiment's TOML file; or earlier results, to report them again")
    add("--repeats", type=int, metavar="N", help="trials of each task and variant (default: 3)")
    add("--model", metavar="PROVIDER/ID", help="for each variant that names none")
    add("--ablate", nargs="?", const=get_args(Part), type=_parts, metavar="PARTS", help=_ABLATE_HELP)
    add("--against", metavar="RESULTS", help="exit with 3 if a variant is worse than it was in these results")
    add("--max-cost", type=float, metavar="USD", help="for the whole experiment")
    add("--max-time", type=options.duration, metavar="90|10m", help="for each trial's agent (default: 30m)")
    add("--out", type=Path, metavar="FOLDER", help="where the results go; what it holds already is not run again")
    add("--json", action="store_true", help="print the results as JSON")
    add = parser.add_argument_group("one task, without a file").add_argument
    add("-p", "--prompt", help="the task, in this project")
    add("--check", metavar="COMMAND", help="judges it")
    add("--scope", action="append", metavar="GLOB", help="a change outside these is reported (repeatable)")
    add("--tools", action="append", default=[], metavar="A,B", help="a variant with this roster (repeatable)")
    add("--variant", action="append", default=[], metavar="NAME=ARGS", help="a variant with these arguments")
    add = parser.add_argument_group("where trials run").add_argument
    add("-j", "--jobs", type=int, metavar="N", help="trials at a time (default: the cores, up to 4; on a cluster, all)")
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster")
    add("--trust", action="store_true", help="accept the repositories' harness.toml and extensions for this run")
    add("--no-sandbox", action="store_true", help="run unconfined, if you supply a boundary yourself")
    return parser


def _parts(text: str) -> list[str]:
    for name in options.names(text) or [text]:
        if name not in get_args(Part):
            raise argparse.ArgumentTypeError(f"{name!r}: {did_you_mean(name, get_args(Part))}")
    return options.names(text)


def main(arguments: list[str]) -> int:
    args = _parser().parse_args(options.join_rosters(arguments))
    require_extra("lab", "the lab")
    if args.scheduler:
        require_extra("cluster", "--scheduler")
    if args.jobs is not None and args.jobs < 1:
        raise UsageError("--jobs takes a number from 1 up")
    collect_garbage_again()
    earlier = read_results(Path(args.against)) if args.against else None
    if args.file and (args.file.endswith(".json") or os.path.isdir(args.file)):
        from rienda.lab.comparison import with_comparisons

        results, folder = read_results(Path(args.file)), None
        _require_comparable(results.experiment, earlier)
        results = with_comparisons(results, earlier)
    else:
        experiment = _experiment(args)
        if earlier and experiment.usd is None and (os.environ.get("CI") or not os.isatty(0)):
            raise UsageError("nobody is here, so --against needs a budget: pass --max-cost, or set usd in the file")
        try:
            results, folder = asyncio.run(_run(experiment, args, earlier))
        except (asyncio.CancelledError, KeyboardInterrupt):
            print("rienda: interrupted. The same command goes on from here.", file=sys.stderr)
            return 130
    _report(results, folder, args.json)
    return _exit_code(results, earlier is not None)


def _experiment(args: argparse.Namespace) -> Experiment:
    given = {"repeats": args.repeats, "model": args.model, "usd": args.max_cost, "seconds": args.max_time}
    given["sandbox"] = False if args.no_sandbox else None
    table = {key: value for key, value in given.items() if value is not None}
    if args.file:
        if args.prompt or args.check or args.scope or args.tools or args.variant:
            raise UsageError("with a file, leave out -p, --check, --scope, --tools and --variant")
        return read_experiment(args.file, table)
    if not (args.prompt and args.check):
        raise UsageError("give an experiment's file, or -p and --check. See `rienda measure --help`")
    if (repo := default_workspace(os.getcwd(), Folders.of_user())) is None:
        raise UsageError("this folder holds your home folder, which is too wide to copy. Start in a project")
    task = {"name": "task", "repo": repo, "prompt": args.prompt, "check": args.check, "scope": args.scope or ()}
    variants = [*((roster or "no tools", [f"--tools={roster}"]) for roster in args.tools), *map(_named, args.variant)]
    if len(dict(variants)) < len(variants):
        raise UsageError("each variant needs a name or a roster of its own")
    table["variants"] = {name: {"args": words} for name, words in variants or [("default", [])]}
    return build_experiment({**table, "tasks": [task]}, os.getcwd())


def _named(variant: str) -> tuple[str, list[str]]:
    name, equals, words = variant.partition("=")
    with contextlib.suppress(ValueError):
        if equals:
            return name, shlex.split(words)
    raise UsageError(f"--variant takes NAME=ARGS, as in 'lean=--no-context-files', and not {variant!r}")


async def _run(experiment: Experiment, args: argparse.Namespace, earlier: Results | None) -> tuple[Results, Path]:
    cancel_when_told_to_end()
    own = [os.path.realpath(path) for path in (args.file, args.out, args.against) if path]
    study = await Study.prepare(experiment, trust=args.trust, withheld=own)
    study = ablate(study, args.ablate) if args.ablate else study
    _require_comparable(study.description(), earlier)
    for notice in (notice for project in study.projects.values() for notice in project.notices()):
        print(inert(f"rienda: {notice}"), file=sys.stderr)
    folder = args.out.absolute() if args.out else study.folder()
    async with _pool(args) as pool:
        with contextlib.closing(Bar(sys.stderr)) as bar:
            return await study.run(folder, pool, bar, earlier), folder


def _pool(args: argparse.Namespace) -> contextlib.AbstractAsyncContextManager[Pool]:
    if args.scheduler:
        from rienda.lab.cluster import connect

        return connect(args.scheduler, args.jobs)
    return contextlib.nullcontext(LocalPool(args.jobs or min(4, os.cpu_count() or 1)))


def _require_comparable(experiment: dict[str, Any], earlier: Results | None) -> None:
    if earlier and not (earlier.same_tasks(experiment) and set(earlier.variants) & set(experiment["variants"])):
        raise UsageError("the results of --against share no variant's name, or no unchanged task, with this experiment")


def _report(results: Results, folder: Path | None, as_json: bool) -> None:
    from rienda.lab.report import page, table

    print(to_json(results).decode() if as_json else table.render(results), flush=True)
    if folder:
        try:
            print(f"\nReport: {page.write_page(results, folder)}", file=sys.stderr)
        except OSError as error:
            raise RiendaError(f"the report cannot be written in {folder}: {error.strerror}") from None


def _exit_code(results: Results, gating: bool) -> int:
    if any(comparison.verdict == "worse" for comparison in results.against):
        return _REGRESSION
    if gating:
        return 0 if any(comparison.tasks for comparison in results.against) else _NOTHING_JUDGED
    if any(results.of(name) and not results.judged(name) for name in results.variants):
        return _NOTHING_JUDGED
    return _STOPPED if results.stopped else 0
