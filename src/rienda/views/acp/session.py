"""One of an editor's sessions: its prompts, its dialogs and its updates."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Literal, TypeVar

from acp import Client

from rienda import Answer
from rienda.core.entries import ApprovalRequest, Question, Result
from rienda.core.errors import RiendaError
from rienda.core.events import Event, Notice
from rienda.core.messages import AssistantMessage
from rienda.harness.agent import Agent
from rienda.harness.settings import Settings
from rienda.views.acp import calls, dialogs
from rienda.views.acp.choices import Choices
from rienda.views.acp.content import Said
from rienda.views.acp.updates import Updates
from rienda.views.acp.wire import Json, Wire
from rienda.views.commands import Compact
from rienda.views.desk import Desk
from rienda.views.driver import Driver
from rienda.views.work import Settled, Work

T = TypeVar("T")
StopReason = Literal["end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled"]

_REASONS: dict[str, StopReason] = {"truncated": "max_tokens", "refused": "refusal"}
_COMPACT = {"compact": "replace earlier messages with a summary; words after it direct the summary"}


class Turn:
    """From a prompt to its response. It ends when all work has settled, or a question needs a typed answer."""

    def __init__(self) -> None:
        self.over = asyncio.Event()
        self.reason: StopReason = "end_turn"
        self.errors: list[str] = []
        self.cancelled = False

    def hear(self, event: Event) -> None:
        match event:
            case AssistantMessage():
                self.reason = _REASONS.get(event.stop, "end_turn")
            case Result(status="limit"):
                self.reason = "max_turn_requests"
            case Result(status="error") if self.reason == "end_turn":
                self.errors.append(event.reason)
            case Settled():
                self.errors += event.errors
                self.over.set()


class EditorSession:
    def __init__(
        self, agent: Agent, desk: Desk, editor: Client, wire: Wire, settings: Settings, has_forms: bool
    ) -> None:
        self.agent, self.id = agent, agent.state.session
        self._desk, self._editor, self._wire, self._has_forms = desk, editor, wire, has_forms
        self._cwd, self._settings = agent.state.cwd, settings
        self._work = Work(lambda: agent)
        self._driver, self._updates = Driver(self._work, desk), Updates(self._cwd, agent.history.blob)
        self.choices = Choices(agent)
        self.early_notices: list[Notice] = []  # from before the editor knew the session
        self._turn = Turn()
        self._turn.over.set()
        self._typed: asyncio.Future[str] | None = None  # the answer to a question, which the next prompt gives
        self._finding_models: asyncio.Task[None] | None = None

    def begin(self) -> None:
        """Once the editor knows the session's id."""
        if self._finding_models is None:
            self._finding_models = asyncio.create_task(self._find_models())
            self.agent.subscribe(self._hear)
            self.agent.subscribe(self._wire.feed.listener(self._show, self.agent.history.entry))
            self._work.listeners.append(self._hear)
            self._desk.attach(self._approve, self._ask)
            self.send(self._updates.remark(notice.text) for notice in self.early_notices)
            self.agent.warm_up()
        offered = (self.agent.extensions.commands | _COMPACT).items()
        commands = [{"name": name, "description": help, "input": {"hint": ""}} for name, help in offered]
        self.send([{"sessionUpdate": "available_commands_update", "availableCommands": commands}, *self._usage()])

    async def replay(self) -> None:
        updates = Updates(self._cwd, self.agent.history.blob)
        for entry in self.agent.history.entries():
            self.send(updates.replayed(entry))
            if self._wire.feed.behind:
                await self._wire.feed.caught_up()
        self.send(updates.unfinished())

    async def prompt(self, said: Said) -> StopReason:
        """One that comes while another is under way steers the run, and both end together."""
        turn = Turn() if self._turn.over.is_set() else self._turn
        self._updates.begin_turn()
        if self._typed and not self._typed.done():
            self._typed.set_result("\n\n".join((*said.attached, said.words)))
        elif found := re.fullmatch(r"/compact(?:\s+(.*))?", said.words, re.DOTALL):
            self._driver.require_rest(Compact())
            self._work.start("Compacting", self.agent.window.compact(found[1] or ""))
        else:
            self._driver.require_known(said.words)
            self._driver.send(said.words, attached=said.attached, images=said.images)
        self._turn = turn
        try:
            await turn.over.wait()
        except asyncio.CancelledError:
            self.cancel()
            raise
        if turn.errors and not turn.cancelled:
            raise RiendaError("\n".join(turn.errors))
        return "cancelled" if turn.cancelled else turn.reason

    def cancel(self) -> None:
        self._turn.cancelled = True
        self._not_sent(self._work.stop())

    async def close(self) -> None:
        self.cancel()
        if self._finding_models:
            self._finding_models.cancel()
        await self._work.settled()
        await self.agent.close()

    def send(self, updates: Iterable[Json]) -> None:
        """`updates` is read when its turn in the feed comes."""
        self._wire.feed.put(lambda: self._write(updates))

    async def _find_models(self) -> None:
        """It reads the catalogue and asks the person's own servers, which no first prompt should wait for."""
        await self.choices.find_models(self._settings)
        self.send(self.choices.changes())

    def _write(self, updates: Iterable[Json]) -> None:
        for update in updates:
            self._wire.update(self.id, update)

    def _show(self, event: Event) -> None:
        self._write(self._updates.live(event))

    def _hear(self, event: Event) -> None:
        self._turn.hear(event)
        self.choices.hear(event)
        if isinstance(event, Settled):
            self._not_sent(event.unsent)
        if event.type in ("assistant", "compaction"):
            self.send(self._usage())
        if event.type in ("user", "run_end", "agent_settled"):  # not at a plan's record: the mode follows it later
            self.send(self.choices.changes())

    def _usage(self) -> list[Json]:
        state = self.agent.state
        cost = {} if state.usage.cost is None else {"cost": {"amount": state.usage.cost, "currency": "USD"}}
        update = {"sessionUpdate": "usage_update", "used": state.tokens, "size": state.window, **cost}
        return [update] if state.window else []

    def _not_sent(self, texts: Iterable[str]) -> None:
        self.send(self._updates.remark(f"Not sent: {text}") for text in texts)

    async def _approve(self, request: ApprovalRequest) -> Answer:
        await self._wire.feed.caught_up()
        call_id = request.call_id if request.call_id in self._updates.open_calls and not request.child else request.id
        call = calls.to_approve(request, call_id, self._cwd)
        return await self._about(call, dialogs.approve(self._editor, self.id, request, call), lambda got: got.allowed)

    async def _ask(self, question: Question) -> str | None:
        await self._wire.feed.caught_up()
        if self._has_forms:
            return await dialogs.fill_in(self._editor, self.id, question)
        if not question.options:
            return await self._next_prompt(question)
        call = calls.heading(question.id, "question:", question.text) | {"content": [calls.output(question.text)]}
        return await self._about(call, dialogs.choose(self._editor, self.id, question, call), bool)

    async def _next_prompt(self, question: Question) -> str | None:
        """Without forms, only a prompt can carry text, so the turn ends while the run waits."""
        if self._typed and not self._typed.done():
            return None
        parts = question.text, question.draft, "Your next message is the answer."
        self._write([self._updates.remark("\n\n".join(filter(None, parts)))])
        self._typed = asyncio.get_running_loop().create_future()
        self._turn.over.set()
        return await self._typed

    async def _about(self, call: Json, dialog: Awaitable[T], granted: Callable[[T], bool]) -> T:
        """A permission request needs a tool call. Where the model made none, one stands in while the dialog is up."""
        stands_in, status = call["toolCallId"] not in self._updates.open_calls, "failed"
        if stands_in:
            self._write([self._updates.call(call)])
        try:
            answer = await dialog
            status = "completed" if granted(answer) else status
        except dialogs.Dismissed:
            self.cancel()
            raise asyncio.CancelledError from None
        finally:
            if stands_in:
                self.send(self._updates.end(call["toolCallId"], status))
        return answer
