"""From an open pull request to a merge: the two keys, and the checks on what the base branch would become."""

import contextlib
from functools import partial
from time import time

from msgspec.structs import replace

from rienda.apps.factory import rules, wording
from rienda.apps.factory.approvals import merge_of, put_label
from rienda.apps.factory.record import Done, Halt, Request
from rienda.apps.factory.results import Proof, Rework
from rienda.apps.factory.reviewing import review
from rienda.apps.factory.run import Run
from rienda.forge.hosting.contract import Actor, Ci, Label, Moved, Pull, Refused

_TRIES = 5  # while others keep moving a branch
_CI_SECONDS = 600  # for its first word. After that, no job is taken to apply to the commit


async def land(run: Run, number: int, proof: Proof, body: str) -> str | Rework:
    """Returns a new head that somebody has pushed, or work for the builder. Otherwise it raises Halt."""
    for _ in range(_TRIES):
        with contextlib.suppress(Moved):
            return await _land(run, number, proof, body)
    raise Halt("error", "the branches kept moving while it tried to merge")


async def _land(run: Run, number: int, proof: Proof, body: str) -> str | Rework:
    factory, head = run.factory, proof.checks.commit
    await run.heed()
    run.base = await factory.base()
    pull = require_open(await run.forge.pull(number))
    if pull.head != head:
        return run.note_published(pull.head)
    evidence = await _evidence(run, pull, proof)
    if await _is_ours_to_review(run, evidence):
        inputs = head, evidence.reviews
        await run.step("review", inputs, object, lambda: review(factory, run.crew, run.base, pull, run.issue))
        evidence = await _evidence(run, pull, proof)
    if rework := await _sent_back(run, evidence):
        return rework
    request = Request("merge", head, f"{wording.change(head, await run.diff(head))}\n\n{body}")
    if missing := rules.obstacles(evidence):
        await _label_or_wait(run, pull, evidence, Halt("ready", wording.missing(pull, missing), request))
    async with factory.merging:
        return await _merge(run, pull, proof, request)


async def _label_or_wait(run: Run, pull: Pull, evidence: rules.Evidence, waiting: Halt) -> None:
    settings, key, present = run.base.settings, run.issue.key, await run.starter_is_present()
    by_loop = rules.loop_may_label(run.autonomy.level, settings.label_when_present, present, evidence)
    if not by_loop:
        await run.say(wording.ready(key, pull))
        only_the_label = rules.obstacles(evidence) == ["label"]
        if not (only_the_label and await run.confirmed_at_terminal(waiting, f"Merge it into {pull.base}?")):
            raise waiting
    await run.heed()
    await put_label(run.factory, key, pull.number, pull.head, settings.attribution.label, by_loop=by_loop)


async def _merge(run: Run, pull: Pull, proof: Proof, request: Request) -> Rework:
    clone, head = run.factory.clone, pull.head
    run.base = await run.factory.base()
    onto = run.base.commit
    merged, conflicts = await clone.merged(onto, head, f"Merge {pull.base}\n")
    notes = tuple(f"Resolve the conflict with {pull.base} in {path}." for path in conflicts)
    if notes := notes or await _strays(run, head, merged) or (await run.check(merged)).failures:
        return Rework(start=merged, notes=notes, parents=() if merged == head else (head, onto))
    await run.heed()
    evidence = await _evidence(run, pull, proof)  # afresh: the checks took time, and a key may have been taken back
    if missing := rules.obstacles(evidence):
        raise Halt("ready", wording.missing(pull, missing), request)
    assert evidence.label
    run.factory.record.enable(evidence.label.by.name, merge_of(head), run.issue.key)
    merge = partial(run.forge.merge, pull.number, head=head, onto=onto, by=run.base.settings.attribution.pull_request)
    try:
        await run.step("merge", (head, onto), None, merge)
    except Refused as refusal:
        raise Halt("ready", f"{refusal}\nOnce that is settled: rienda factory merge {run.issue.key}", request) from None
    raise _ended(replace(pull, state="merged"))


