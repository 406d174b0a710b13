"""Puts the gate's questions to a person, one at a time. With nobody to ask, the answer is no."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rienda.core.entries import ApprovalAnswer, ApprovalRequest, Denial
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.engine.clocks import Clocks
from rienda.engine.midway import Midway
from rienda.engine.permissions import Permissions
from rienda.engine.session import Session
from rienda.environment.sandbox import Sandbox
from rienda.policy.gate import Decision

if TYPE_CHECKING:
    from rienda.engine.setup import Parent


class Answer(Value):
    """The model is told the `note` that comes with a no. `always` saves the request's `suggestion` as a rule."""

    allowed: bool
    note: str = ""
    always: bool = False
    unattended: bool = False  # a no that means that nobody is there any more


Approver = Callable[[ApprovalRequest], Answer | bool | Awaitable[Answer | bool]]


class Approvals:
    """For one run. A child's questions and denials are its `parent`'s too, unless it works in the background."""

    def __init__(
        self,
        session: Session,
        approver: Approver | None,
        permissions: Permissions,
        sandbox: Sandbox | None,
        parent: Parent | None = None,
    ) -> None:
        self._session, self._approver, self._permissions = session, approver, permissions
        self._asking = asyncio.Lock()
        self._parent = parent
        self.clocks: Clocks = parent.calls.approvals.clocks if parent else Clocks()
        self.denied: list[Denial] = []
        attended = approver is not None
        self._midway = Midway(sandbox, permissions, self.settle, attended, session.notify) if sandbox else None

    async def close(self) -> None:
        """Nobody is asked anything after this."""
        if self._midway:
            await self._midway.close()

    async def settle(
        self, decision: Decision, tool: str, subject: str, preview: str = "", call_id: str = "", child: str = ""
    ) -> str | None:
        """None if the call may run, and otherwise what the model is told. `child` names the one whose call it is."""
        if decision.verdict == "allow":
            return None
        if (parent := self._parent) and not parent.background:
            theirs = parent.calls.approvals
            refusal = await theirs.settle(decision, tool, subject, preview, parent.call_id, child or parent.name)
            self.denied += theirs.denied[-1:] if refusal else ()
            return refusal
        reason = f"{decision.reason} (for the subagent {child})" if child else decision.reason
        refusal, unattended = f"Denied: {decision.reason}.", False
        if decision.verdict == "ask" and not parent:
            answer = Answer(False, unattended=True)
            if self._approver:
                question = replace(_question(decision, tool, subject, preview), reason=reason)
                async with self._asking:
                    answer = await self._ask(self._approver, replace(question, call_id=call_id, child=child))
            if answer.allowed:
                return None
            refusal, unattended = _refusal(answer, decision, tool, subject), answer.unattended
        self.denied.append(Denial(tool, subject, decision.rule, reason, decision.remedy, unattended))
        return refusal

    async def settle_gap(self, sandbox: Sandbox, tool: str, command: str) -> str | None:
        """For a command that a person has configured. It runs unasked, unless the sandbox could not hold it."""
        await sandbox.ready()
        gap = sandbox.gap()
        return await self.settle(Decision("ask", "sandbox", gap.reason, gap.remedy), tool, command) if gap else None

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


def _refusal(answer: Answer, decision: Decision, tool: str, subject: str) -> str:
    if answer.unattended:
        return f"{'Blocked' if tool == 'network' else 'Not run'}: {decision.reason}, and nobody is here to approve it."
    declined = f"a connection to {subject}" if tool == "network" else "this call"
    return f"The user declined {declined}. {answer.note}".strip()
