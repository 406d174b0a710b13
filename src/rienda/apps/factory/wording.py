"""What the factory writes, as Markdown. Whatever an issue, a model or a change wrote stands in an inert block."""

from collections.abc import Iterable, Sequence

from rienda.apps.factory.exposure import LONGEST_PATCH, Diff, Exposure
from rienda.apps.factory.record import Request
from rienda.apps.factory.results import Checks, Delivery, Design, Frame, Opinion, Proof, Risks
from rienda.apps.factory.rules import MERGE_LABEL, Autonomy, Obstacle
from rienda.core.text import plural
from rienda.forge.hosting.contract import Issue, Pull
from rienda.forge.hosting.inert import block, line

_MOST_LISTED = 40
_NOUNS = {"frame": "framing", "test": "test report", "security": "sensitive change", "deliver": "pull request"}
_NEEDS: dict[Obstacle, str] = {
    "risks": "a register of the four risks",
    "locked": "a person to merge it by hand, since it changes locked files",
    "green": "checks that pass on its head",
    "security": "a security review",
    "clearance": "a person's approval of the sensitive change",
    "draft": "to be marked as ready",
    "ci": "CI to pass",
    "changes": "the approval of whoever asked for changes",
    "review": "the automatic reviewer's approval",
    "label": f"a person's label ({MERGE_LABEL})",
}


def noun(phase: str) -> str:
    return _NOUNS.get(phase, phase)


def issue(issue: Issue) -> str:
    return issue.body if issue.title in issue.body else f"{issue.title}\n\n{issue.body}"


def patch(diff: Diff) -> str:
    if len(diff.patch) <= LONGEST_PATCH:
        return diff.patch
    return f"{diff.patch[:LONGEST_PATCH]}\n[Cut here. The files are:]\n{_listed(file.path for file in diff.files)}"


def frame(frame: Frame) -> str:
    return f"{_section('Problem', frame.problem, frame.acceptance)}\n\n{_risks(frame.risks)}"


def design(framed: Frame, design: Design) -> str:
    items = [*(f"file: {name}" for name in design.files), *(f"test: {test}" for test in design.tests)]
    return f"{frame(framed)}\n\n{_section('Design', design.approach, items)}"


def change(head: str, diff: Diff) -> str:
    return _section(f"Commit {head}", "", [file.path for file in diff.files])


def opinion(opinion: Opinion) -> str:
    return block(f"{opinion.summary}\n{_listed(opinion.findings)}")


def tested(checks: Checks, report: Opinion) -> str:
    green = _section(f"Checks that pass on {checks.commit[:12]}", "", checks.passed)
    return f"{green}\n\n### The tester says\n\n{opinion(report)}"


def secured(exposure: Exposure, report: Opinion) -> str:
    touched = _section("Sensitive, because it touches", "", exposure.sensitive)
    return f"{touched}\n\n### The security reviewer says\n\n{opinion(report)}"


def pull_request(issue: Issue, autonomy: Autonomy, proof: Proof, exposure: Exposure, delivery: Delivery) -> str:
    parts = [
        block(delivery.summary),
        _section("For a person to run in production", "", delivery.operations),
        _section("Look at this before you trust the checks", "", exposure.noticed),
        _risks(proof.frame.risks),
        tested(proof.checks, proof.tested),
        secured(exposure, proof.security) if proof.security else "",
        f"Level: {level(autonomy)}. Closes {issue.link}",
    ]
    return "\n\n".join(filter(None, parts))


def level(autonomy: Autonomy) -> str:
    return line(f"{autonomy.level}, set by {autonomy.by}{autonomy.by and ' in '}{autonomy.source}", 200)


def waiting(key: str, request: Request) -> str:
    return (
        f"This {noun(request.phase)} waits for a person.\n\n{request.text}\n\n"
        f"With the right to write here, reply with only `/approve {request.digest}`, or with "
        f"`/revise {request.digest}` and what to change. Or run `rienda factory approve {key} {request.digest}`."
    )


def ready(key: str, pull: Pull) -> str:
    return (
        f"The pull request waits for its two keys at {pull.head}: {pull.link}\n\n"
        f"One is the automatic reviewer's approval. For the other, put the label `{MERGE_LABEL}` on it, or run "
        f"`rienda factory approve {key} {pull.head[:12]}`. To send it back, reply here with "
        f"`/revise {pull.head}` and what to change."
    )


def missing(pull: Pull, obstacles: Sequence[Obstacle]) -> str:
    return f"pull request {pull.number} ({pull.link}) needs {' and '.join(_NEEDS[name] for name in obstacles)}"


def given_up(rounds: int, notes: Sequence[str]) -> str:
    return f"The factory gave up after {plural(rounds, 'round')}. What stood in the way:\n\n{block(_listed(notes))}"


def _risks(risks: Risks) -> str:
    named = ((name, getattr(risks, name)) for name in Risks.__struct_fields__)
    return _section("Risks", "", [f"{name}, {risk.level}: {risk.reason}" for name, risk in named])


def _section(title: str, text: str, items: Sequence[str]) -> str:
    content = f"{text}\n{_listed(items)}".strip()
    return content and f"### {title}\n\n{block(content)}"


def _listed(items: Iterable[str]) -> str:
    lines = [f"- {item[:1500]}" for item in items]
    return "\n".join(lines if len(lines) <= _MOST_LISTED else [*lines[:_MOST_LISTED], f"…of {len(lines):,} in all"])
