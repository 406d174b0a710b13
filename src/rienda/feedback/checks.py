"""Which checks are due, and what their results mean."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from rienda.core.entries import Check, CheckResult, FileChange
from rienda.core.globs import Glob


def freeze(given: Sequence[Check], owed: Sequence[Check]) -> tuple[Check, ...]:
    """A run's checks. One that an earlier run left failing is due again, as it is now defined, whatever changes."""
    checks = {check.name: replace(check, always=True) for check in owed}
    for check in given:
        checks[check.name] = replace(check, always=check.always or check.name in checks)
    return tuple(checks.values())


def due(checks: Sequence[Check], changes: Sequence[FileChange] | None, workspace: str) -> list[Check]:
    """`changes` is None if they could not be listed, and then every check is due."""

    def called_for(check: Check) -> bool:
        if check.always or changes is None:
            return True
        globs = [Glob.parse(pattern, workspace) for pattern in check.paths or ("**",)]
        return any(glob.matches(os.path.join(workspace, change.path)) for change in changes for glob in globs)

    return list(filter(called_for, checks))


def objection(checks: Sequence[Check], results: Sequence[CheckResult]) -> str:
    """What goes back to the model after a round with failures."""
    commands = {check.name: check.run for check in checks}
    reports = [f"$ {commands[result.name]}\n{result.output}" for result in results if not result.passed]
    opening = "The task is not done: a required check fails. Fix the cause, without weakening the check."
    return "\n\n".join([opening, *reports])
