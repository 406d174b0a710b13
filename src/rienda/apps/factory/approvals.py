"""A person's word. It is given on the forge, names exactly what it is about, and goes into the record."""

from rienda.apps.factory import rules, wording
from rienda.apps.factory.factory import Factory
from rienda.apps.factory.record import Halt, Request
from rienda.apps.factory.run import Run
from rienda.forge.hosting.contract import Account


async def objection_to(run: Run, phase: rules.Phase, subject: object, text: str) -> str | None:
    """None if the work may go on, or else a person's note. Raises Halt while their answer is missing."""
    request, key = Request(phase, run.digest(phase, subject), text), run.issue.key
    if (answer := run.recall("answer", request.digest, rules.Answer)) is None:
        if not rules.needs_approval(run.autonomy.level, phase):
            return None
        await run.heed()
        await run.say(wording.waiting(key, request))
        answer = await run.answer_to(request.digest)
        if answer is None:
            halt = Halt("waiting", f"for a person to approve the {wording.noun(phase)}", request)
            if not await run.confirmed_at_terminal(halt, f"Approve this {wording.noun(phase)}?"):
                raise halt
            await answer_request(run.factory, key, request)
            answer = rules.Answer(await run.factory.person())
        if not answer.note:
            run.factory.record.enable(answer.by, f"the {wording.noun(phase)} {request.digest}", key)
        run.remember("answer", request.digest, answer)
    return answer.note or None


async def answer_request(factory: Factory, issue: str, request: Request, note: str = "") -> None:
    """As the person who gave the command."""
    text = f"/revise {request.digest} {note}" if note else f"/approve {request.digest}"
    await factory.forge.comment(issue, text, by="person")


async def put_label(factory: Factory, issue: str, pull: int, head: str, account: Account, *, by_loop: bool) -> None:
    """For the person who gave the command. The record names them, whichever account the label comes from."""
    person = await factory.named_person("the merge label")
    if by_loop:
        factory.record.enable(person, f"the loop to label {head}, by being present", issue)
    factory.record.enable(person, merge_of(head), issue)
    await factory.forge.label(pull, rules.MERGE_LABEL, head=head, by=account)


def merge_of(head: str) -> str:
    return f"the merge of {head}"
