"""The loop: ask the model, run its calls, and let it finish only when nothing objects."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rienda.core.choices import Mode
from rienda.core.errors import LimitReached, RiendaError
from rienda.core.messages import AssistantMessage, UserMessage
from rienda.engine.calls import Calls
from rienda.engine.modes import announcement
from rienda.engine.replies import Replies
from rienda.engine.setup import Setup
from rienda.engine.stopping import raise_if_stopped
from rienda.engine.verdict import Verdict
from rienda.instructions.context_files import ContextFiles
from rienda.instructions.prompt import render
from rienda.policy.limits import Repetition

if TYPE_CHECKING:
    from rienda.engine.answers import TypedAnswer

_REPEATING = (
    "You are repeating calls that give the same result. Try something different, or stop and say what is wrong."
)
_GO_ON = "Your reply hit the output limit. Continue from exactly where it stopped."
_MOST_CONTINUATIONS = 3


class Loop:
    """For one run. `text` is the model's latest answer."""

    def __init__(
        self,
        setup: Setup,
        replies: Replies,
        calls: Calls,
        verdict: Verdict,
        context_files: ContextFiles | None,
        answer: TypedAnswer[Any] | None,
    ) -> None:
        self._setup, self._replies, self._calls, self._verdict = setup, replies, calls, verdict
        self._context_files, self._answer = context_files, answer
        self._repetition = Repetition(setup.limits)
        self._mode: Mode | None = None  # that the model was last made to know
        self._pieces: list[str] = []  # of an answer that the output limit has split
        self.text = ""

    async def run(self) -> None:
        hooks = self._setup.hooks
        hooks.running = True
        try:
            await self._turns()
        finally:
            hooks.running = False

    async def _turns(self) -> None:
        inbox = self._setup.inbox
        while True:
            self._deliver()
            for note in await self._setup.hooks.notes("request"):
                self.tell(note)
            raise_if_stopped()
            reply = await self._replies.next(self._deliver)
            if reply.calls:
                await self._act(reply)
            elif objection := await self._objection(reply):
                self.tell(objection)
            elif inbox.steering or inbox.notes:
                continue
            elif inbox.follow_ups:
                inbox.steering.append(inbox.follow_ups.popleft())
            else:
                return

    def tell(self, text: str, files: tuple[str, ...] = ()) -> None:
        """Whatever the harness has to say is one more message, so that nothing already sent changes."""
        self._setup.session.record(UserMessage(text=text, source="harness", files=files))

    def _deliver(self) -> bool:
        """Lets in the messages that are waiting, and returns whether there were any."""
        inbox, record = self._setup.inbox, self._setup.session.record
        waiting = bool(inbox.notes or inbox.steering)
        while inbox.notes:
            record(inbox.notes.popleft())
        while inbox.steering:
            record(inbox.steering.popleft())
            self._repetition.reset()
        while inbox.records:
            record(inbox.records.popleft())
        self._repeat_answer_instruction()
        self._announce_mode()
        for reminder in self._setup.hooks.reminders():
            self.tell(reminder)
        return waiting

    def _announce_mode(self) -> None:
        permissions = self._setup.permissions
        if (mode := permissions.policy.mode) != self._mode or mode != permissions.configured.mode:
            self._mode = mode
            if text := announcement(permissions, self._setup.session.context.messages):
                self.tell(text)

    def _repeat_answer_instruction(self) -> None:
        """A summary cannot stand in for a schema."""
        answer, context = self._answer, self._setup.session.context
        if answer and context.summary and not any(message.text == answer.instruction for message in context.messages):
            self.tell(answer.instruction)

    async def _act(self, reply: AssistantMessage) -> None:
        _require_not_refused(reply)
        self._pieces.clear()
        outcomes = await self._calls.run(reply)
        touched = self._calls.take_touched()
        if self._context_files and (files := [file for path in touched for file in self._context_files.deeper(path)]):
            self.tell(f"These apply to the folders you just touched:\n\n{render(files)}", tuple(f.path for f in files))
        if self._repetition.observe(outcomes):
            self.tell(_REPEATING)

    async def _objection(self, reply: AssistantMessage) -> str | None:
        """Why the model may not finish yet. The checks speak last, so that theirs is the final tree."""
        self._pieces.append(reply.text)
        self.text = "".join(self._pieces)
        _require_not_refused(reply)
        if reply.stop == "truncated":
            if len(self._pieces) > _MOST_CONTINUATIONS:
                raise LimitReached("the model's reply kept hitting its output limit")
            return _GO_ON
        self._pieces.clear()
        if self._setup.inbox.steering:
            return None
        objection = self._answer and self._answer.review(self.text)
        return objection or await self._setup.hooks.finish(reply) or await self._verdict.review()


def _require_not_refused(reply: AssistantMessage) -> None:
    if reply.stop == "refused":
        raise RiendaError(f"{reply.model} declined to go on, or its provider's filter stopped the reply")
