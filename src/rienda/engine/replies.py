"""Gets the model's next reply, through whatever a retry or more room can cure."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rienda.core.compaction import Reset
from rienda.core.events import ReasoningDelta, TextDelta
from rienda.core.messages import AssistantMessage, Call, Part, Text, UserMessage
from rienda.engine.output import Bounds
from rienda.engine.requests import Requests
from rienda.engine.setup import Setup
from rienda.engine.watching import Retry, Stopped, Watch
from rienda.models.contract import Draft, ModelError
from rienda.policy.limits import Budget, usable
from rienda.state.journal import new_id

if TYPE_CHECKING:
    from rienda.engine.compaction.chain import Compactor

_MOST_STOPS = 3  # of one reply, by watchers of the stream


class Replies:
    """For one run. `on_sent` is called as each request leaves, when there is time to do other things."""

    def __init__(self, setup: Setup, budget: Budget, bounds: Bounds, on_sent: Callable[[], None]) -> None:
        self._setup, self._session, self._model = setup, setup.session, setup.model
        self._budget, self._bounds, self._on_sent = budget, bounds, on_sent
        self._requests = Requests(setup, setup.model, budget, bounds)
        self._meter = until.meter(setup) if (until := setup.hooks.until()) else None
        if self._meter:
            budget.on_delegation = self._meter.start_request

    async def next(self, deliver: Callable[[], bool]) -> AssistantMessage:
        """Making room takes time, so `deliver` then lets in what has arrived, and says whether anything had."""
        self._budget.start_turn()
        if self._meter:
            self._meter.start_request(self._budget.usage)
        while (window := self._model.context) and self._session.context.exceeds(usable(window)):
            await self._compactor.relieve(window)
            if not deliver():
                break
        failures: list[ModelError] = []
        stopped = 0
        while True:
            said: list[str] = []
            watch = Watch(self._setup.hooks, active=stopped < _MOST_STOPS)
            draft = self._draft(said, watch)
            try:
                await self._requests.send(self._session.context, draft)
                watch.finish(draft.parts)
            except Stopped as stop:
                stopped += 1
                self._void(draft, stop.retry)
            except asyncio.CancelledError:
                if draft.received or draft.usage:
                    self._record(draft, (Text("".join(said)),) if said else ())
                raise
            except ModelError as error:
                failures.append(error)
                await self._recover(failures, draft)
                if error.kind == "overflow":
                    deliver()
            else:
                self._budget.turns += 1
                return self._record(draft, self._with_unique_ids(draft.parts))

    @cached_property
    def _compactor(self) -> Compactor:
        from rienda.engine.compaction.chain import Compactor

        return Compactor(self._setup, self._budget, self._bounds)

    def _draft(self, said: list[str], watch: Watch) -> Draft:
        def on_text(text: str) -> None:
            said.append(text)
            self._session.emit(TextDelta(text=text))
            watch.text(text)

        return Draft(
            self._on_sent,
            on_text,
            lambda text: self._session.emit(ReasoningDelta(text=text)),
            on_notice=self._session.notify,
            on_arguments=watch.arguments,
        )

    def _void(self, draft: Draft, retry: Retry) -> None:
        """The model never sees the reply again, but it is paid for."""
        usage = self._requests.charge(self._session.context, draft)
        self._requests.record_failure(ModelError(retry.reason), usage, retry_in=0.0)
        self._session.record(UserMessage(text=retry.message, source="harness"))
        if self._meter:
            self._meter.start_request(self._budget.usage)

    def _record(self, draft: Draft, parts: tuple[Part, ...]) -> AssistantMessage:
        usage, estimated = self._requests.charge(self._session.context, draft), draft.usage is None
        reply = AssistantMessage(parts=parts, model=self._model.name, stop=draft.stop, usage=usage, estimated=estimated)
        return self._session.record(reply)

    def _with_unique_ids(self, parts: tuple[Part, ...]) -> tuple[Part, ...]:
        """Some servers leave out call ids, or start them again with every reply."""
        earlier, here, unique = self._session.context.call_ids, set[str](), list[Part]()
        for part in parts:
            if isinstance(part, Call):
                if not part.id or part.id in earlier or part.id in here:
                    part = replace(part, id=f"call_{new_id()}")
                here.add(part.id)
            unique.append(part)
        return tuple(unique)

    async def _recover(self, failures: list[ModelError], draft: Draft) -> None:
        """Returns when the request is worth sending again, and raises if it is not. Each cure is tried once."""
        error, usage = failures[-1], self._requests.charge(self._session.context, draft)
        first_of_its_kind = sum(failure.kind == error.kind for failure in failures) == 1
        if error.kind == "overflow":
            self._requests.record_failure(error, usage, retry_in=0.0 if first_of_its_kind else None)
            if not (first_of_its_kind and await self._compactor.recover()):
                raise self._compactor.full(self._bounds.redact(str(error)))
        elif first_of_its_kind and error.kind == "rejected" and (reset := self._cure(error)):
            self._requests.record_failure(error, usage, retry_in=0.0)
            self._session.record(reset)
        else:
            await self._requests.await_retry(failures, usage)

    def _cure(self, error: ModelError) -> Reset | None:
        """Any reset drops the earlier reasoning, which a provider may refuse, as when another account's key is used."""
        if re.search("(?i)signature.*thinking|thought.?signature|encrypted.content", str(error)):
            return Reset(reason="the provider rejected earlier reasoning")
        return (
            Reset(reason="the provider rejected an image", drop_images=True) if self._blames_an_image(error) else None
        )

    def _blames_an_image(self, error: ModelError) -> bool:
        messages = self._session.context.messages
        shown = [at for at, m in enumerate(messages) if not isinstance(m, AssistantMessage) and m.images]
        if not shown:
            return False
        is_new = not any(isinstance(message, AssistantMessage) for message in messages[shown[-1] :])
        return is_new or bool(re.search("image|vision|modal", str(error), re.IGNORECASE))
