"""`rienda improve`: proposes an edit to a prompt, and leaves it on a branch if held-out tasks confirm it."""

import argparse
import asyncio
import contextlib
import os
import sys
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from rienda.apps.factory.factory import find_clone
from rienda.cli import collect_garbage_again, options
from rienda.core.errors import UsageError, did_you_mean
from rienda.core.text import inert, one_line, to_json
from rienda.forge.hosting.github import connect
from rienda.forge.hosting.local import LocalForge
from rienda.harness.folders import Folders
from rienda.harness.roles import opened_model
from rienda.lab.consulting import Consultant
from rienda.lab.experiment import Experiment
from rienda.lab.improve import Attempt, Drafts, Prompt, Report, split
from rienda.lab.improve.report import evidence
from rienda.lab.loading import read_experiment
from rienda.lab.report.progress import Bar
from rienda.lab.schedule import LocalPool, cancel_when_told_to_end
from rienda.lab.study import Study
from rienda.state.journal import new_id

_EXIT_CODES = {"kept": 0, "nothing-to-fix": 0, "rejected": 3, "stopped": 4}


def _parser() -> argparse.ArgumentParser:
    parser = options.parser(
        "improve",
        "Has a model edit the marked regions of a prompt, and tests the edit on tasks that it never saw.\n"
        "A confirmed gain is left on a new branch. Nothing is merged, and the prompt's file is not touched.",
        "rienda improve experiment.toml --prompt AGENTS.md --max-cost 5",
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="an experiment, as for `rienda measure`")
    add("--prompt", required=True, metavar="FILE", help="a committed file with <!-- improve: NAME --> regions")
    add("--held-out", action="append", default=[], metavar="TASK", help="repeatable (default: half, at least 6)")
    add("--variant", metavar="NAME", help="the harness to improve (default: the first)")
    add("--proposer", metavar="PROVIDER/ID", help="the model that writes the edit (default: your default model)")
    add("--repeats", type=int, metavar="N", help="trials of each task and version")
    add("--max-cost", type=float, metavar="USD", help="for all trials and the proposer")
    add("--out", type=Path, metavar="FOLDER", help="where the results go; what it holds already is not run again")
    add("-j", "--jobs", type=int, default=min(4, os.cpu_count() or 1), metavar="N", help="trials at a time")
    add("--github", metavar="OWNER/NAME", help="push the branch there, and open the draft (default: plain git)")
    add("--base", metavar="BRANCH", help="for the draft (default: GitHub's default branch, or the current one)")
    add("--trust", action="store_true", help="accept the repositories' harness.toml and extensions for this run")
    add("--json", action="store_true")
    return parser


def main(arguments: list[str]) -> int:
    args = _parser().parse_args(arguments)
    if args.jobs < 1:
        raise UsageError("--jobs takes a number from 1 up")
    collect_garbage_again()
    given = {"repeats": args.repeats, "usd": args.max_cost}
    experiment = read_experiment(args.file, {key: value for key, value in given.items() if value is not None})
    folder = args.out.absolute() if args.out else Path(Folders.of_user().data, "lab", f"improve-{new_id()}")
    try:
        report = asyncio.run(_attempt(experiment, folder, args))
    except (asyncio.CancelledError, KeyboardInterrupt):
        print(f"rienda: interrupted. With --out {folder}, the same command goes on from here.", file=sys.stderr)
        return 130
    print(to_json(report).decode() if args.json else inert("\n".join(_lines(report))))
    return _EXIT_CODES[report.decision]


async def _attempt(experiment: Experiment, folder: Path, args: argparse.Namespace) -> Report:
    """All that can be refused is refused before the first trial."""
    cancel_when_told_to_end()
    tasks, name = split(experiment, args.held_out), args.variant or next(iter(experiment.variants))
    if name not in experiment.variants:
        raise UsageError(f"there is no variant {name!r}; {did_you_mean(name, experiment.variants)}")
    withheld = [os.path.realpath(path) for path in (args.file, folder)]
    study = await Study.prepare(experiment, trust=args.trust, withheld=withheld)
    prompt = Prompt(args.prompt, study, experiment.variants[name], os.path.dirname(os.path.abspath(args.file)))
    for notice in (notice for project in study.projects.values() for notice in project.notices()):
        print(inert(f"rienda: {notice}"), file=sys.stderr)
    settings = study.projects[experiment.tasks[0].repo].settings
    async with opened_model(args.proposer, settings) as model:
        if experiment.usd is not None and model.tariff is None:
            raise UsageError(f"the cap cannot be kept, because the price of {model.name} is unknown")
    attempt = Attempt(study, prompt, tasks, folder, LocalPool(args.jobs), _stage)
    async with _drafts(prompt, args) as drafts:
        return await attempt.run(Consultant(settings, args.proposer), drafts)


@contextlib.asynccontextmanager
async def _drafts(prompt: Prompt, args: argparse.Namespace) -> AsyncIterator[Drafts]:
    """Nothing is pushed unless this very command says so."""
    clone, folder = find_clone(prompt.committed.root)
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(clone.close)
        if args.github:
            forge = await connect(clone, args.github, args.base, lambda text: print(text, file=sys.stderr))
        else:
            forge = LocalForge(
                clone, args.base or (await clone.git("rev-parse", "--abbrev-ref", "HEAD")).strip(), folder
            )
        stack.push_async_callback(forge.close)
        drafts = Drafts(clone, forge)
        if args.github or args.base:
            await drafts.require_published(prompt.committed.base)
        yield drafts


def _stage(name: str) -> contextlib.AbstractContextManager[Bar]:
    print(f"{name.capitalize()} runs:", file=sys.stderr)
    return contextlib.closing(Bar(sys.stderr))


def _lines(report: Report) -> Iterator[str]:
    yield from (f"{task}: {passed} of {runs} passed" for task, (passed, runs) in report.failing.items())
    if report.proposal:
        yield f"Proposed, for {', '.join(report.proposal.regions)}: {one_line(report.proposal.reason, 400)}"
    yield from evidence(report)
    yield f"\n{report.decision.replace('-', ' ').capitalize()}: {report.reason}. ${report.spent:.4f} spent."
    if report.branch:
        yield f"Branch: {report.branch}\nIts description: {report.pull_request}"
    if report.link:
        yield f"Draft pull request: {report.link}"
    yield f"To go on, add --out {report.folder}" if report.decision == "stopped" else f"Results: {report.folder}"
