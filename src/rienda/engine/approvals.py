"""Puts the gate's questions to a person, one at a time. With nobody to ask, the answer is no."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable

from rienda.core.entries import ApprovalAnswer, ApprovalRequest, Denial
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.engine.clocks import Clocks
from rienda.engine.midway import Midway
from rienda.engine.permissions import Permissions
from rienda.engine.session import Session
from rienda.environment.sandbox import Sandbox
from rienda.policy.gate import Decision


class Answer(Value):
    """The model is told the `note` that comes with a no. `always` saves the request's `suggestion` as a rule."""

    allowed: bool
    note: str = ""
    always: bool = False


Approver = Callable[[ApprovalRequest], Answer | bool | Awaitable[Answer | bool]]


class Approvals:
    """For one run."""

    def __init__(
        self, session: Session, approver: Approver | None, permissions: Permissions, sandbox: Sandbox | None
    ) -> None:
        self._session, self._approver, self._permissions = session, approver, permissions
        self._asking = asyncio.Lock()
        self.clocks = Clocks()
        self.denied: list[Denial] = []
        self._midway = Midway(sandbox, permissions, self.settle, approver is not None) if sandbox else None

    async def close(self) -> None:
        """Nobody is asked anything after this."""
        if self._midway:
            await self._midway.close()

    async def settle(self, decision: Decision, tool: str, subject: str, preview: str = "") -> str | None:
        """None if the call may run, and otherwise what the model is told."""
        if decision.verdict == "allow":
            return None
        unattended = decision.verdict == "ask" and self._approver is None
        refusal = f"Denied: {decision.reason}."
        if unattended:
            refusal = (
                f"{'Blocked' if tool == 'network' else 'Not run'}: {decision.reason}, and nobody is here to approve it."
            )
        elif decision.verdict == "ask" and self._approver:
            async with self._asking:
                answer = await self._ask(self._approver, _question(decision, tool, subject, preview))
            if answer.allowed:
                return None
            declined = f"a connection to {subject}" if tool == "network" else "this call"
            refusal = f"The user declined {declined}. {answer.note}".strip()
        self.denied.append(Denial(tool, subject, decision.rule, decision.reason, decision.remedy, unattended))
        return refusal

    async def _ask(self, approver: Approver, question: ApprovalRequest) -> Answer:
        question = self._session.record(question)
        try:
            with self.clocks.paused():
                given = approver(question)
                given = await given if inspect.isawaitable(given) else given
        except asyncio.CancelledError:
            self._session.record(ApprovalAnswer(request=question.id, allowed=False, note="The question was withdrawn."))
            raise
        except Exception as error:
            self._session.notify(f"The approver failed, which counts as no: {error!r}")
            given = False
        answer = given if isinstance(given, Answer) else Answer(given is True)
        saved = question.suggestion if answer.allowed and answer.always else ""
        self._session.record(ApprovalAnswer(request=question.id, allowed=answer.allowed, note=answer.note, saved=saved))
        try:
            if saved:
                self._permissions.remember(saved)
        except RiendaError as error:
            self._session.notify(f"The rule holds for this session only: {error}")
        return answer


def _question(decision: Decision, tool: str, subject: str, preview: str) -> ApprovalRequest:
    return ApprovalRequest(
        tool=tool,
        subject=subject,
        preview=preview,
        rule=decision.rule,
        reason=decision.reason,
        opens=tuple(dict.fromkeys(f"{grant.access} {grant.opens}" for grant in decision.grants)),
        suggestion=decision.suggestion,
    )
