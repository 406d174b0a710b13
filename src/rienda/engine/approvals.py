"""Puts the gate's questions to a person. With nobody to ask, the answer is no."""

import inspect
from collections.abc import Awaitable, Callable

from rienda.core.entries import ApprovalAnswer, ApprovalRequest, Denial
from rienda.core.events import Value
from rienda.engine.session import Session
from rienda.policy.gate import Decision


class Answer(Value):
    """A person's answer. The model is told the `note` that comes with a no."""

    allowed: bool
    note: str = ""


Approver = Callable[[ApprovalRequest], Answer | bool | Awaitable[Answer | bool]]


class Approvals:
    """For one run."""

    def __init__(self, session: Session, approver: Approver | None) -> None:
        self._session, self._approver = session, approver
        self.denied: list[Denial] = []

    async def settle(self, decision: Decision, tool: str, subject: str) -> str | None:
        """None if the call may run, and otherwise what the model is told."""
        if decision.verdict == "allow":
            return None
        unattended = decision.verdict == "ask" and self._approver is None
        refusal = f"Denied: {decision.reason}."
        if unattended:
            refusal = f"Not run: {decision.reason}, and nobody is here to approve it."
        elif decision.verdict == "ask":
            if (answer := await self._ask(decision, tool, subject)).allowed:
                return None
            refusal = f"The user declined this call. {answer.note}".strip()
        self.denied.append(Denial(tool, subject, decision.rule, decision.reason, decision.remedy, unattended))
        return refusal

    async def _ask(self, decision: Decision, tool: str, subject: str) -> Answer:
        assert self._approver
        opens = tuple(dict.fromkeys(f"{grant.access} {grant.opens}" for grant in decision.grants))
        question = ApprovalRequest(
            tool=tool,
            subject=subject,
            rule=decision.rule,
            reason=decision.reason,
            opens=opens,
            suggestion=decision.suggestion,
        )
        question = self._session.record(question)
        try:
            given = self._approver(question)
            given = await given if inspect.isawaitable(given) else given
        except Exception as error:
            self._session.notify(f"The approver failed, which counts as no: {error!r}")
            given = False
        answer = given if isinstance(given, Answer) else Answer(given is True)
        self._session.record(ApprovalAnswer(request=question.id, allowed=answer.allowed, note=answer.note))
        return answer
