"""Puts the gate's questions to a person, one at a time. With nobody to ask, the answer is no."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from rienda.core.effects import Connect, Effect
from rienda.core.entries import ApprovalAnswer, ApprovalRequest, Denial
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.engine.clocks import Clocks
from rienda.engine.permissions import Permissions
from rienda.engine.session import Session
from rienda.environment.sandbox import Sandbox
from rienda.environment.services import ANYWHERE
from rienda.policy.endpoints import rule_for_connection, spelled
from rienda.policy.gate import Decision, decide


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
        self._session, self._approver, self._permissions, self._sandbox = session, approver, permissions, sandbox
        self._asking = asyncio.Lock()
        self.clocks = Clocks()
        self.denied: list[Denial] = []
        self._connections: dict[str, asyncio.Task[str | None]] = {}  # this command's questions, by their reason
        self._open: set[asyncio.Task[str | None]] = set()
        self._closed = False
        if sandbox:
            sandbox.gate, sandbox.on_command = self._gate, self._next_command

    async def close(self) -> None:
        """Withdraws the open questions. From now on a job that outlives the run gets only what the rules allow."""
        self._closed = True
        for question in self._open:
            question.cancel()
        await asyncio.gather(*self._open, return_exceptions=True)

    def _next_command(self) -> None:
        """An answer lasts for one command, and a question for as long as anything runs that could use the answer."""
        self._connections = {reason: task for reason, task in self._connections.items() if not task.done()}
        if self._sandbox and not self._sandbox.busy:
            for question in self._open:
                question.cancel()

    async def _gate(self, effect: Effect) -> str | None:
        """Settles what a command asks for while it runs."""
        assert self._sandbox
        decision = decide(self._permissions.policy, self._sandbox.boundary, "sandbox", [effect], None)
        if isinstance(effect, Connect):
            decision = await self._broadened(effect, decision)
        if decision.verdict == "allow":
            return None
        if self._closed:
            return f"Denied: {decision.reason}, and no run is under way."
        if (question := self._connections.get(decision.reason)) is None:
            tool = "network" if isinstance(effect, Connect) else "git"
            subject = (
                "any host or port"
                if effect == ANYWHERE
                else spelled(effect)
                if isinstance(effect, Connect)
                else decision.reason
            )
            question = asyncio.create_task(self.settle(decision, tool, subject, getattr(effect, "preview", "")))
            self._open.add(question)
            question.add_done_callback(self._open.discard)
            if isinstance(effect, Connect):
                self._connections[decision.reason] = question
        await asyncio.wait([question])
        return (
            f"Denied: {decision.reason}, and the question got no answer." if question.cancelled() else question.result()
        )

    async def _broadened(self, connection: Connect, decision: Decision) -> Decision:
        """Two questions are about more than one place, and must say so: Landlock's, and that of the registries."""
        assert self._sandbox
        policy = self._permissions.policy
        if connection == ANYWHERE:
            reason = "a command needs sockets, and under Landlock that opens every host and local port to it"
            if rule := next((rule for rule in (*policy.deny, *policy.ask) if rule.endpoints), None):
                return Decision("deny", "network", f"{reason}, against the rule {rule.text}", self._sandbox.upgrade)
            return _offering(decision, reason, f"network({ANYWHERE.host}:*)")
        if decision.rule == "network" and decision.verdict == "ask" and self._approver and not self._closed:
            registries = await self._sandbox.registries()
            if connection in registries:
                hosts = ", ".join(dict.fromkeys(rule_for_connection(one)[len("network(") : -1] for one in registries))
                reason = f"connecting to your package registries ({hosts}) leaves the sandbox"
                return _offering(decision, reason, f"network({hosts})")
        return decision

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


def _offering(decision: Decision, reason: str, rule: str) -> Decision:
    return replace(decision, reason=reason, remedy=f'add "{rule}" to policy.allow', suggestion=rule)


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
