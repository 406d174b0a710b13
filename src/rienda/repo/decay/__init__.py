"""What has stopped working in a repository's harness, found by trying it. The person's files are only read."""

import os
from collections.abc import AsyncIterator, Sequence

from rienda.core.errors import RiendaError
from rienda.harness import tryout
from rienda.harness.project import Project
from rienda.instructions.context_files import ContextFile
from rienda.repo.decay.findings import Finding, of_trial
from rienda.repo.decay.instructions import examine_instructions
from rienda.repo.decay.usage import unused_tools
from rienda.repo.features.board import Board
from rienda.repo.features.listing import LIST


async def examine(project: Project, instructions: Sequence[ContextFile]) -> AsyncIterator[Finding]:
    """Each finding as it is made, also those that are in order."""
    if project.workspace is None:
        return
    tried: set[str] = set()
    async for finding in _required(project, tried):
        yield finding
    async for finding in examine_instructions(project, instructions, tried):
        yield finding
    for finding in unused_tools(project.store):
        yield finding


async def _required(project: Project, tried: set[str]) -> AsyncIterator[Finding]:
    """The checks and the passing features. They get the hosts and ports that they would have in a session."""
    due = [(Finding("check", check.title), check.run) for check in project.settings.checks]
    if os.path.lexists(f"{project.workspace}/{LIST}") and not project.settings.sandbox.command:
        try:
            due += [(Finding("feature", feature.id), feature.verify) for feature in Board(project).having("passing")]
        except RiendaError as error:
            yield Finding("feature", LIST, "broken", str(error))
    tried.update(command for _, command in due)
    try:
        if due:
            async with tryout.in_copy(project) as sandbox:
                for finding, command in due:
                    yield of_trial(finding, await sandbox.run(command))
    except tryout.CannotTry as error:
        for finding, _ in due:
            yield Finding(finding.kind, finding.subject, "untried", str(error))
