"""`rienda doctor`: what rienda finds on this machine and in this project, by trying it."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from rienda import __version__
from rienda.cli import options
from rienda.cli.interruptible import run_interruptibly
from rienda.cli.projects import find_project
from rienda.core.errors import RiendaError
from rienda.core.globs import display
from rienda.core.text import inert, to_json
from rienda.environment.sandbox import Sandbox
from rienda.environment.tiers import CAVEATS, guarantees
from rienda.harness.inspection import host_boundary, inspect_project
from rienda.harness.project import Project
from rienda.harness.roles import default_model
from rienda.harness.workspaces import existing_folder
from rienda.instructions.context_files import ContextFile, ContextFiles
from rienda.policy.endpoints import spelled
from rienda.repo.decay import examine
from rienda.repo.decay.findings import Finding

Report = dict[str, Any]

_FAILURE_LINES = 6


def main(arguments: list[str]) -> int:
    description = (
        "Starts the sandbox and shows its tier and how to improve it, the model, and the project's set-up.\n"
        "Then it looks for decay: on a copy, it tries the checks, the passing features, and the commands\n"
        "and paths in the instructions. That takes as long as your tests do."
    )
    parser = options.parser("doctor", description, "rienda doctor --json")
    depth = parser.add_mutually_exclusive_group()
    depth.add_argument("--quick", action="store_true", help="do not look for decay")
    depth.add_argument("--strict", action="store_true", help="exit with 3 if something is broken")
    parser.add_argument("--json", action="store_true")
    options.add_project_flags(parser)
    args = parser.parse_args(arguments)
    project = find_project(options.project_arguments(args))
    findings = run_interruptibly(_consult(project, quick=args.quick, as_json=args.json))
    return 3 if args.strict and any(finding.state == "broken" for finding in findings) else 0


async def _consult(project: Project, *, quick: bool, as_json: bool) -> list[Finding]:
    """The text is printed as it is found, because checks can be slow."""

    def show(lines: Iterable[str]) -> None:
        if not as_json and (text := "\n".join(lines)):
            print(inert(text), flush=True)

    report, instructions = await _examine(project)
    show(_lines(report))
    findings: list[Finding] = []
    if not quick:
        show([_row("decay", "trying the checks and instructions on a copy; --quick skips this")])
        async for finding in examine(project, instructions):
            findings.append(finding)
            show(_finding(finding))
        counts = Counter(finding.state for finding in findings)
        show([_row("in all", ", ".join(f"{count} {state}" for state, count in counts.items()) or "nothing to try")])
    if as_json:
        print(to_json(report | {"decay": None if quick else findings}).decode())
    return findings


async def _examine(project: Project) -> tuple[Report, list[ContextFile]]:
    report: Report = {"version": __version__, "workspace": project.workspace, "data": project.data}
    report["untrusted"] = [] if project.trusted else list(project.loosening)
    report["checks"] = [check.title for check in project.settings.checks]
    try:
        report["model"] = await default_model(project.settings)
    except RiendaError as error:
        report["model"], report["model_problem"] = None, str(error)
    with tempfile.TemporaryDirectory() as empty:
        tried = project if project.workspace else replace(project, workspace=existing_folder(empty))
        async with inspect_project(tried) as (policy, place):
            report["network"] = {
                "granted": [rule.text for rule in policy.allow if rule.endpoints],
                "registries": [spelled(registry) for registry in await place.sandbox.registries()],
                "secrets": {name: list(hosts) for name, hosts in project.settings.sandbox.secrets.items()},
            }
            report["sandbox"] = _describe(place.sandbox)
            report["git"] = place.sandbox.program("git")
            report["not_loaded"] = []
            host = host_boundary(tried) if place.sandbox.boundary.elsewhere else place.sandbox.boundary
            files = ContextFiles(host, project.folders, report["not_loaded"].append, redact=str)
            instructions = files.above(project.cwd)
            report["context_files"] = [file.path for file in instructions]
    return report, instructions


def _describe(sandbox: Sandbox) -> Report:
    assert sandbox.tier
    boundary = sandbox.boundary
    gap, hits, workspace = sandbox.gap(), sandbox.hits(), boundary.workspace
    return {
        "tier": sandbox.tier if boundary.enforced or boundary.elsewhere else "off",
        "elsewhere": {"command": boundary.elsewhere, "workspace": workspace} if boundary.elsewhere else None,
        "caveat": CAVEATS.get(sandbox.tier),
        "refused": sandbox.refusals,
        "improve": sandbox.upgrade if sandbox.refusals else None,
        "guarantees": guarantees(sandbox.tier, sandbox.landlock_abi) if boundary.enforced else {},
        "commands_ask": gap and f"{gap.reason}. To change that: {gap.remedy}",
        "hidden": sorted({display(hit.path, workspace) for hit in hits if hit.hidden}),
        "protected": sorted({display(hit.path, workspace) for hit in hits if not hit.hidden}),
    }


def _row(label: str, text: object) -> str:
    return f"{label:<14}" + str(text).replace("\n", "\n" + " " * 14)


def _finding(finding: Finding) -> Iterator[str]:
    if (finding.kind, finding.state) != ("path", "works"):
        label = "BROKEN" if finding.state == "broken" else finding.state
        yield _row(label, f"{finding.kind} {finding.subject}" + (finding.where and f"  ({finding.where})"))
        details = (finding.reason, *finding.output.split("\n")[-_FAILURE_LINES:])
        yield from (_row("", f"  {line}") for line in details if line)


def _lines(report: Report) -> Iterator[str]:
    sandbox, network = report["sandbox"], report["network"]
    yield _row("rienda", report["version"])
    yield _row("sandbox", sandbox["tier"])
    if there := sandbox["elsewhere"]:
        yield _row("", f"{there['workspace']}, through `{there['command']}`")
    if sandbox["caveat"]:
        yield _row("", sandbox["caveat"])
    yield from (_row("", f"{'yes' if holds else 'NO ':<4}{claim}") for claim, holds in sandbox["guarantees"].items())
    yield from (_row("", f"{tier} did not start: {reason}") for tier, reason in sandbox["refused"].items())
    if sandbox["improve"]:
        yield _row("to improve", sandbox["improve"])
    if sandbox["commands_ask"]:
        yield _row("commands ask", sandbox["commands_ask"])
    yield _row("model", report["model"] or report["model_problem"])
    without_git = "ignored files count as changes" if there else "changes made by commands cannot be listed"
    yield _row("git", report["git"] or f"not found, so {without_git}")
    yield _row("workspace", report["workspace"] or "none: this folder holds your home folder")
    enforced_here = (
        ("hidden", sandbox["hidden"]),
        ("protected", sandbox["protected"]),
        ("network", network["granted"]),
        ("registries", network["registries"]),
        ("secrets", [f"{name} for {' and '.join(hosts)}" for name, hosts in network["secrets"].items()]),
    )
    for label, items in (*(() if there else enforced_here), ("checks", report["checks"])):
        yield _row(label, ", ".join(items) or "none")
    yield _row("instructions", "\n".join([*report["context_files"], *report["not_loaded"]]) or "none")
    if report["untrusted"]:
        yield _row("not trusted", f"{', '.join(report['untrusted'])}; see `rienda trust`")
    yield _row("data", report["data"])
