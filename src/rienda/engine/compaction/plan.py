"""Where a context is cut, and how the room is shared among what remains. It only measures."""

from rienda.core.messages import AssistantMessage, Message, ToolResult, UserMessage
from rienda.policy.limits import usable
from rienda.state.context import Context, holds_context_files
from rienda.state.tokens import weigh

_USUAL_WINDOW = 128_000
_WORTH_PRUNING = 150  # tokens; the note that replaces a result takes about half of that
_NOTE_TOKENS = 80


class Plan:
    """All sizes are estimates. Where the provider has counted more than was estimated, the window shrinks to match."""

    def __init__(self, context: Context, window: int | None, *, overflowed: bool = False) -> None:
        self._context = context
        self._weights = [weigh(message) for message in context.messages]
        prefix = weigh(context.prefix)
        self.size = prefix + sum(self._weights)
        self.density = max(1.0, context.tokens / max(1, self.size))
        self.window = int((window or _USUAL_WINDOW) / self.density)
        if overflowed:  # whatever was known of the window, this much is too much
            self.window = min(self.window, self.size) if window else self.size
        self.fixed = prefix + sum(weigh(message) for message in context.messages if holds_context_files(message))
        self._free = max(0, usable(self.window) - self.fixed)
        self.summary_tokens = self._share(6, at_most=4_000)
        self.words_tokens = self._share(5, at_most=12_000)
        self.files_tokens = self._share(25, at_most=1_500)
        self.cut = self._cut(self._share(5, at_most=20_000))

    def size_from(self, cut: int) -> int:
        """Of what a compaction at `cut` leaves as it is."""
        kept = zip(self._context.messages[cut:], self._weights[cut:], strict=True)
        return self.fixed + sum(weight for message, weight in kept if not holds_context_files(message))

    def sufficient_pruning(self) -> list[ToolResult]:
        """The heavy results before the cut, if losing them leaves room for a good while. Each reset costs the cache."""
        heavy = self._heavy(self.cut)
        after = self.size - sum(saved for saved, _ in heavy)
        return [result for _, result in heavy] if after <= self.fixed + self._free * 2 // 3 else []

    def last_resort_pruning(self, window: int) -> list[ToolResult]:
        """The fewest results, however recent, without which the context fits in `window`."""
        excess, chosen = self.size - usable(window), []
        for saved, result in sorted(self._heavy(len(self._weights)), key=lambda heavy: -heavy[0]):
            if excess > 0:
                chosen.append(result)
                excess -= saved
        return chosen

    def _share(self, parts: int, at_most: int) -> int:
        return max(200, min(self._free // parts, at_most))

    def _heavy(self, end: int) -> list[tuple[int, ToolResult]]:
        return [
            (weight - _NOTE_TOKENS, message)
            for message, weight in zip(self._context.messages[:end], self._weights, strict=False)
            if isinstance(message, ToolResult) and weight > _WORTH_PRUNING
        ]

    def _cut(self, recent: int) -> int:
        """The first message that is kept as it is. It is never a result, which must stay with its call.

        What the model has yet to see takes none of the room for `recent` messages: a new prompt is kept whole, and
        so are new results if the reply that asked for them is.
        """
        messages = self._context.messages
        replied = max((at for at, message in enumerate(messages) if isinstance(message, AssistantMessage)), default=-1)
        prompts = [at for at, message in enumerate(messages) if at > replied and _is_the_persons(message)]
        cut = prompts[-1] if prompts else len(messages)
        taken, unseen = sum(self._weights[cut:]), 0
        for at in reversed(range(cut)):
            if at > replied and isinstance(messages[at], ToolResult):
                unseen += self._weights[at]
            taken += self._weights[at]
            if taken - (unseen if at >= replied else 0) > recent or messages[at] is self._context.summary:
                break
            if not isinstance(messages[at], ToolResult):
                cut = at
        return cut


def _is_the_persons(message: Message) -> bool:
    return isinstance(message, UserMessage) and message.source == "person"
