"""What each phase hands on. A model proposes these; none of them grants anything."""

from typing import Annotated, Literal

from msgspec import Meta

from rienda.core.events import Value

# The limits keep every comment within what a forge accepts.
Line = Annotated[str, Meta(pattern=r"\S", max_length=500)]
Paragraph = Annotated[str, Meta(pattern=r"\S", max_length=6000)]
Lines = Annotated[tuple[Line, ...], Meta(max_length=20)]


class Risk(Value):
    level: Literal["low", "medium", "high"]
    reason: Line


class Risks(Value):
    value: Risk
    usability: Risk
    feasibility: Risk
    viability: Risk


class Frame(Value):
    problem: Paragraph
    acceptance: Lines
    risks: Risks


class Design(Value):
    approach: Paragraph
    files: Lines
    tests: Lines


class Opinion(Value):
    approves: bool
    summary: Paragraph
    findings: Lines = ()


class Delivery(Value):
    title: Line
    summary: Paragraph
    operations: Lines = ()


class Checks(Value):
    """What code saw on a clean checkout of `commit`."""

    commit: str
    passed: tuple[str, ...]
    failures: tuple[str, ...]

    @property
    def green_on(self) -> str | None:
        return self.commit if self.passed and not self.failures else None


class Proof(Value):
    """All that speaks for the commit of `checks`. `cleared_on` is the one that a person has let past security."""

    frame: Frame
    design: Design
    checks: Checks
    tested: Opinion
    security: Opinion | None = None
    cleared_on: str | None = None


class Rework(Value, kw_only=True):
    """What the builder is to do next, on the files of `start`. With `parents`, the result is a merge of those."""

    start: str
    notes: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()
    by_person: bool = False