async def _strays(run: Run, head: str, merged: str) -> tuple[str, ...]:
    """Git carries a change along to where the base branch has moved its file, and the floor has not seen that path."""
    judged = {file.path for file in (await run.diff(head)).files}
    strays = (file.path for file in (await run.diff(merged)).files if file.path not in judged)
    return tuple(f"The base branch has moved a file to {path}. See that the change still fits." for path in strays)


def require_open(pull: Pull) -> Pull:
    if pull.state != "open":
        raise _ended(pull)
    return pull


def _ended(pull: Pull) -> Halt:
    if pull.state == "merged":
        return Halt("merged", f"pull request {pull.number} is in {pull.base}")
    return Halt("closed", f"pull request {pull.number} was closed without a merge")


async def _evidence(run: Run, pull: Pull, proof: Proof) -> rules.Evidence:
    forge, settings = run.forge, run.base.settings
    reviewer = await forge.identity(settings.attribution.approvals)
    return rules.Evidence(
        head=pull.head,
        author=pull.author,
        reviewer=settings.reviewer or (reviewer.name if reviewer else ""),
        risks=proof.frame.risks,
        exposure=await run.exposure(pull.head),
        green_on=proof.checks.green_on,
        secure_on=proof.checks.commit if proof.security and proof.security.approves else None,
        cleared_on=proof.cleared_on,
        draft=pull.draft,
        ci=await _ci(run, pull.head),
        reviews=tuple(await forge.reviews(pull.number)),
        label=await _label(run, pull),
    )


async def _ci(run: Run, head: str) -> Ci:
    """Just after a push, CI that has yet to report looks like none. So for a while, its files are believed."""
    ci = await run.forge.ci(head)
    pushed = max(done.time for done in run.journal.attempt(Done) if done.step == "published")
    is_due = run.factory.github and run.base.has_ci and time() < pushed + _CI_SECONDS
    return Ci("pending") if ci.state == "none" and is_due else ci


async def _label(run: Run, pull: Pull) -> Label | None:
    """One from the agent's account is a person's only if the record says that it was put for them."""
    label = next((label for label in await run.forge.labels(pull.number) if label.name == rules.MERGE_LABEL), None)
    agent = await run.forge.identity("agent") if run.base.settings.attribution.label == "agent" else None
    people = run.factory.record.who_enabled(merge_of(pull.head), run.issue.key)
    if label and agent and label.by.name == agent.name and people:
        return replace(label, by=Actor(people[-1], is_person=True, may_write=True))
    return label if label and rules.speaks_for_a_person(label.by, run.base.settings) else None


async def _is_ours_to_review(run: Run, evidence: rules.Evidence) -> bool:
    """Without the reviewer's credential, `rienda factory review` does it wherever that is kept."""
    own = await run.forge.identity(run.base.settings.attribution.approvals)
    is_the_reviewer = own is not None and own.name.casefold() == evidence.reviewer.casefold()
    return is_the_reviewer and rules.verdict_of(evidence.reviewer, evidence.head, evidence.reviews) is None


async def _sent_back(run: Run, evidence: rules.Evidence) -> Rework | None:
    """Only the reviewer, CI and people with the right are heard: anybody can write a review."""
    head, reviews = evidence.head, evidence.reviews
    people = (rules.verdict_of(name, head, reviews) for name in sorted({r.by.name for r in reviews if r.by.has_right}))
    notes = [
        r.text or "A person asks for changes."
        for r in people
        if r and not r.approves and r.by.name != evidence.reviewer
    ]
    if (answer := await run.answer_to(head)) and answer.note:
        notes.append(answer.note)
    if notes:
        return Rework(start=head, notes=tuple(notes), by_person=True)
    if (verdict := rules.verdict_of(evidence.reviewer, head, reviews)) and not verdict.approves:
        return Rework(start=head, notes=(verdict.text,))
    if evidence.ci.state == "failed":
        return Rework(start=head, notes=(f"CI fails: {', '.join(evidence.ci.failures)}",))
    return None
