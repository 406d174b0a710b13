"""One thing that was looked at, and how it fared."""

from typing import Literal

from msgspec.structs import replace

from rienda.core.events import Value
from rienda.harness.tryout import Tried


class Finding(Value):
    """It is "untried" if it was not run, or if its failure may be the doing of the sandbox or the copy."""

    kind: Literal["check", "feature", "command", "path", "tool"]
    subject: str
    state: Literal["works", "broken", "untried", "unused"] = "works"
    reason: str = ""
    output: str = ""
    where: str = ""  # the file and line that mention it


def of_trial(finding: Finding, tried: Tried) -> Finding:
    if tried.passed:
        return finding
    state = "broken" if tried.outcome == "failed" else "untried"
    return replace(finding, state=state, reason=tried.reason, output=tried.output)
