"""Which checks are due, and what their results mean."""

import os
import re
from collections.abc import Sequence

from msgspec.structs import replace

from rienda.core.entries import Check, CheckResult, FileChange
from rienda.core.globs import Glob

_OLDER = "[This check failed before this run too, so not all of this is your doing. It still has to pass.]"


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


def ran_to_its_end(output: str) -> bool:
    """Whether a failure is the check's own answer, and not a timeout or the sandbox's doing."""
    return output.rpartition("\n")[2].startswith("[Exit code ")


def recurs(before: str, now: str, quotable: str) -> bool:
    """Whether the failure `before` is still there in `now`, perhaps among new ones.

    It must end alike and say nothing that `now` does not, but for numbers and for words from the `quotable` source.
    So a failure for some other reason, such as a server that was not there, does not count.
    """
    same_end = before.rpartition("\n")[2] == now.rpartition("\n")[2]
    return same_end and _words(before) <= _words(now) | _words(quotable) | {"passed", "ok"}


def _words(text: str) -> set[str]:
    steady = re.sub(r"/tmp/\S*|\b\w*\d\w*", " ", text)  # no temporary names, times or addresses
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]{2,}", steady.lower())}


def objection(checks: Sequence[Check], results: Sequence[CheckResult]) -> str:
    """What goes back to the model after a round with failures."""
    commands = {check.name: check.run for check in checks}
    failures = (result for result in results if not result.passed)
    reports = [f"$ {commands[r.name]}\n{r.output}" + f"\n{_OLDER}" * r.failed_before for r in failures]
    opening = "The task is not done: a required check fails. Fix the cause, without weakening the check."
    return "\n\n".join([opening, *reports])
