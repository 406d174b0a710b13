"""The way from an issue to a merge. Every pass starts at the top, and skips the steps that the journal holds."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Literal, NoReturn, TypeVar

from msgspec.structs import replace

from rienda.apps.factory import rules, wording
from rienda.apps.factory.approvals import objection_to
from rienda.apps.factory.landing import land
from rienda.apps.factory.record import Halt
from rienda.apps.factory.results import Delivery, Design, Frame, Opinion, Proof, Rework
from rienda.apps.factory.run import Run
from rienda.core.text import to_json
from rienda.forge.hosting import inert

T = TypeVar("T")


async def flow(run: Run) -> NoReturn:
    """It ends by raising Halt, also when it has merged."""
    start = run.start.base
    frame = await _agreed(run, "frame", start, Frame, wording.frame)
    if not rules.may_build(frame.risks):
        raise Halt("failed", "nothing is built without a register of the four risks")
    design = await _agreed(run, "design", start, Design, partial(wording.design, frame), frame=frame)
    task, setbacks, turns = Rework(start=start), 0, count()
    while setbacks < run.base.settings.rounds:
        built = await _build(run, frame, design, task, next(turns))
        outcome: str | Rework = built
        while isinstance(outcome, str):  # a head: the builder's, or one that somebody has pushed since
            outcome = await _try(run, frame, design, task, outcome, next(turns))
        setbacks += not outcome.by_person or built == task.start  # a person's wish is free, unless it was ignored
        task = outcome
    await run.say(wording.given_up(setbacks, task.notes))
    raise Halt("failed", "\n".join(task.notes))


async def _agreed(
    run: Run,
    phase: Literal["frame", "design", "deliver"],
    commit: str,
    output: type[T],
    shown: Callable[[T], str],
    **material: object,
) -> T:
    """The phase's result, once a person has no objection to it."""
    notes: tuple[str, ...] = ()
    while True:
        result = await run.ask(phase, commit, output, **material, to_mend=notes)
        if not (note := await objection_to(run, phase, (commit, result, notes), shown(result))):
            return result
        notes += (f"Of this answer: {to_json(result).decode()}\nA person says: {note}",)


async def _build(run: Run, frame: Frame, design: Design, task: Rework, turn: int) -> str:
    async def work() -> str:
        message = f"{inert.line(run.issue.title)}\n\nBuilt by the rienda factory, for the issue {run.issue.key}.\n"
        commit = await run.crew.build(
            run.base, task, message, issue=wording.issue(run.issue), frame=frame, design=design
        )
        await run.factory.clone.keep(commit, run.start.branch)
        return commit

    return await run.step("build", (design, task, turn), str, work)


async def _try(run: Run, frame: Frame, design: Design, task: Rework, head: str, turn: int) -> str | Rework:
    """A head that has been left behind stays there. Only the last one is judged again, by the settings of the day."""
    outcome: str | Rework | None = run.recall("outcome", (head, turn), str | Rework)
    if outcome is None:
        proof = await _test(run, frame, design, task, head)
        outcome = proof if isinstance(proof, Rework) else await _deliver(run, proof, turn)
        run.remember("outcome", (head, turn), outcome)
    return outcome


async def _test(run: Run, frame: Frame, design: Design, task: Rework, head: str) -> Proof | Rework:
    """Code judges first, and no opinion overrides it."""

    def back(*notes: str, by_person: bool = False) -> Rework:
        return Rework(start=head, notes=notes, by_person=by_person)

    diff = await run.diff(head)
    exposure, patch, change = await run.exposure(head), wording.patch(diff), wording.change(head, diff)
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
    describe = partial(wording.pull_request, run.issue, run.autonomy, proof, await run.exposure(head))
    material = {"design": proof.design, "diff": wording.patch(diff)}
    delivery = await _agreed(
        run, "deliver", head, Delivery, lambda it: f"{inert.block(it.title)}\n\n{describe(it)}", **material
    )
    title, body = inert.line(delivery.title), describe(delivery)

    async def publish() -> int:
        await forge.push(head, branch, replacing=run.published, by=author)
        run.note_published(head)
        pull = await forge.open_pull(branch, title, body, by=author)
        if (pull.title, pull.body) != (title, body):
            await forge.describe(pull.number, title, body, by=author)
        return pull.number

    number = await run.step("pull request", (head, delivery, turn), int, publish)
    return await land(run, number, proof, body)
