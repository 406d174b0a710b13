"""What the model sees: a fold over the active branch. It pairs calls with results, whatever the journal lacks."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from rienda.core.compaction import Reset
from rienda.core.entries import CallStart
from rienda.core.events import Entry
from rienda.core.messages import AssistantMessage, Call, Message, Prefix, Reasoning, ToolResult, UserMessage
from rienda.core.usage import BYTES_PER_TOKEN

FOLDED = (Prefix, UserMessage, AssistantMessage, CallStart, ToolResult, Reset)

_UNKNOWN = "Interrupted while this call was running. Its outcome is unknown: check the state before you repeat it."
_NOT_RUN = "Interrupted before this call ran. It had no effect."
_PRUNED = "[This result was removed to make room. Repeat the call if you need it.]"
_NO_IMAGE = "\n[The image was removed: the provider rejected it.]"


class Context:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.prefix = Prefix(system="", tools=())
        self.messages: list[Message] = []
        self.memo: dict[object, Any] = {}  # for the wires; emptied whenever a message that was sent changes
        self.seen: dict[str, str] = {}  # the signature of each file as the model last knew it
        self.call_ids: set[str] = set()
        self._carried_files: set[str] = set()
        self._calls: list[Call] = []  # of the last reply, until all are answered
        self._started: set[str] = set()
        self._results: dict[str, ToolResult] = {}
        self._counted_tokens = self._uncounted_size = 0
        for entry in entries:
            self.apply(entry)

    @property
    def files(self) -> set[str]:
        """The context files that the model has been given."""
        return {*self.prefix.files, *self._carried_files}

    @property
    def tokens(self) -> int:
        """The size of the next request: the provider's last count, and an estimate for what has come since."""
        return self._counted_tokens + self._uncounted_size // BYTES_PER_TOKEN

    def unanswered(self) -> list[ToolResult]:
        """A result for each call that has none, which says whether it may have run."""
        return [
            ToolResult(call_id=c.id, name=c.name, text=_UNKNOWN if c.id in self._started else _NOT_RUN, error=True)
            for c in self._calls
            if c.id not in self._results
        ]

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, ToolResult):
            self._answer(entry)
        elif isinstance(entry, CallStart):
            self._started.add(entry.call_id)
        elif isinstance(entry, UserMessage | AssistantMessage):
            for result in self.unanswered():
                self._answer(result)
            self._add(entry)
        elif isinstance(entry, Prefix):
            self.prefix = entry
            self._reset(Reset(reason=entry.reason))
        elif isinstance(entry, Reset):
            self._reset(entry)

    def _add(self, message: Message) -> None:
        self.messages.append(message)
        self._uncounted_size += _size(message)
        if isinstance(message, UserMessage):
            self._carried_files.update(message.files)
        elif isinstance(message, AssistantMessage):
            self._calls = message.calls
            self.call_ids.update(call.id for call in self._calls)
            if message.usage.prompt:
                self._counted_tokens, self._uncounted_size = message.usage.prompt + message.usage.output, 0

    def _answer(self, result: ToolResult) -> None:
        """Results are recorded as they finish, and sent in the order of their calls."""
        if any(call.id == result.call_id for call in self._calls):
            self._results[result.call_id] = result
            self.seen.update(result.seen)
            if all(call.id in self._results for call in self._calls):
                for call in self._calls:
                    self._add(self._results[call.id])
                self._calls, self._started, self._results = [], set(), {}

    def _reset(self, reset: Reset) -> None:
        pruned = set(reset.pruned)

        def revised(message: Message) -> Message:
            if isinstance(message, AssistantMessage):  # signed reasoning is bound to all that came before it
                return replace(message, parts=tuple(p for p in message.parts if not isinstance(p, Reasoning)))
            if isinstance(message, ToolResult) and message.call_id in pruned:
                return replace(message, text=_PRUNED, images=())
            if reset.drop_images and message.images:
                return replace(message, text=message.text + _NO_IMAGE, images=())
            return message

        self.messages, self.memo = [revised(message) for message in self.messages], {}
        declared = sum(len(tool.description) + len(str(tool.parameters)) for tool in self.prefix.tools)
        self._counted_tokens = 0
        self._uncounted_size = len(self.prefix.system) + declared + sum(map(_size, self.messages))


def _size(message: Message) -> int:
    if isinstance(message, AssistantMessage):
        return sum(len(part.arguments if isinstance(part, Call) else part.text) for part in message.parts)
    return len(message.text) + 1_500 * BYTES_PER_TOKEN * len(message.images)
