"""`-p`: the answer on standard output; progress and evidence on standard error."""

import os

from rienda.core.compaction import Compaction, Reset
from rienda.core.entries import CallStart, Checked, ChildEnd, ChildEvent, RequestFailed, Result, RunStart
from rienda.core.events import Event, Notice
from rienda.core.messages import ToolResult
from rienda.core.text import inert, one_line, scrub
from rienda.views.evidence import Style, evidence_lines
from rienda.views.outlet import Outlet


class TextView:
    def __init__(self, stdout: Outlet, stderr: Outlet) -> None:
        self._stdout, self._stderr = stdout, stderr
        self._style = Style(colour=os.isatty(2) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb")
        self._started: set[str] = set()
        self._children: set[str] = set()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Result):
            if event.text:
                answer = inert(event.text) if os.isatty(1) else event.text
                _write(self._stdout, answer.rstrip("\n"))
            _write(self._stderr, "\n".join(["", *evidence_lines(event, self._style)]))
        elif isinstance(event, ChildEnd) and event.answer:
            self(event.answer)
        elif line := self._progress(event):
            _write(self._stderr, line)

    def _progress(self, event: Event) -> str | None:
        style = self._style
        match event:
            case RunStart():
                return style.dim(f"model {event.model}")
            case Notice():
                return style.plain(event.text)
            case CallStart() if event.call_id.partition(":")[0] not in self._children:  # or else it has been shown
                self._started.add(event.call_id)
                return style.dim(f"{event.name} {one_line(event.subject)}")
            case ChildEvent(event=CallStart() as start):
                self._children.add(event.child)
                return style.dim(f"  {event.name}: {start.name} {one_line(start.subject)}")
            case ToolResult(error=True):
                # A command's or a script's reason for failing comes last; a refusal's, first.
                lines = event.text.strip().split("\n")
                ran = event.name in ("bash", "codemode") and event.call_id in self._started
                reason = lines[-1] if ran else lines[0]
                return style.dim(f"  {event.name}: {one_line(reason, 160)}")
            case RequestFailed(retry_in=float()):
                return style.warn(f"{event.error}; {event.next_step}")
            case Reset():
                return style.warn(event.headline)
            case Compaction():
                return style.dim(event.headline)
            case Checked():
                return "\n".join(style.dim(f"  {r.name}: {'passed' if r.passed else 'failed'}") for r in event.results)
        return None


def _write(outlet: Outlet, line: str) -> None:
    outlet.write(scrub(line).encode() + b"\n")
