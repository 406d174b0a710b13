"""`rienda init`: looks at a repository, tries its tests, and writes the files that it lacks."""

import os
from collections.abc import Callable
from typing import Literal

from rienda.core.events import Value
from rienda.harness import tryout
from rienda.harness.project import Project
from rienda.harness.settings import FILE_NAME
from rienda.repo.features import listing, notes
from rienda.repo.features.board import Board, exclusively
from rienda.repo.files import create, root_of, template
from rienda.repo.init import pages
from rienda.repo.init.ecosystems import Ecosystem, recognise
from rienda.repo.init.suites import Suite, try_suite, untried
from rienda.repo.init.tree import Tree


class Written(Value):
    name: str
    outcome: Literal["created", "kept"]
    advice: str = ""  # what the file that was kept lacks


class Initialised(Value):
    workspace: str
    suites: list[Suite]
    files: list[Written]


async def initialise(project: Project, *, full: bool, run: bool, announce: Callable[[str], object]) -> Initialised:
    """With `run`, the test commands are tried in a copy, and each is announced first."""
    tree = Tree.of(project)
    suites = await _suites(project, recognise(tree), run, announce)
    wanted = {"AGENTS.md": pages.agents(tree, suites, full), "CLAUDE.md": "@AGENTS.md\n"}
    wanted[FILE_NAME] = pages.settings(suites)
    if full:
        wanted[pages.START_SCRIPT] = pages.start_script(suites)
        wanted |= {name: template(name) for name in (listing.LIST, notes.PROGRESS, notes.HANDOFF)}
    advice, files = _advice(project, tree, suites, full), []
    for name, text in wanted.items():
        created = create(tree.root, name, text)
        files.append(Written(name, "created") if created else Written(name, "kept", advice.get(name, "")))
    if {Written(notes.HANDOFF, "created"), Written(listing.LIST, "created")} <= set(files):
        with exclusively(project):
            notes.hand_off(Board(project))
    return Initialised(root_of(project), suites, files)


async def _suites(
    project: Project, found: list[Ecosystem], run: bool, announce: Callable[[str], object]
) -> list[Suite]:
    if not (run and any(ecosystem.tests for ecosystem in found)):
        return [untried(ecosystem, "--no-run was given") for ecosystem in found]
    try:
        async with tryout.in_copy(project) as sandbox:
            return [await try_suite(ecosystem, sandbox, announce) for ecosystem in found]
    except tryout.CannotTry as error:
        return [untried(ecosystem, str(error)) for ecosystem in found]


def _advice(project: Project, tree: Tree, suites: list[Suite], full: bool) -> dict[str, str]:
    advice = {}
    same_file = os.path.realpath(f"{tree.root}/CLAUDE.md") == os.path.realpath(f"{tree.root}/AGENTS.md")
    if "@AGENTS.md" not in tree.text("CLAUDE.md") and not same_file:
        advice["CLAUDE.md"] = "add the line @AGENTS.md, so that every agent reads the same instructions"
    if not project.settings.checks and (command := next((s.from_root for s in suites if s.usable), None)):
        advice[FILE_NAME] = f"it has no checks; add one that runs `{command}`"
    if full and notes.HANDOFF not in tree.text("AGENTS.md"):
        advice["AGENTS.md"] = f"point it to {notes.HANDOFF} and {listing.LIST}"
    return advice
