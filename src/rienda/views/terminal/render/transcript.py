"""A session as lines: those that are final, for the scrollback, and those that still change, for below it."""

import copy
import re
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain

from rienda.core.compaction import Compaction, Reset
from rienda.core.entries import ApprovalAnswer, CallStart, Checked, ChildEnd, ChildStart, RequestFailed, Result
from rienda.core.events import CHECKING, Event, Notice, OutputDelta, ReasoningDelta, TextDelta
from rienda.core.messages import I_RAN, PERSON, AssistantMessage, Call, Reasoning, ToolResult, UserMessage
from rienda.views.evidence import CUT_SHORT
from rienda.views.terminal.render import notes
from rienda.views.terminal.render.calls import ENDING, Excerpts, Outcome, draw_outcome, title
from rienda.views.terminal.render.changes import unified
from rienda.views.terminal.render.markdown import Markdown
from rienda.views.terminal.render.page import DIM, GAP, INDENT, ITALIC, PLAIN, YELLOW, Page, Rows, Spacing, clean, mix

_Draw = Callable[[Excerpts], Rows]

_THOUGHT = mix(DIM, ITALIC)
_SLICE = 500  # characters of a reply between two looks at the clock
_LIVE_LINES = 5
_NESTED = ("  │ ", DIM)
_SENTENCE_END = re.compile(r"\n|(?<=[.!?]) ")


@dataclass
class _Running:
    name: str
    subject: str = ""
    tail: tuple[str, ...] = ()
    nested: bool = False


