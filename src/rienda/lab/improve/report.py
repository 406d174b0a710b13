"""What an attempt came to, and the words for it."""

from collections.abc import Iterator
from string import Template
from typing import Literal

from msgspec import field

from rienda.core.events import Value
from rienda.core.quoting import code
from rienda.core.text import inert, plural
from rienda.forge.hosting.inert import line
from rienda.lab.consulting import prompt_text
from rienda.lab.improve.proposal import Proposal
from rienda.lab.outcome import Comparison

FORMAT = 1
Decision = Literal["kept", "rejected", "nothing-to-fix", "stopped"]


class Report(Value, kw_only=True):
    version: int = FORMAT
    decision: Decision = "stopped"
    reason: str = ""
    folder: str
    held_out_tasks: list[str]
    failing: dict[str, tuple[int, int]] = field(default_factory=dict)  # by task: the passes, and the runs
    proposal: Proposal | None = None
    training: Comparison | None = None
    held_out: Comparison | None = None
    branch: str | None = None
    pull_request: str | None = None  # the path of its text
    link: str | None = None  # where to find the draft
    spent: float = 0.0


def evidence(report: Report) -> Iterator[str]:
    for name, found in (("Training", report.training), ("Held out", report.held_out)):
        if found:
            effect, low, high = (f"{100 * (value or 0):+.0f}" for value in (found.effect, found.low, found.high))
            said = f"{name}, {plural(found.tasks, 'task')}: {effect} points of pass rate (95%: {low} to {high})"
            # The edit was written for the training tasks, so no test of it on them is fair.
            yield f"{said}; {found.verdict}, p = {found.p:.2g}" if found is report.held_out else said


def draft_text(report: Report, proposal: Proposal, file: str, **facts: object) -> str:
    """Its first line is the title. What the model wrote stays text, whatever marks it holds."""
    reason = line(inert(proposal.reason), 1000)
    return Template(prompt_text(__package__, "pull_request.md")).substitute(
        facts,
        file=file,
        regions=", ".join(proposal.regions),
        reason=code(reason),
        failing="\n".join(f"- {code(task)}: {ok} of {runs} passed" for task, (ok, runs) in report.failing.items()),
        evidence="\n".join(f"- {said}" for said in evidence(report)),
        held_out=", ".join(map(code, report.held_out_tasks)),
    )
