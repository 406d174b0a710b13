"""The public `Responder`: one open model that answers many conversations at once, and keeps none of them."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

from msgspec.structs import replace

from rienda.core.entries import Result, Status
from rienda.core.errors import LimitReached, RiendaError, UsageError
from rienda.core.events import Listener, ReasoningDelta, TextDelta
from rienda.core.messages import AssistantMessage, Prefix, Text, UserMessage
from rienda.core.usage import Usage
from rienda.engine.output import Bounds
from rienda.engine.requests import Requests
from rienda.engine.session import Session
from rienda.engine.setup import Setup
from rienda.harness.bare import ABOUT_MODELS, bare_agent
from rienda.harness.layers import validated
from rienda.models.contract import Draft, Model, ModelError
from rienda.policy.limits import Budget, usable
from rienda.state.context import Context
from rienda.state.journal import Journal

_UNCOUNTED = Usage()


class Responder:
    """Use it with `async with`. It has no tools, and its replies share connections but nothing else.

    Of its surroundings it takes the user's keys, and those of their settings that describe models.
    """

    def __init__(self, model: str | Model | None = None, *, settings: Mapping[str, Any] | None = None) -> None:
        """`settings` has the keys of harness.toml. Its limits hold for each reply."""
        self._model, self._given = model, validated(settings or {}, "settings")
        if others := sorted(self._given.keys() - {*ABOUT_MODELS, "limits"}):
            raise UsageError(f"settings: {others[0]!r} means nothing without tools")
        self._closing = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        agent = await self._closing.enter_async_context(bare_agent(self._model, settings=self._given))
        self._setup, self._bounds = agent._parts, Bounds(agent._parts)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    async def reply(
        self,
        instructions: str,
        messages: Sequence[str],
        listener: Listener,
        *,
        max_characters: int | None = None,
    ) -> Result:
        """`messages` are the person's and the model's by turns, beginning and ending with the person's.

        A failure is a status. A reply that passes `max_characters` is stopped, as `limit`. The oldest exchanges are
        left out if the model has no room for them.
        """
        if len(messages) % 2 == 0:
            raise UsageError("the last message must be the person's")
        reply, seconds = _Reply(self._setup, self._bounds, listener, max_characters), self._setup.limits.seconds
        try:
            async with asyncio.timeout(seconds):
                await reply.get(instructions, messages)
        except TimeoutError:
            return reply.result("limit", f"the limit of {seconds:g} s was reached")
        except RiendaError as error:
            return reply.result("limit" if isinstance(error, LimitReached) else "error", str(error))
        return reply.result("unverified", "no check applied")


class _Reply:
    """A request with its retries and its bill. A whole run would cost several times as much before the first token."""

    def __init__(self, shared: Setup, bounds: Bounds, listener: Listener, most: int | None) -> None:
        # One id for all, since some providers choose their cache by it.
        self._session = Session(Journal.new(session=shared.session.journal.id), shared.session.store, [listener])
        self._budget, self._most = Budget(shared.limits), most
        self._requests = Requests(replace(shared, session=self._session), shared.model, self._budget, bounds)
        self._text = ""

    async def get(self, instructions: str, messages: Sequence[str]) -> None:
        requests, failures = self._requests, list[ModelError]()
        while True:
            context, window = _context(instructions, messages), requests.model.context
            if window and len(messages) > 1 and context.exceeds(usable(window)):
                messages = messages[2:]
                continue
            self._text, draft = "", Draft(lambda: None, self._say, self._think, on_notice=self._session.notify)
            try:
                try:
                    await requests.send(context, draft)
                finally:
                    usage = requests.charge(context, draft)
            except ModelError as error:
                if error.kind == "overflow" and len(messages) > 1:
                    requests.record_failure(error, usage, retry_in=0.0)
                    messages = messages[len(messages) // 4 * 2 or 2 :]
                else:
                    failures.append(error)
                    await requests.await_retry(failures, usage)
            else:
                self._budget.turns = 1
                return _require_whole(draft)

    def result(self, status: Status, reason: str) -> Result:
        return Result(
            status=status,
            reason=reason,
            text=self._text,
            session=self._session.journal.id,
            turns=self._budget.turns,
            changed=[],
            files=[],
            denied=[],
            checks=[],
            usage=self._budget.usage,
            sandbox=None,
            warnings=[],
        )

    def _say(self, text: str) -> None:
        allowed = text if self._most is None else text[: self._most - len(self._text)]
        self._text += allowed
        self._session.emit(TextDelta(text=allowed))
        if allowed != text:
            raise LimitReached(f"the reply passed {self._most:,} characters")

    def _think(self, text: str) -> None:
        self._session.emit(ReasoningDelta(text=text))


def _context(instructions: str, messages: Sequence[str]) -> Context:
    said = (
        AssistantMessage(parts=(Text(text),), model="", stop="done", usage=_UNCOUNTED, estimated=True)
        if at % 2
        else UserMessage(text=text)
        for at, text in enumerate(messages)
    )
    return Context([Prefix(system=instructions.strip(), tools=()), *said])


def _require_whole(draft: Draft) -> None:
    if draft.stop == "refused":
        raise RiendaError("the model declined to go on, or its provider's filter stopped the reply")
    if draft.stop == "truncated":
        raise LimitReached("the reply hit the model's output limit")
