"""`rienda init`: gives a repository its instructions and its checks."""

import os
import sys
from collections.abc import Iterator

from rienda.cli import options
from rienda.cli.interruptible import run_interruptibly
from rienda.cli.projects import find_project
from rienda.core.text import inert, to_json
from rienda.repo.init import Initialised, initialise
from rienda.repo.init.suites import Suite

_FAILURE_LINES = 6


def main(arguments: list[str]) -> int:
    description = (
        "Writes a short AGENTS.md, a CLAUDE.md that imports it, and a harness.toml with the project's test command,\n"
        "which it first tries on a copy in the sandbox. It overwrites nothing, and asks no model."
    )
    parser = options.parser("init", description, "rienda init --full")
    add = parser.add_argument
    add("--full", action="store_true", help="also init.sh, features.toml, PROGRESS.md and HANDOFF.md")
    add("--no-run", action="store_true", help="do not try the test command")
    add("--json", action="store_true")
    options.add_project_flags(parser)
    args = parser.parse_args(arguments)
    project = find_project(options.project_arguments(args))

    def announce(command: str) -> None:
        print(inert(f"Trying on a copy, in the sandbox: {command}"), file=sys.stderr)

    done = run_interruptibly(initialise(project, full=args.full, run=not args.no_run, announce=announce))
    print(to_json(done).decode() if args.json else inert("\n".join(_lines(done))))
    return 0


def _lines(done: Initialised) -> Iterator[str]:
    for suite in done.suites:
        yield from _suite(suite)
    if not done.suites:
        yield "No test command was found. Add yours to harness.toml: without a check, no run is verified."
    if done.workspace != os.getcwd():
        yield f"In {done.workspace}:"
    yield from (f"{file.outcome:<9}{file.name}" + (file.advice and f": {file.advice}") for file in done.files)
    if any(file.name == "AGENTS.md" and file.outcome == "created" for file in done.files):
        yield "Add to AGENTS.md what the code cannot tell a newcomer. `rienda card` shows what is in force."


def _suite(suite: Suite) -> Iterator[str]:
    ecosystem = suite.ecosystem
    yield f"{suite.outcome:<9}{suite.from_root if suite.command else ecosystem.folder or '.'}  ({ecosystem.name})"
    details = [suite.reason, *suite.output.split("\n")[-_FAILURE_LINES:]]
    if suite.outcome in ("failed", "unusable") and suite.command and ecosystem.install:
        details.append(f"If its dependencies are missing: {suite.in_its_folder(ecosystem.install)}")
    yield from (f"{'':9}{line}" for line in details if line)
