"""Gets the model's next reply, within the budget, through whatever a retry can cure."""

import asyncio
import os
import re
from collections.abc import Callable

from msgspec.structs import replace

from rienda.core.compaction import Reset
from rienda.core.entries import RequestFailed
from rienda.core.errors import LimitReached
from rienda.core.events import ReasoningDelta, TextDelta
from rienda.core.messages import AssistantMessage, Call, Part, Text, ToolResult
from rienda.core.text import to_json
from rienda.core.usage import BYTES_PER_TOKEN, Usage
from rienda.engine.output import Bounds
from rienda.engine.setup import Setup
from rienda.models.contract import Draft, ModelError, Request
from rienda.policy.limits import Budget
from rienda.state.context import Context
from rienda.state.journal import new_id

_FIRST_DELAY, _LONGEST_DELAY, _LONGEST_ASKED_DELAY = 0.5, 30.0, 300.0
_RETRIES_WHEN_UNREACHABLE = 3
_WORTH_PRUNING = 500  # characters
# What a provider may add to the text of a prompt: for an image, around a message, and to explain tools.
_MOST_IMAGE_TOKENS, _FRAMING_TOKENS, _TOOL_PREAMBLE_TOKENS = 5_000, 16, 500


class Replies:
    """For one run. `on_sent` is called as each request leaves, when there is time to do other things."""

    def __init__(self, setup: Setup, budget: Budget, bounds: Bounds, on_sent: Callable[[], None]) -> None:
        self._setup, self._session, self._model = setup, setup.session, setup.model
        self._budget, self._bounds, self._on_sent = budget, bounds, on_sent

    async def next(self) -> AssistantMessage:
        self._budget.start_turn()
        failures: list[ModelError] = []
        while True:
            request, said = self._request(), list[str]()
            draft = self._draft(said)
            try:
                await self._model.respond(request, draft)
            except asyncio.CancelledError:
                if draft.received or draft.usage:
                    self._record(draft, (Text("".join(said)),) if said else ())
                raise
            except ModelError as error:
                failures.append(error)
                await self._recover(failures, draft)
            else:
                self._budget.turns += 1
                return self._record(draft, self._with_unique_ids(draft.parts))

    def _request(self) -> Request:
        context, session = self._session.context, self._session
        return Request(
            context.prefix,
            context.messages,
            context.memo,
            session.journal.id,
            lambda image: session.store.blob(image.digest),
            self._setup.limits.idle_seconds,
            self._affordable_output(),
        )

    def _affordable_output(self) -> int | None:
        """Under a spend limit, the reply gets what is left if the prompt costs the most that it can."""
        if self._setup.limits.usd is None or self._model.tariff is None:
            return None
        tokens = _most_prompt_tokens(self._session.context, self._model.name)
        price = self._model.tariff.price(tokens)
        dearest = max(price.cost(Usage(input=tokens)), price.cost(Usage(cache_write=tokens)))  # a cache can miss
        return self._budget.affordable_output(dearest, price.output / 1e6)

    def _draft(self, said: list[str]) -> Draft:
        def on_text(text: str) -> None:
            said.append(text)
            self._session.emit(TextDelta(text=text))

        return Draft(self._on_sent, on_text, lambda text: self._session.emit(ReasoningDelta(text=text)))

    def _record(self, draft: Draft, parts: tuple[Part, ...]) -> AssistantMessage:
        usage, estimated = self._charge(draft), draft.usage is None
        reply = AssistantMessage(parts=parts, model=self._model.name, stop=draft.stop, usage=usage, estimated=estimated)
        return self._session.record(reply)

    def _charge(self, draft: Draft) -> Usage:
        """A reply that was begun is billed, also if it was cut before the provider said how much."""
        if draft.stop == "interrupted" and not draft.received and draft.usage is None:
            return Usage()
        usage = draft.usage or Usage(input=self._session.context.tokens)
        if draft.usage is None or draft.stop == "interrupted":
            usage = replace(usage, output=max(usage.output, -(-draft.received // BYTES_PER_TOKEN)))
        tariff = self._model.tariff
        usage = replace(usage, cost=tariff.price(usage.prompt).cost(usage) if tariff else None)
        self._budget.charge(usage)
        return usage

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
        """Returns when the request is worth sending again, and raises if it is not."""
        error, usage = failures[-1], self._charge(draft)
        first_of_its_kind = sum(failure.kind == error.kind for failure in failures) == 1
        reset = self._reset_for(error) if first_of_its_kind else None
        delay = 0.0 if reset else _delay(error, len(failures), self._setup.limits.retries)
        message = self._bounds.redact(str(error))
        self._session.record(RequestFailed(error=message, usage=usage, retry_in=delay))
        if delay is None and error.kind == "overflow":
            raise LimitReached(f"the conversation no longer fits in the model's context ({message})")
        if delay is None:
            waiting = f" (it asks for a wait of {error.retry_after:,.0f} s)" if error.retry_after else ""
            raise ModelError(f"{self._model.name}: {message}{waiting}")
        if reset:
            self._session.record(reset)
        await asyncio.sleep(delay)

    def _reset_for(self, error: ModelError) -> Reset | None:
        messages = self._session.context.messages
        last_reply = max((at for at, m in enumerate(messages) if isinstance(m, AssistantMessage)), default=0)
        if error.kind == "overflow":
            heavy = [
                (at, message.call_id)
                for at, message in enumerate(messages)
                if isinstance(message, ToolResult) and (len(message.text) > _WORTH_PRUNING or message.images)
            ]
            pruned = [call for at, call in heavy if at < last_reply] or [call for _, call in heavy]
            return Reset(reason="the context overflowed", pruned=tuple(pruned)) if pruned else None
        shown = [at for at, m in enumerate(messages) if not isinstance(m, AssistantMessage) and m.images]
        about_images = shown and (shown[-1] >= last_reply or re.search("image|vision|modal", str(error), re.IGNORECASE))
        if error.kind == "rejected" and about_images:
            return Reset(reason="the provider rejected an image", drop_images=True)
        return None


def _most_prompt_tokens(context: Context, model: str) -> int:
    """The provider's last count, and a token for each byte since: no text is denser than that."""
    prefix, tokens = context.prefix, 0
    for message in reversed(context.messages):
        if not isinstance(message, AssistantMessage):
            tokens += len(message.text.encode(errors="replace")) + len(message.images) * _MOST_IMAGE_TOKENS
        elif message.model == model and not message.estimated:
            tokens += message.usage.prompt + message.usage.output
            if message.seq > prefix.seq:
                return tokens
            break
        else:
            tokens += len(to_json(message.parts))
        tokens += _FRAMING_TOKENS
    return tokens + len(to_json((prefix.system, prefix.tools))) + _TOOL_PREAMBLE_TOKENS * bool(prefix.tools)


def _delay(error: ModelError, failures: int, retries: int) -> float | None:
    allowed = {"transient": retries, "unreachable": min(retries, _RETRIES_WHEN_UNREACHABLE)}.get(error.kind, 0)
    if failures > allowed:
        return None
    if error.retry_after is not None:
        return error.retry_after if error.retry_after <= _LONGEST_ASKED_DELAY else None
    jitter = 1 - os.urandom(1)[0] / 1024
    return round(min(_LONGEST_DELAY, _FIRST_DELAY * 2.0 ** min(failures - 1, 16)) * jitter, 2)
