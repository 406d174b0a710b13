"""Projects a session's events onto ACP's updates. A replay takes the same path as a live run, without the deltas."""

from binascii import b2a_base64
from collections.abc import Iterator

from rienda.core.compaction import Compaction, Reset
from rienda.core.entries import CallStart, Checked, ChildEnd, ChildEvent, ChildStart, Custom, RequestFailed, Result
from rienda.core.events import Event, Notice, OutputDelta, ReasoningDelta, TextDelta
from rienda.core.messages import AssistantMessage, Reasoning, ToolResult, UserMessage
from rienda.views.acp import calls, plans
from rienda.views.acp.content import fenced, text_block
from rienda.views.acp.wire import Json
from rienda.views.evidence import Style, evidence_lines

_LIVE_CHARACTERS = 4_000


class Updates:
    """For one session. `open_calls` has the latest output of each call that the editor shows as unfinished."""

    def __init__(self, cwd: str, blobs: calls.Blobs) -> None:
        self._cwd, self._blobs = cwd, blobs
        self.open_calls: dict[str, str] = {}
        self._said = self._thought = 0  # characters of the reply under way that deltas have shown
        self._in_paragraph = False

    def replayed(self, event: Event) -> Iterator[Json]:
        """The editor shows what the person types by itself, but not in a session that it loads."""
        if not isinstance(event, UserMessage):
            yield from self.live(event)
        elif event.source == "person":
            self.begin_turn()
            yield _chunk("user_message_chunk", text_block(event.text))
            for image in event.images:
                if data := self._blobs(image.digest):
                    encoded = b2a_base64(data, newline=False).decode()
                    yield _chunk("user_message_chunk", {"type": "image", "data": encoded, "mimeType": image.media_type})

    def live(self, event: Event) -> Iterator[Json]:
        match event:
            case TextDelta():
                yield self._say(event.text, apart=not self._said)
                self._said += len(event.text)
            case ReasoningDelta():
                self._thought += len(event.text)
                yield _chunk("agent_thought_chunk", text_block(event.text))
            case AssistantMessage():
                yield from self._reply(event)
            case CallStart():
                yield self.call(calls.heading(event.call_id, event.name, event.subject) | {"status": "in_progress"})
            case OutputDelta():
                yield from self._progress(event.call_id, event.text)
            case ToolResult():
                known = event.call_id in self.open_calls
                heading = {} if known else calls.heading(event.call_id, event.name, "")
                yield self.call(heading | calls.finished(event, self._blobs))
            case Checked():
                for number, check in enumerate(event.results):
                    shown = {
                        "status": "completed" if check.passed else "failed",
                        "content": [calls.output(check.output)],
                    }
                    yield self.call(calls.heading(f"{event.id}-{number}", "check", check.name) | shown)
            case ChildStart() | ChildEvent() | ChildEnd():
                yield from self._child(event)
            case _:
                yield from self._remarks(event)

    def begin_turn(self) -> None:
        """The editor has shown a prompt."""
        self._in_paragraph = False

    def remark(self, text: str) -> Json:
        """The harness's own words, set apart from the model's."""
        return self._say(f"{fenced(text)}\n", apart=True)

    def call(self, fields: Json) -> Json:
        """Announces a call, or changes one that has been announced."""
        call_id = fields["toolCallId"]
        known = call_id in self.open_calls
        if fields.get("status") in ("completed", "failed"):
            self.open_calls.pop(call_id, None)
        else:
            self.open_calls.setdefault(call_id, "")
        self._in_paragraph &= known
        return {"sessionUpdate": "tool_call_update" if known else "tool_call", **fields}

    def end(self, call_id: str, status: str) -> Iterator[Json]:
        if call_id in self.open_calls:
            yield self.call({"toolCallId": call_id, "status": status})

    def unfinished(self) -> Iterator[Json]:
        """Ends the calls that will get no result, lest the editor show them as running for ever."""
        for call_id in list(self.open_calls):
            yield from self.end(call_id, "failed")

    def _reply(self, reply: AssistantMessage) -> Iterator[Json]:
        """What the deltas have not shown, and then the calls."""
        thought = "".join(part.text for part in reply.parts if isinstance(part, Reasoning))
        if thought and not self._thought:
            yield _chunk("agent_thought_chunk", text_block(thought))
        if rest := reply.text[self._said :]:
            yield self._say(rest, apart=not self._said)
        self._said = self._thought = 0
        for call in reply.calls:
            yield self.call(calls.proposed(call, self._cwd))

    def _progress(self, call_id: str, text: str) -> Iterator[Json]:
        if call_id in self.open_calls:
            latest = self.open_calls[call_id] = (self.open_calls[call_id] + text)[-_LIVE_CHARACTERS:]
            yield self.call({"toolCallId": call_id, "content": [calls.output(latest)]})

    def _child(self, event: ChildStart | ChildEvent | ChildEnd) -> Iterator[Json]:
        """A child that no call waits for, such as that of /review, is shown as a call of its own."""
        match event:
            case ChildStart(call_id="", background=False):
                yield self.call(calls.heading(event.child, "task", event.name) | {"status": "in_progress"})
            case ChildEvent(event=CallStart() as start):
                yield from self._progress(event.child, f"{start.name} {start.subject}\n")
            case ChildEnd():
                yield from self.end(
                    event.child, "completed" if event.status in ("verified", "unverified") else "failed"
                )
                if event.answer and event.answer.text:
                    yield self._say(event.answer.text, apart=True)

    def _remarks(self, event: Event) -> Iterator[Json]:
        match event:
            case Notice():
                yield self.remark(event.text)
            case RequestFailed():
                self._said = self._thought = 0
                if event.retry_in is not None:
                    yield self.remark(f"{event.error}; {event.next_step}")
            case Reset():
                yield self.remark(event.headline)
            case Compaction():
                yield self.remark(event.headline)
            case Custom():
                yield from plans.updates(event)
            case Result():
                self._said = self._thought = 0
                yield from self.unfinished()
                if event.files or event.denied or event.warnings or event.status not in ("unverified", "aborted"):
                    yield self.remark("\n".join(evidence_lines(event, Style(colour=False))))

    def _say(self, text: str, *, apart: bool) -> Json:
        """Editors join chunks that follow each other, so a new message starts a paragraph."""
        gap, self._in_paragraph = "\n\n" * (apart and self._in_paragraph), True
        return _chunk("agent_message_chunk", text_block(gap + text))


def _chunk(kind: str, content: Json) -> Json:
    return {"sessionUpdate": kind, "content": content}
