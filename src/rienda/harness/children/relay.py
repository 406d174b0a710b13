"""What a parent learns of its child's work: the bill, the writes that it must be able to undo, and the progress."""

from msgspec.structs import replace

from rienda.core.entries import CallStart, ChildEvent, RequestFailed, Spent
from rienda.core.events import Entry, Event, Notice, OutputDelta
from rienda.core.messages import AssistantMessage, Prefix, ToolResult
from rienda.core.text import one_line
from rienda.core.usage import Usage
from rienda.engine.setup import Parent


class Relay:
    """A listener of the child's session."""

    def __init__(self, parent: Parent, child: str, model: str) -> None:
        self._parent, self._child, self._model = parent, child, model
        self._session = parent.calls.setup.session
        self._started: dict[str, CallStart] = {}

    def __call__(self, event: Event) -> None:
        parent = self._parent
        match event:
            case AssistantMessage() | RequestFailed() if event.usage != Usage():
                model = event.model if isinstance(event, AssistantMessage) else self._model  # it may be a fallback
                self._session.record(Spent(purpose=f"subagent {parent.name}", model=model, usage=event.usage))
            case Spent():
                self._session.record(event)
            case CallStart():
                self._started[event.call_id] = event
                self._progress(f"{event.name} {one_line(event.subject)}\n")
            case ToolResult():
                self._enter(self._started.pop(event.call_id, None), event)
            case Notice():
                self._session.notify(f"{parent.name}: {event.text}")
            case ChildEvent(event=CallStart() as start):
                self._progress(f"{event.name}: {start.name} {one_line(start.subject)}\n")
        if isinstance(event, ChildEvent):
            self._session.emit(event)
        elif isinstance(event, Entry) and not isinstance(event, Prefix) and not parent.background:
            self._session.emit(ChildEvent(child=self._child, name=parent.name, event=event))

    def _progress(self, line: str) -> None:
        if not self._parent.background:
            self._session.emit(OutputDelta(call_id=self._parent.call_id or self._child, text=line))

    def _enter(self, start: CallStart | None, result: ToolResult) -> None:
        """A file tool's write in the parent's workspace becomes a call that the parent's own call has made."""
        parent = self._parent
        if start and result.written and parent.changes is parent.calls.changes:
            # The child's model chose the id, and may well have chosen one that the parent's is waiting for.
            call_id, within = f"{self._child}:{result.call_id}", parent.call_id or "extension"
            self._session.record(replace(start, call_id=call_id, within=within))
            self._session.record(replace(result, call_id=call_id, within=within, seen=()))
