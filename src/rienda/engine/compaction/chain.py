"""The ways to make room, cheapest first: prune old results, summarise, or hand off.

Each ends in one entry, so whatever fails or is cancelled before that leaves the context as it was.
"""

import os
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from rienda.core.compaction import Compaction, Reset
from rienda.core.entries import Result
from rienda.core.errors import LimitReached, RiendaError
from rienda.core.messages import Message, ToolResult, UserMessage
from rienda.core.private import write_private
from rienda.core.text import plural
from rienda.engine.compaction import words
from rienda.engine.compaction.plan import Plan
from rienda.engine.compaction.summary import prompt, summarise
from rienda.engine.output import Bounds
from rienda.engine.requests import Requests
from rienda.engine.setup import Setup
from rienda.engine.shares import breakdown
from rienda.engine.stopping import raise_if_stopped
from rienda.policy.limits import Budget, usable
from rienda.state.context import holds_context_files
from rienda.state.journal import new_id
from rienda.state.tokens import estimate, weigh

_MOST_FRUITLESS_ATTEMPTS = 3
_DENSEST = 4  # real tokens to an estimated one; a count beyond that is not of the text
_SMALLEST_WINDOW = 4_000  # that is assumed of a summariser whose window is unknown


class Compactor:
    def __init__(self, setup: Setup, budget: Budget, bounds: Bounds) -> None:
        self._setup, self._session = setup, setup.session
        self._budget, self._bounds = budget, bounds
        self._fruitless = 0

    async def relieve(self, window: int) -> None:
        """For a context that has grown into the reserve. A run may go on there for a while, but not for ever."""
        await self._make_room(self._plan(), "the context was nearly full")
        tokens = self._session.context.tokens
        self._fruitless = self._fruitless + 1 if tokens > usable(window) else 0
        if tokens >= window or self._fruitless == _MOST_FRUITLESS_ATTEMPTS:
            raise self.full(f"about {tokens:,} of {window:,} tokens are taken, and compaction does not help")

    async def recover(self) -> bool:
        """For a context that the provider has refused. Returns whether it is any smaller."""
        before = self._session.context.messages
        await self._make_room(self._plan(overflowed=True), "the context overflowed")
        return self._session.context.messages is not before

    async def compact(self, instructions: str) -> Compaction:
        plan = self._plan()
        cut = plan.cut if self._has_news(plan.cut) else len(self._session.context.messages)
        return self._session.record(await self._summarise("summary", plan, cut, instructions))

    async def handoff(self, focus: str) -> Compaction:
        session = self._session
        compaction = await self._summarise("handoff", self._plan(), len(session.context.messages), focus)
        path = os.path.join(session.store.artifacts(session.journal.id), f"handoff-{new_id()}.md")
        try:
            write_private(path, f"{compaction.text}\n".encode(errors="replace"))
        except OSError as error:
            raise RiendaError(f"the handoff could not be written to {path}: {error.strerror}") from None
        return session.record(replace(compaction, document=path))

    def full(self, cause: str) -> LimitReached:
        largest = sorted(breakdown(self._session.context), key=lambda share: -share.tokens)[:5]
        shares = ", ".join(f"{share.name} {share.tokens:,}" for share in largest)
        return LimitReached(f"the conversation no longer fits in the model's context ({cause}). In tokens: {shares}")

    def _plan(self, *, overflowed: bool = False) -> Plan:
        return Plan(self._session.context, self._setup.model.context, overflowed=overflowed)

    async def _make_room(self, plan: Plan, reason: str) -> None:
        if results := plan.sufficient_pruning():
            self._prune(results, reason)
            return
        if self._has_news(plan.cut):
            try:
                compaction = await self._summarise("summary", plan, plan.cut)
            except LimitReached:
                raise
            except RiendaError as error:
                self._session.notify(f"The context is kept as it was: {error}")
                return
            if compaction.tokens_after < compaction.tokens_before:
                self._session.record(compaction)
        if results := self._plan().last_resort_pruning(plan.window):
            self._prune(results, reason)

    def _prune(self, results: Iterable[ToolResult], reason: str) -> None:
        notes = tuple((result.call_id, self._bounds.set_aside(result.text)) for result in results)
        self._session.record(Reset(reason=f"{reason}, so {plural(len(notes), 'result')} made way", pruned=notes))

    def _history(self, cut: int) -> list[Message]:
        """What a compaction at `cut` replaces."""
        return [message for message in self._session.context.messages[:cut] if not holds_context_files(message)]

    def _has_news(self, cut: int) -> bool:
        return any(message is not self._session.context.summary for message in self._history(cut))

    async def _summarise(self, purpose: str, plan: Plan, cut: int, focus: str = "") -> Compaction:
        """The entry is the caller's to record."""
        setup, context, history = self._setup, self._session.context, self._history(cut)
        if not history or (purpose == "summary" and not self._has_news(cut)):
            raise RiendaError("there is nothing to summarise yet")
        model = await setup.role("small") or setup.model
        self._session.notify(f"Writing a {purpose} of {plural(len(history), 'message')} with {model.name}…")
        window = (
            int(model.context / min(plan.density, _DENSEST)) if model.context else max(plan.window, _SMALLEST_WINDOW)
        )
        requests = Requests(setup, model, self._budget, self._bounds)
        summary = await summarise(requests, purpose, history, focus=focus, tokens=plan.summary_tokens, window=window)
        raise_if_stopped()
        kept = context.messages[cut:]
        parts = (prompt("resume"), summary, self._files(plan.files_tokens), *self._words(kept, plan.words_tokens))
        text = "\n\n".join(filter(None, parts))
        return Compaction(
            text=text,
            kept_from=kept[0].id if kept else None,
            tokens_before=context.tokens,
            tokens_after=plan.size_from(cut) + weigh(UserMessage(text=text)),
        )

    def _words(self, kept: Sequence[Message], tokens: int) -> list[str]:
        context, in_sight = self._session.context, {message.id for message in kept}
        said = [message.text for message in context.said if message.id not in in_sight]
        quotations = zip(("answered", "current"), words.quote(said, context.answered, tokens), strict=True)
        return [f"{prompt(name)}\n{quoted}" for name, quoted in quotations if quoted]

    def _files(self, tokens: int) -> str:
        """As code saw them, not as a model remembers them. Changes by commands are known once their run has ended."""
        context, boundary = self._session.context, self._setup.boundary
        root = f"{boundary.workspace}/" if boundary else ""
        by_runs = [path for result in self._session.journal.branch(Result) for path in result.changed]
        changed = dict.fromkeys(path.removeprefix(root) for path in reversed((*by_runs, *context.written)))
        read = [name for path in reversed(context.seen) if (name := path.removeprefix(root)) not in changed]
        lines = [*(f"- changed: {path}" for path in changed), *(f"- read: {path}" for path in read)]
        shown = [line for line in lines if (tokens := tokens - estimate(line) - 1) >= 0]
        more = [f"- and {len(lines) - len(shown):,} more"] if len(shown) < len(lines) else []
        return "\n".join(("## Files", *shown, *more)) if lines else ""
