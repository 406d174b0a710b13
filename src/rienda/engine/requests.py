"""What holds for every request to a model, in the conversation or beside it: the budget, the bill and the retries."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator

from msgspec.structs import replace

from rienda.core.entries import RequestFailed, Spent
from rienda.core.messages import AssistantMessage, Prefix, UserMessage
from rienda.core.text import to_json
from rienda.core.usage import BYTES_PER_TOKEN, Usage
from rienda.engine.output import Bounds
from rienda.engine.setup import Setup
from rienda.models.contract import Draft, Model, ModelError, Request
from rienda.policy.limits import Budget
from rienda.state.context import Context

_FIRST_DELAY, _LONGEST_DELAY, _LONGEST_ASKED_DELAY = 0.5, 30.0, 300.0
_RETRIES_WHEN_UNREACHABLE = 3
# What a provider may add to the text of a prompt: for an image, around a message, and to explain tools.
_MOST_IMAGE_TOKENS, _FRAMING_TOKENS, _TOOL_PREAMBLE_TOKENS = 5_000, 16, 500


class Requests:
    """To one model, within one budget."""

    def __init__(self, setup: Setup, model: Model, budget: Budget, bounds: Bounds) -> None:
        self._session, self._limits = setup.session, setup.limits
        self._budget, self._bounds = budget, bounds
        self.model = model

    async def send(self, context: Context, draft: Draft) -> None:
        """One attempt. Whatever becomes of it, the caller has `draft` charged."""
        async with self._affordable_output(context) as max_output:
            request = Request(
                context.prefix,
                context.messages,
                context.memo,
                self._session.journal.id,
                lambda image: self._session.store.blob(image.digest),
                self._limits.idle_seconds,
                max_output,
            )
            await self.model.respond(request, draft)

    async def aside(self, purpose: str, system: str, text: str) -> Draft:
        """A request outside the conversation. It is paid for like any other, but is no turn and shows no deltas."""
        context, failures = Context([Prefix(system=system, tools=()), UserMessage(text=text)]), list[ModelError]()

        def record(draft: Draft) -> None:
            self._session.record(Spent(purpose=purpose, model=self.model.name, usage=self.charge(context, draft)))

        while True:
            draft = Draft(lambda: None, lambda _: None, lambda _: None, on_notice=self._session.notify)
            try:
                await self.send(context, draft)
            except asyncio.CancelledError:
                if draft.received or draft.usage:
                    record(draft)
                raise
            except ModelError as error:
                failures.append(error)
                await self.await_retry(failures, self.charge(context, draft))
            else:
                record(draft)
                return draft

    def charge(self, context: Context, draft: Draft) -> Usage:
        """A reply that was begun is billed, also if it was cut before the provider said how much."""
        if draft.stop == "interrupted" and not draft.received and draft.usage is None:
            return Usage()
        usage = draft.usage or Usage(input=context.tokens)
        if draft.usage is None or draft.stop == "interrupted":
            usage = replace(usage, output=max(usage.output, -(-draft.received // BYTES_PER_TOKEN)))
        tariff = self.model.tariff
        usage = replace(usage, cost=tariff.price(usage.prompt).cost(usage) if tariff else None)
        self._budget.charge(usage)
        return usage

    def record_failure(self, error: ModelError, usage: Usage, retry_in: float | None) -> RequestFailed:
        return self._session.record(
            RequestFailed(error=self._bounds.redact(str(error)), usage=usage, retry_in=retry_in)
        )

    async def await_retry(self, failures: list[ModelError], usage: Usage) -> None:
        """Records the last failure. Returns when it is time to try again, and raises if waiting cannot help."""
        error = failures[-1]
        delay = _delay(error, len(failures), self._limits.retries)
        message = self.record_failure(error, usage, retry_in=delay).error
        if delay is None:
            waiting = f" (it asks for a wait of {error.retry_after:,.0f} s)" if error.retry_after else ""
            raise ModelError(f"{self.model.name}: {message}{waiting}", error.kind)
        await asyncio.sleep(delay)

    @contextlib.asynccontextmanager
    async def _affordable_output(self, context: Context) -> AsyncIterator[int | None]:
        """Under a spend limit, the reply gets what is left if the prompt costs the most that it can.

        That sum is held while the request is open, so that requests side by side cannot pass the limit together.
        """
        if self._limits.usd is None or self.model.tariff is None:
            yield None
            return
        tokens = _most_prompt_tokens(context, self.model.name)
        price = self.model.tariff.price(tokens)
        dearest = max(price.cost(Usage(input=tokens)), price.cost(Usage(cache_write=tokens)))  # a cache can miss
        budget, token_cost = self._budget, price.output / 1e6
        while budget.is_crowded(dearest, token_cost):
            await asyncio.wait(budget.held, return_when=asyncio.FIRST_COMPLETED)
        most, ended = budget.affordable_output(dearest, token_cost), asyncio.get_running_loop().create_future()
        budget.held[ended] = dearest + (most or 0) * token_cost
        try:
            yield most
        finally:
            del budget.held[ended]
            ended.set_result(None)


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
