"""What the model sees: a fold over the active branch. It pairs calls with results, whatever the journal lacks."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from rienda.core.compaction import Compaction, Reset
from rienda.core.entries import CallStart
from rienda.core.events import Entry
from rienda.core.messages import AssistantMessage, Call, Message, Prefix, Reasoning, ToolResult, UserMessage
from rienda.state.tokens import ceiling, weigh

FOLDED = (Prefix, UserMessage, AssistantMessage, CallStart, ToolResult, Reset, Compaction)

_UNKNOWN = "Interrupted while this call was running. Its outcome is unknown: check the state before you repeat it."
_NOT_RUN = "Interrupted before this call ran. It had no effect."
_NO_IMAGE = "\n[The image was removed: the provider rejected it.]"


class Context:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.prefix = Prefix(system="", tools=())
        self.messages: list[Message] = []
        self.memo: dict[object, Any] = {}  # for the wires; emptied whenever a message that was sent changes
        self.seen: dict[str, str] = {}  # the signature of each file as the model last knew it
        self.written: dict[str, None] = {}  # the paths that file tools changed
        self.call_ids: set[str] = set()
        self.summary: UserMessage | None = None  # the message that stands in for what was compacted
        self.said: list[UserMessage] = []  # all the person's messages, compacted or not
        self.answered = 0  # how many of those came before the model last finished
        self._carried_files: set[str] = set()
        self._calls: list[Call] = []  # of the last reply, until all are answered
        self._started: set[str] = set()
        self._results: dict[str, ToolResult] = {}
        self._tokens = 0
        self._unweighed: list[Message | Prefix] = []  # what `_tokens` leaves out
        for entry in entries:
            self.apply(entry)

    @property
    def files(self) -> set[str]:
        """The context files that the model has been given."""
        return {*self.prefix.files, *self._carried_files}

    @property
    def tokens(self) -> int:
        """The size of the next request: the provider's last count, and an estimate for what has come since."""
        while self._unweighed:
            self._tokens += weigh(self._unweighed.pop())
        return self._tokens

    def exceeds(self, tokens: int) -> bool:
        """Far from the limit, this estimates nothing."""
        return self._tokens + sum(map(ceiling, self._unweighed)) > tokens and self.tokens > tokens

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
            self._answer_all()
            self._add(entry)
        elif isinstance(entry, Prefix):
            self.prefix = entry
            self._reset(Reset(reason=entry.reason))
        elif isinstance(entry, Reset):
            self._reset(entry)
        elif isinstance(entry, Compaction):
            self._compact(entry)

    def _add(self, message: Message) -> None:
        self.messages.append(message)
        self._unweighed.append(message)
        if isinstance(message, UserMessage):
            self._carried_files.update(message.files)
            if message.source == "person":
                self.said.append(message)
        elif isinstance(message, AssistantMessage):
            self._calls = message.calls
            self.call_ids.update(call.id for call in self._calls)
            if message.stop == "done" and not self._calls:
                self.answered = len(self.said)
            if message.usage.prompt and not message.estimated:
                self._tokens, self._unweighed = message.usage.prompt + message.usage.output, []

    def _answer_all(self) -> None:
        for result in self.unanswered():
            self._answer(result)

    def _answer(self, result: ToolResult) -> None:
        """Results are recorded as they finish, and sent in the order of their calls."""
        if any(call.id == result.call_id for call in self._calls):
            self._results[result.call_id] = result
            self.seen.update(result.seen)
            self.written.update((file.path, None) for file in result.written)
            if all(call.id in self._results for call in self._calls):
                for call in self._calls:
                    self._add(self._results[call.id])
                self._calls, self._started, self._results = [], set(), {}

    def _compact(self, compaction: Compaction) -> None:
        self._answer_all()
        self.summary = UserMessage(id=compaction.id, seq=compaction.seq, text=compaction.text, source="harness")
        cut = next((at for at, m in enumerate(self.messages) if m.id == compaction.kept_from), len(self.messages))
        # What the provider counted with these replies was a context that is gone.
        kept = (replace(m, estimated=True) if isinstance(m, AssistantMessage) else m for m in self.messages[cut:])
        self.messages = [*filter(holds_context_files, self.messages[:cut]), self.summary, *kept]
        self._reset(Reset(reason="compaction"))

    def _reset(self, reset: Reset) -> None:
        pruned = dict(reset.pruned)

        def revised(message: Message) -> Message:
            if isinstance(message, AssistantMessage):  # signed reasoning is bound to all that came before it
                return replace(message, parts=tuple(p for p in message.parts if not isinstance(p, Reasoning)))
            if isinstance(message, ToolResult) and message.call_id in pruned:
                return replace(message, text=pruned[message.call_id], images=())
            if reset.drop_images and message.images:
                return replace(message, text=message.text + _NO_IMAGE, images=())
            return message

        self.messages, self.memo = [revised(message) for message in self.messages], {}
        self._tokens, self._unweighed = 0, [self.prefix, *self.messages]


def holds_context_files(message: Message) -> bool:
    return isinstance(message, UserMessage) and bool(message.files)
