"""`rienda doctor`: what rienda finds on this machine and in this project, by trying it."""

import asyncio
import tempfile
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from rienda import __version__
from rienda.cli import options
from rienda.core.errors import RiendaError
from rienda.core.globs import display
from rienda.core.text import inert, to_json
from rienda.environment.sandbox import Sandbox
from rienda.environment.tiers import CAVEATS, guarantees
from rienda.harness.inspection import host_boundary, inspect_project
from rienda.harness.project import Project
from rienda.harness.roles import default_model
from rienda.harness.workspaces import existing_folder
from rienda.instructions.context_files import ContextFiles
from rienda.policy.endpoints import spelled

Report = dict[str, Any]


def main(arguments: list[str]) -> int:
    description = "Starts the sandbox and shows its tier and how to improve it, the model, and the project's set-up."
    parser = options.parser("doctor", description, "rienda doctor --json")
    parser.add_argument("--json", action="store_true")
    options.add_project_flags(parser)
    args = parser.parse_args(arguments)
    given = options.project_arguments(args)
    report = asyncio.run(_examine(Project.find(overrides=given.pop("settings"), **given)))
    print(to_json(report).decode() if args.json else inert("\n".join(_lines(report))))
    return 0


async def _examine(project: Project) -> Report:
    report: Report = {"version": __version__, "workspace": project.workspace, "data": project.data}
    report["untrusted"] = [] if project.trusted else list(project.loosening)
    report["checks"] = [check.name or check.run for check in project.settings.checks]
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
            files = ContextFiles(host, project.folders.config, report["not_loaded"].append, redact=str)
            report["context_files"] = [file.path for file in files.above(project.cwd)]
    return report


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


def _lines(report: Report) -> Iterator[str]:
    def row(label: str, text: object) -> str:
        return f"{label:<14}" + str(text).replace("\n", "\n" + " " * 14)

    sandbox, network = report["sandbox"], report["network"]
    yield row("rienda", report["version"])
    yield row("sandbox", sandbox["tier"])
    if there := sandbox["elsewhere"]:
        yield row("", f"{there['workspace']}, through `{there['command']}`")
    if sandbox["caveat"]:
        yield row("", sandbox["caveat"])
    yield from (row("", f"{'yes' if holds else 'NO ':<4}{claim}") for claim, holds in sandbox["guarantees"].items())
    yield from (row("", f"{tier} did not start: {reason}") for tier, reason in sandbox["refused"].items())
    if sandbox["improve"]:
        yield row("to improve", sandbox["improve"])
    if sandbox["commands_ask"]:
        yield row("commands ask", sandbox["commands_ask"])
    yield row("model", report["model"] or report["model_problem"])
    without_git = "ignored files count as changes" if there else "changes made by commands cannot be listed"
    yield row("git", report["git"] or f"not found, so {without_git}")
    yield row("workspace", report["workspace"] or "none: this folder holds your home folder")
    enforced_here = (
        ("hidden", sandbox["hidden"]),
        ("protected", sandbox["protected"]),
        ("network", network["granted"]),
        ("registries", network["registries"]),
        ("secrets", [f"{name} for {' and '.join(hosts)}" for name, hosts in network["secrets"].items()]),
    )
    for label, items in (*(() if there else enforced_here), ("checks", report["checks"])):
        yield row(label, ", ".join(items) or "none")
    yield row("instructions", "\n".join([*report["context_files"], *report["not_loaded"]]) or "none")
    if report["untrusted"]:
        yield row("not trusted", f"{', '.join(report['untrusted'])}; see `rienda trust`")
    yield row("data", report["data"])