class Transcript:
    """`feed` only queues generators of rows. `finished` draws from them, for as long as it is given."""

    def __init__(self, colour: bool) -> None:
        self.expanded = False
        self.show_thinking = False
        self._page = Page(80, colour)
        self._markdown, self._spacing = Markdown(self._page), Spacing()
        self._queue: deque[Rows] = deque()
        self._midway = False  # through the first in the queue
        self._after_look = False
        self._voice: str | None = None  # the style of the text that is open
        self._streamed: Counter[str] = Counter()  # characters of this reply, by style
        self._thought: str | None = None  # the end of the reasoning, while it goes on unseen
        self._arguments: dict[str, str] = {}  # by call
        self._running: dict[str, _Running] = {}
        self._caller = ""  # the call whose own calls were the last thing drawn
        self._own_commands: list[str] = []  # already shown, so their messages are not
        self._shortened: list[_Draw] = []
        self._run_ended = False

    def feed(self, event: Event) -> None:
        page = self._page
        match event:
            case TextDelta() | ReasoningDelta():
                style = PLAIN if isinstance(event, TextDelta) else _THOUGHT
                self._streamed[style] += len(event.text)
                self._say(event.text, style)
            case OutputDelta():
                self._output(event)
            case AssistantMessage():
                self._reply(event)
            case RequestFailed():
                voided = bool(self._streamed[PLAIN] or self._voice)
                self._end_reply()
                self._block(notes.failed_request(page, event, voided))
            case CallStart():
                self._running[event.call_id] = _Running(event.name, event.subject, nested=bool(event.within))
            case ToolResult():
                call, arguments = self._running.pop(event.call_id, None), self._arguments.pop(event.call_id, "")
                subject = call.subject if call else ""
                outcome = Outcome(event.name, subject, event.text, event.error, bool(call), arguments)
                if event.within:
                    self._nested(outcome, event.within)
                else:
                    self._outcome(outcome)
            case ChildStart(call_id="", background=False):  # one that a call waits for shows under that call
                self._running[event.child] = _Running(event.name)
            case ChildEnd():
                self._running.pop(event.child, None)
                if event.answer:
                    self._say(event.answer.text, PLAIN)
                    self._end_voice()
                    self._excerpt(partial(notes.evidence, event.answer))
            case UserMessage(source="person"):
                if self._run_ended:
                    self._queue.append(self._forget_shortened())
                self._run_ended = False
                self._excerpt(partial(notes.persons_message, event))
            case UserMessage(source="shell"):
                self._shared_command(event.text.removeprefix(I_RAN))
            case UserMessage(files=files) if files:
                self._block(notes.note(page, "•", f"Loaded {', '.join(files)}", DIM), look=True)
            case ApprovalAnswer():
                self._block(notes.approval(page, event))
            case Notice(text=text) if text.startswith(CHECKING):  # its result takes the place of this
                self._running["check"] = _Running("check", text.removeprefix(CHECKING))
            case Notice(diff=True):
                self._block(unified(page, event.text.split("\n")))
            case Notice():
                self._block(notes.note(page, "•", event.text, DIM))
            case Compaction() | Reset():
                self._block(notes.compaction(page, event))
            case Checked():
                self._running.pop("check", None)
                self._excerpt(partial(notes.checks, event))
            case Event(type="run_start" | "agent_settled"):  # a command has tried a check, and no result follows
                self._running.pop("check", None)
            case Result():
                self._end_reply()
                self._running = {call: running for call, running in self._running.items() if call == "shell"}
                self._run_ended = True
                self._excerpt(partial(notes.evidence, event))

    def begin_shell(self, command: str, shared: bool) -> None:
        """A person's own command has no entries while it runs, so the view tells of its start and end."""
        self._running["shell"] = _Running("shell" if shared else "private shell", command)
        if shared:
            self._own_commands.append(command)

    def end_shell(self, output: str, code: int | None) -> None:
        """`code` is None if the command was interrupted."""
        call = self._running.pop("shell", _Running("shell"))
        if code is None:
            output = "\n".join([*(output.splitlines() or call.tail), "[Interrupted]"])
        self._outcome(Outcome(call.name, call.subject, output, error=code != 0))

    @property
    def behind(self) -> bool:
        return bool(self._queue)

    def finished(self, width: int, seconds: float = 0.004) -> list[str]:
        """The next final lines. Each call makes some progress, and stops once `seconds` have passed."""
        self._page.width, deadline = width, time.perf_counter() + seconds
        rows = []
        while self._queue:
            try:
                rows.append(next(self._queue[0]))
                self._midway = True
            except StopIteration:
                self._queue.popleft()
                self._midway = False
            if time.perf_counter() >= deadline:
                break
        return list(self._spacing.lines(rows))

    def live(self, width: int, rows: int) -> list[str]:
        """What follows the finished lines for now. If room is short, output goes before the names of calls do."""
        page = self._page
        page.width = width
        drawn = [] if self._midway else list(self._markdown.preview())
        if self._thought is not None:
            latest = _SENTENCE_END.split(self._thought.strip())[-1].strip("*# ")
            drawn += [GAP, page.line(("Thinking… ", _THOUGHT), (clean(latest), _THOUGHT))]
        if self._running:
            each = min(max((rows - 1) // len(self._running) - 1, 0), _LIVE_LINES)
            drawn.append(GAP)
            for call in self._running.values():
                margin = [_NESTED] * call.nested
                drawn.append(page.line(*margin, *title(call.name, call.subject, YELLOW)))
                drawn += [page.line(*margin, *INDENT, (clean(line), DIM)) for line in call.tail[-each:] if each]
        return list(copy.copy(self._spacing).lines(drawn))[-rows:] if rows > 0 else []

    def expansion(self, width: int) -> list[str]:
        """In full, what the latest run showed in part. Each result is given once."""
        shortened, self._shortened = self._shortened, []
        out = Excerpts(Page(width, self._page.colour), full=True)
        return list(Spacing().lines(row for draw in shortened for row in chain([GAP], draw(out))))

    def _say(self, text: str, style: str) -> None:
        if not text:
            return
        if style == _THOUGHT and not self.show_thinking:
            self._thought = (self._thought or "")[-400:] + text[-400:]
            return
        if style != self._voice:
            self._end_voice()
            self._queue.append(iter([GAP]))
        self._voice, self._thought, self._after_look, self._caller = style, None, False, ""
        self._queue.extend(self._markdown.feed(text[at : at + _SLICE], style) for at in range(0, len(text), _SLICE))

    def _end_voice(self) -> None:
        if self._voice is not None:
            self._queue.append(self._markdown.close())
            self._voice = None

    def _end_reply(self) -> None:
        self._end_voice()
        self._streamed.clear()
        self._thought = None

    def _reply(self, message: AssistantMessage) -> None:
        """Says whatever did not come as deltas, which in a replay is everything."""
        for part in message.parts:
            if isinstance(part, Call):
                self._arguments[part.id] = part.arguments
            else:
                style = _THOUGHT if isinstance(part, Reasoning) else PLAIN
                said = min(self._streamed[style], len(part.text))
                self._streamed[style] -= said
                self._say(part.text[said:], style)
        self._end_reply()
        if warning := CUT_SHORT.get(message.stop):
            self._block(notes.note(self._page, "!", warning, YELLOW))

    def _output(self, delta: OutputDelta) -> None:
        if delta.call_id in ("check", "shell"):
            self._running.setdefault(delta.call_id, _Running(delta.call_id))
        if call := self._running.get(delta.call_id):
            call.tail = (*call.tail, *delta.text.removesuffix("\n").rsplit("\n", _LIVE_LINES))[-_LIVE_LINES:]

    def _shared_command(self, text: str) -> None:
        if shown := next((command for command in self._own_commands if text.startswith(f"{command}\n")), None):
            self._own_commands.remove(shown)
        else:
            command, _, output = text.partition("\n")
            self._outcome(Outcome("shell", command, output, error=bool(ENDING.fullmatch(output.rpartition("\n")[2]))))

    def _outcome(self, outcome: Outcome) -> None:
        self._excerpt(partial(draw_outcome, outcome), look=outcome.is_look and not self.expanded)

    def _nested(self, outcome: Outcome, caller: str) -> None:
        """A call that code made ends before its caller does, so a heading says whose it is."""
        name = self._running[caller].name if caller in self._running else "An extension"
        if caller == PERSON:  # the command that they typed says how it went
            return
        if (name, outcome.name) == ("task", "patch"):  # the task's own result says what became of it
            return
        if caller != self._caller:
            self._after_look = False
            self._block(notes.note(self._page, "•", f"{name} calls", DIM), look=True)
        self._excerpt(partial(_draw_nested, outcome), look=True)
        self._caller = caller

    def _excerpt(self, draw: _Draw, *, look: bool = False) -> None:
        def rows(out: Excerpts) -> Rows:
            yield from draw(out)
            if out.shortened and not out.full:
                self._shortened.append(draw)

        self._block(rows(Excerpts(self._page, self.expanded)), look=look)

    def _forget_shortened(self) -> Rows:
        """Queued like a block, because the blocks before it may not have been drawn yet."""
        self._shortened.clear()
        yield from ()

    def _block(self, rows: Rows, *, look: bool = False) -> None:
        """Blocks stand apart, but for one-line looks that follow each other."""
        self._queue.append(rows if look and self._after_look else chain([GAP], rows, [] if look else [GAP]))
        self._after_look, self._caller = look, ""


def _draw_nested(outcome: Outcome, out: Excerpts) -> Rows:
    inner = Excerpts(Page(max(2, out.page.width - len(_NESTED[0])), out.page.colour), out.full)
    margin = out.page.paint([_NESTED]) if out.page.width > 2 * len(_NESTED[0]) else ""
    yield from (margin + row for row in draw_outcome(outcome, inner) if row is not None)
    out.shortened |= inner.shortened
