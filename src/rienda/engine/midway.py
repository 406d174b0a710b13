"""What a command turns out to need while it runs, such as a connection. The gate judges that like any call."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec.structs import replace

from rienda.core.effects import Connect, Effect, Transfer
from rienda.core.text import scrub
from rienda.engine.permissions import Permissions
from rienda.environment.sandbox import Sandbox, Supervisor
from rienda.environment.services import ANYWHERE
from rienda.policy.endpoints import rule_for_connection, spelled
from rienda.policy.gate import Decision, decide

Settle = Callable[[Decision, str, str, str], Coroutine[Any, Any, str | None]]
Question = asyncio.Task[str | None]


class Midway(Supervisor):
    """For one run. Making one puts it in charge of the sandbox."""

    def __init__(
        self,
        sandbox: Sandbox,
        permissions: Permissions,
        settle: Settle,
        attended: bool,
        notify: Callable[[str], object] = str,
    ) -> None:
        self._sandbox, self._permissions, self._settle, self._attended = sandbox, permissions, settle, attended
        self._connections: dict[str, Question] = {}  # this command's, by what they are about
        self._open: set[Question] = set()
        self._closed = False
        self._notify = notify
        sandbox.supervisor = self
        local = [e for rule in permissions.policy.allow for e in rule.endpoints if e.is_local]
        if not attended and all(endpoint.ports for endpoint in local):
            sandbox.fix_ports([port for endpoint in local for port in endpoint.ports])

    async def close(self) -> None:
        """Withdraws the open questions. From now on a job that outlives the run gets only what the rules allow."""
        self._closed = True
        for question in self._open:
            question.cancel()
        await asyncio.gather(*self._open, return_exceptions=True)

    def on_command(self) -> None:
        """An answer lasts for one command, and a question for as long as anything runs that could use the answer."""
        if self._sandbox.activity.has_jobs or self._sandbox.activity.sealed_programs:
            self._connections = {subject: task for subject, task in self._connections.items() if not task.done()}
            return
        self._connections.clear()
        for question in self._open:
            question.cancel()

    async def vouch(self, names: str, contents: str) -> bool:
        """No rule can answer this."""
        reason = f"{names} changed while a background job ran, which was ended. Allow it only if the change is your own"
        question = Decision("ask", "protected", reason, "make the change while no job runs")
        asks = self._attended and not self._closed
        return asks and await self._settle(question, "sandbox", f"keep {names}", scrub(contents)) is None

    def notify(self, text: str) -> None:
        self._notify(text)

    def foresee(self, effect: Effect) -> str:
        return self._decide(effect).verdict

    def _decide(self, effect: Effect) -> Decision:
        return decide(self._permissions.policy, self._sandbox.boundary, "sandbox", [effect], None)

    async def gate(self, effect: Effect) -> str | None:
        decision = self._decide(effect)
        if isinstance(effect, Connect):
            subject, decision = await self._in_full(effect, decision)
        if decision.verdict == "allow":
            return None
        if self._closed:
            return f"Denied: {decision.reason}, and no run is under way."
        if isinstance(effect, Connect):
            question = self._connections.get(subject) or self._put(decision, "network", subject)
            self._connections[subject] = question
        elif isinstance(effect, Transfer):
            question = self._put(decision, "git", f"{effect.direction} {effect.remote}", effect.preview)
        else:
            question = self._put(decision, "sandbox", decision.reason)
        await asyncio.wait([question])
        return f"Denied: {decision.reason}, and no answer came." if question.cancelled() else question.result()

    def _put(self, decision: Decision, tool: str, subject: str, preview: str = "") -> Question:
        self._open.add(question := asyncio.create_task(self._settle(decision, tool, subject, preview)))
        question.add_done_callback(self._open.discard)
        return question

    async def _in_full(self, connection: Connect, decision: Decision) -> tuple[str, Decision]:
        """All that a yes would open. That is more than one place under Landlock, and for the package registries."""
        policy = self._permissions.policy
        if connection == ANYWHERE:
            reason = "a command needs sockets, and under Landlock that opens every host and local port to it"
            if rule := next((rule for rule in (*policy.deny, *policy.ask) if rule.endpoints), None):
                reason += f", against the rule {rule.text}"
                return "any host or port", Decision("deny", "network", reason, self._sandbox.upgrade)
            return "any host or port", _offering(decision, reason, f"{ANYWHERE.host}:*")
        if (decision.verdict, decision.rule) == ("ask", "network") and self._attended and not self._closed:
            registries = await self._sandbox.registries()
            if spelled(connection) in map(spelled, registries):
                rules = dict.fromkeys(filter(None, map(rule_for_connection, registries)))
                hosts = ", ".join(rule.removeprefix("network(").removesuffix(")") for rule in rules)
                return hosts, _offering(decision, "connecting to your package registries leaves the sandbox", hosts)
        return spelled(connection), decision


def _offering(decision: Decision, reason: str, hosts: str) -> Decision:
    rule = f"network({hosts})"
    return replace(decision, reason=reason, remedy=f'add "{rule}" to policy.allow', suggestion=rule)
