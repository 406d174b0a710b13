"""The way from an issue to a merge. Every pass starts at the top, and skips the steps that the journal holds."""

from collections.abc import Awaitable, Callable
from itertools import count
from typing import NoReturn, TypeVar

from msgspec.structs import replace

from rienda.apps.factory import rules, wording
from rienda.apps.factory.approvals import objection_to
from rienda.apps.factory.landing import land
from rienda.apps.factory.record import Halt
from rienda.apps.factory.results import Delivery, Design, Frame, Opinion, Proof, Rework
from rienda.apps.factory.run import Run
from rienda.forge.hosting import inert

T = TypeVar("T", Frame, Design)


async def flow(run: Run) -> NoReturn:
    """It ends by raising Halt, also when it has merged."""
    start = run.start.base
    frame = await _agreed(run, "frame", lambda notes: run.ask("frame", start, Frame, to_mend=notes), wording.frame)
    if not rules.may_build(frame.risks):
        raise Halt("failed", "nothing is built without a register of the four risks")
    design = await _agreed(
        run,
        "design",
        lambda notes: run.ask("design", start, Design, frame=frame, to_mend=notes),
        lambda design: f"{wording.frame(frame)}\n\n{wording.design(design)}",
    )
    rework, setbacks, turns = Rework(start=start), 0, count()
    while True:
        outcome: str | Rework = await _build(run, frame, design, rework, next(turns))
        while isinstance(outcome, str):  # a head: the builder's, or one that somebody has pushed since
            proof = await _test(run, frame, design, rework, outcome)
            outcome = proof if isinstance(proof, Rework) else await _deliver(run, proof, next(turns))
        rework, setbacks = outcome, setbacks + (not outcome.by_person)
        if setbacks >= run.base.settings.rounds:
            await run.say(wording.given_up(setbacks, rework.notes))
            raise Halt("failed", "\n".join(rework.notes))


async def _agreed(
    run: Run, phase: rules.Phase, work: Callable[[list[str]], Awaitable[T]], shown: Callable[[T], str]
) -> T:
    notes: list[str] = []
    while True:
        result = await work(notes)
        if not (note := await objection_to(run, phase, (result, notes), shown(result))):
            return result
        notes = [*notes, f"Of this: {shown(result)}\nA person says: {note}"]


async def _build(run: Run, frame: Frame, design: Design, rework: Rework, turn: int) -> str:
    async def work() -> str:
        message = f"{inert.line(run.issue.title)}\n\nBuilt by the rienda factory, for the issue {run.issue.key}.\n"
        commit = await run.crew.build(
            run.base, rework, message, issue=wording.issue(run.issue), frame=frame, design=design
        )
        await run.factory.clone.keep(commit, run.start.branch)
        return commit

    return await run.step("build", (design, rework, turn), str, work)


async def _test(run: Run, frame: Frame, design: Design, task: Rework, head: str) -> Proof | Rework:
    """Code judges first, and no opinion overrides it."""

    def back(*notes: str, by_person: bool = False) -> Rework:
        return Rework(start=head, notes=notes, by_person=by_person)

    diff = await run.diff(head)
    exposure, patch, change = run.base.exposure(diff), wording.patch(diff), wording.change(head, diff)
    if not diff.files:
        return back("No file has changed.")
    if exposure.locked:
        rule = f"Only a person may change {', '.join(exposure.locked)}"
        if head == run.published:
            raise Halt("waiting", f"{rule}, and merge that: the pull request does so now.")
        return replace(task, notes=(*task.notes, f"{rule}. That work was dropped; do it without."), by_person=False)
    if note := await objection_to(run, "build", head, change):
        return back(note, by_person=True)
    if (checks := await run.check(head)).green_on != head:
        return back(*checks.failures)
    if not (tested := await run.ask("test", head, Opinion, frame=frame, diff=patch)).approves:
        return back(tested.summary, *tested.findings)
    if note := await objection_to(run, "test", (head, tested), f"{change}\n\n{wording.tested(checks, tested)}"):
        return back(note, by_person=True)
    if not exposure.sensitive:
        return Proof(frame, design, checks, tested)
    if not (security := await run.ask("security", head, Opinion, touches=exposure.sensitive, diff=patch)).approves:
        return back(security.summary, *security.findings)
    if note := await objection_to(run, "security", head, f"{change}\n\n{wording.secured(exposure, security)}"):
        return back(note, by_person=True)
    return Proof(frame, design, checks, tested, security, cleared_on=head)


async def _deliver(run: Run, proof: Proof, turn: int) -> str | Rework:
    forge, head, branch = run.forge, proof.checks.commit, run.start.branch
    diff, author = await run.diff(head), run.base.settings.attribution.pull_request
    delivery = await run.ask("deliver", head, Delivery, design=proof.design, diff=wording.patch(diff))
    title = inert.line(delivery.title)
    body = wording.pull_request(run.issue, run.autonomy, proof, delivery, run.base.exposure(diff))
    if note := await objection_to(run, "deliver", (head, delivery), f"{inert.block(title)}\n\n{body}"):
        return Rework(start=head, notes=(note,), by_person=True)

    async def publish() -> int:
        await forge.push(head, branch, replacing=run.published, by=author)
        pull = await forge.open_pull(branch, title, body, by=author)
        if (pull.title, pull.body) != (title, body):
            await forge.describe(pull.number, title, body, by=author)
        return pull.number

    number = await run.step("pull request", (head, turn), int, publish)
    outcome = await land(run, number, proof, body, turn)
    run.published = outcome if isinstance(outcome, str) else head
    return outcome
