"""Folds a session's events into blocks on a board."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from itertools import count
from typing import Any

from msgspec.structs import replace

from rienda.core.compaction import Compaction, Reset
from rienda.core.entries import (
    ApprovalAnswer,
    ApprovalRequest,
    CallStart,
    Checked,
    ChildEnd,
    ChildEvent,
    ChildStart,
    Question,
    QuestionAnswer,
    RequestFailed,
    Result,
    RunStart,
)
from rienda.core.events import CHECKING, Event, Notice, OutputDelta, ReasoningDelta, TextDelta
from rienda.core.messages import AssistantMessage, Call, Reasoning, ToolResult, UserMessage
from rienda.core.text import one_line
from rienda.harness.shell import CALL_ID as OWN_COMMAND
from rienda.views.evidence import CUT_SHORT
from rienda.views.remote import blocks
from rienda.views.remote.board import Board, Role
from rienda.views.remote.calls import EXCERPT_LINES, ShownCall, call_html, call_in_full
from rienda.views.remote.censor import Censor
from rienda.views.remote.pen import Pen
from rienda.views.remote.privacy import Privacy
from rienda.views.work import Settled

_MOST_OPENED = 16
_CUT_OFF = "The session ended before this call did."
_UNFINISHED = '<div class="prose unfinished"></div>'


class Conversation:
    """Only what is named here reaches a page. The prefix, extensions' records and providers' blobs never do."""

    def __init__(self, secrets: Mapping[str, str], privacy: Privacy) -> None:
        self.board, self.censor, self._privacy = Board(), Censor(secrets), privacy
        self.pens: dict[Role, Pen] = {
            "control": Pen(self.censor, privacy, trusted=True),
            "watch": Pen(self.censor, privacy, trusted=False),
        }
        self.in_full = lru_cache(_MOST_OPENED)(self._draw_in_full)  # a crowd opens the same few calls
        self.last_checks: Checked | None = None
        self._keys = map(str, count())
        self._shown: dict[str, ShownCall] = {}  # by their block's key
        self._calls: dict[str, tuple[str, ShownCall]] = {}  # those without a result, by id, with their block's key
        self._requests: dict[str, ApprovalRequest | Question] = {}
        self._reaching: set[tuple[str, str]] = set()  # the tool and subject of calls that asked for something hidden
        self._followed: set[str] = set()  # the children whose every call has come by
        self._draft: list[str] = []  # the keys of the reply that is arriving, a paragraph each
        self._paragraph: list[str] = []  # what has been sent of the last one
        self._held = ""  # what waits for the censor
        self._thinking = ""

    def feed(self, event: Event) -> None:
        match event:
            case TextDelta():
                self._stream(event.text)
            case ReasoningDelta() if not self._thinking:
                self._thinking = self._show(blocks.note, "Thinking…", "pondering")
            case AssistantMessage():
                self._reply(event)
            case RequestFailed():
                self._drop_draft()
                if event.retry_in is not None:
                    self._show(blocks.drivers_note, f"{event.error}; {event.next_step}", "warn")
            case CallStart():
                reaching = {"reaches_hidden": True} if (event.name, event.subject) in self._reaching else {}
                self._start(event.call_id, event.name, event.within, subject=event.subject, **reaching)
            case OutputDelta() if event.call_id in self._calls and event.call_id != OWN_COMMAND:
                lines = (*self._calls[event.call_id][1].tail, *event.text.removesuffix("\n").split("\n"))
                self._update(event.call_id, tail=lines[-EXCERPT_LINES:])
            case ToolResult():
                self._start(event.call_id, event.name, event.within, result=event)
                del self._calls[event.call_id]
            case UserMessage(source="person"):
                self._show(blocks.persons_message, event)
            case UserMessage(source="shell"):
                self._show(blocks.persons_command, event)
            case ApprovalRequest() | Question():
                self._requests[event.id] = event
                if isinstance(event, ApprovalRequest) and self._privacy.opened_by(event):
                    self._reach(event)
            case ApprovalAnswer() if event.request in self._requests:
                self._show(blocks.approval_given, self._requests.pop(event.request), event)
            case QuestionAnswer() if event.request in self._requests:
                self._show(blocks.answer_given, self._requests.pop(event.request), event)
            case Notice(text=text) if text.startswith(CHECKING):
                self._start("check", "Checking", "", subject=text.removeprefix(CHECKING), tail=())
            case Notice():
                self._show(blocks.drivers_note, event.text)
            case Compaction():
                self._show(blocks.note, event.headline)
            case Reset():
                self._show(blocks.drivers_note, event.headline)
            case Checked():
                self._drop_call("check")
                self.last_checks = event
                self._show(blocks.checks, event)
            case Result():
                self._drop_draft()
                self._drop_call("check")
                self._show(blocks.verdict, event)
            case ChildStart():
                if event.background:  # it reports to no call
                    self._followed.add(event.child)
                self._show(blocks.child, event.name, "running", key=f"child {event.child}")
            case ChildEvent(event=RunStart()):
                self._followed.add(event.child)
            case ChildEvent(event=CallStart() as start):
                self._show(blocks.child, event.name, "running", self._childs_call(start), key=f"child {event.child}")
            case ChildEnd():
                if event.child not in self._followed:  # this journal does not say what it has read
                    self._withhold_open_calls()
                self._show(blocks.child, event.name, event.status, key=f"child {event.child}")
                if event.answer:
                    self._show(Pen.prose, event.answer.text)
            case RunStart():  # a command may have tried a check, of which no result follows
                self._drop_call("check")
            case Settled():
                self._drop_call("check")
                for text in (*event.errors, *(f"Not sent: {message}" for message in event.unsent)):
                    self._show(blocks.drivers_note, text, "warn")

    def end_open_calls(self) -> None:
        """For a journal that a crash cut short. The next run records their results."""
        for call_id, (key, call) in self._calls.items():
            if key in self._shown:
                self._update(call_id, result=ToolResult(call_id=call_id, name=call.name, text=_CUT_OFF, error=True))

    def _show(self, draw: Callable[..., str], *arguments: object, key: str = "") -> str:
        self.board.put(key := key or next(self._keys), partial(self._draw, draw, arguments))
        return key

    def _draw(self, draw: Callable[..., str], arguments: tuple[object, ...], role: Role) -> dict[str, str]:
        try:
            return {"html": draw(self.pens[role], *arguments)}
        except Exception as error:  # or no page would ever get past this block
            return {"html": blocks.note(self.pens[role], f"This could not be drawn: {type(error).__name__}", "warn")}

    def _stream(self, text: str) -> None:
        """Plain text as it comes, and Markdown for each paragraph that is whole."""
        ready, self._held = self.censor.split(self._held + text)
        if "\n" in ready:
            whole, gap, rest = "".join([*self._paragraph, ready]).rpartition("\n\n")
            if gap and whole.count("```") % 2 == 0:
                self._show(Pen.prose, whole, key=self._open_paragraph())
                self._paragraph, ready = [], rest
        if ready:
            self.board.extend(self._open_paragraph(), ready)
            self._paragraph.append(ready)

    def _open_paragraph(self) -> str:
        if not self._paragraph:
            self._draft.append(self._show(lambda _: _UNFINISHED))
        return self._draft[-1]

    def _drop_draft(self) -> None:
        for key in filter(None, (self._thinking, *self._draft)):
            self.board.remove(key)
        self._draft, self._paragraph, self._held, self._thinking = [], [], "", ""

    def _reply(self, message: AssistantMessage) -> None:
        self._drop_draft()
        for part in message.parts:
            if isinstance(part, Call):
                self._calls[part.id] = next(self._keys), ShownCall(name=part.name, arguments=part.arguments)
            elif isinstance(part, Reasoning) and part.text.strip():
                self._show(blocks.thinking, part.text)
        if (text := message.text).strip():
            self._show(Pen.prose, text if message.stop == "done" else self.censor.split(text)[0] + "…")
        if warning := CUT_SHORT.get(message.stop):
            self._show(blocks.note, warning, "warn")

    def _start(self, call_id: str, name: str, within: str, **facts: Any) -> None:
        """A call is shown once the gate has spoken. Its caller may pass on whatever it saw."""
        self._calls.setdefault(call_id, (next(self._keys), ShownCall(name=name, nested=bool(within))))
        call = self._update(call_id, **facts)
        if within in self._calls and (call.reaches_hidden or self._privacy.covers(name, call.named())):
            self._update(within, reaches_hidden=True)

    def _reach(self, request: ApprovalRequest) -> None:
        """A yes may become a rule, and then the same call comes again without a request."""
        self._reaching.add((request.tool, one_line(request.subject, 200)))
        if request.child:
            self._withhold_open_calls()

    def _childs_call(self, start: CallStart) -> ShownCall:
        private = (start.name, start.subject) in self._reaching or self._privacy.covers(start.name, [start.subject])
        if private:
            self._withhold_open_calls()
        return ShownCall(name=start.name, subject=start.subject, nested=True, reaches_hidden=private)

    def _withhold_open_calls(self) -> None:
        """One of them waits for a child that has seen something private, which its progress and report may repeat."""
        for call_id, (key, call) in self._calls.items():
            self._calls[call_id] = key, replace(call, reaches_hidden=True)
            if key in self._shown:
                self._update(call_id)

    def _update(self, call_id: str, **facts: Any) -> ShownCall:
        key, call = self._calls[call_id]
        call = replace(call, **facts)
        self._calls[call_id] = key, call
        self._shown[key] = call
        self.in_full.cache_clear()
        self._show(call_html, call, key=key)
        return call

    def _draw_in_full(self, key: str, role: Role) -> str | None:
        return call_in_full(self.pens[role], self._shown[key]) if key in self._shown else None

    def _drop_call(self, call_id: str) -> None:
        if call_id in self._calls:
            self.board.remove(self._calls.pop(call_id)[0])
