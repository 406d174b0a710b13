"""A session as one HTML page. It holds no script and loads nothing, and all that the session says stays text."""

from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files

from rienda.core.compaction import Compaction
from rienda.core.entries import CallStart, Checked, Result
from rienda.core.events import Entry
from rienda.core.html_page import html_page
from rienda.core.messages import AssistantMessage, Call, Reasoning, Text, ToolResult, UserMessage
from rienda.core.text import one_line, plural, scrub
from rienda.views.subjects import readable_arguments
from rienda.web.markdown import markdown_html, text_html


def render(entries: Iterable[Entry], title: str) -> str:
    entries = list(entries)
    subjects = {entry.call_id: entry.subject for entry in entries if isinstance(entry, CallStart)}
    results = {entry.call_id: entry for entry in entries if isinstance(entry, ToolResult)}
    body = "\n".join(block for entry in entries for block in _blocks(entry, subjects, results))
    style = files("rienda.views").joinpath("export.css").read_text(encoding="utf-8")
    return str(scrub(html_page(text_html(title), style, body)))


def _blocks(entry: Entry, subjects: Mapping[str, str], results: Mapping[str, ToolResult]) -> Iterator[str]:
    if isinstance(entry, UserMessage) and entry.source == "person":
        attached = f"\n[{plural(len(entry.images), 'image')}]" if entry.images else ""
        yield f'<section class="person">{text_html(entry.text + attached)}</section>'
    elif isinstance(entry, UserMessage):
        yield _folded("note", text_html(one_line(entry.text)), _pre(entry.text))
    elif isinstance(entry, AssistantMessage):
        for part in entry.parts:
            if isinstance(part, Text):
                yield f"<section>{markdown_html(part.text)}</section>"
            elif isinstance(part, Call):
                yield _call(part, subjects.get(part.id, ""), results.get(part.id))
            elif isinstance(part, Reasoning) and part.text:
                yield _folded("note", "Thinking", markdown_html(part.text))
    elif isinstance(entry, Compaction):
        yield _folded("note", entry.headline, markdown_html(entry.text))
    elif isinstance(entry, Checked):
        for check in entry.results:
            outcome = "passed" if check.passed else "failed"
            yield _folded(outcome, f"<b>check {outcome}</b> {text_html(check.name)}", _pre(check.output))
    elif isinstance(entry, Result):
        yield f'<p class="result">{text_html(" · ".join(_facts(entry)))}</p>'


def _call(call: Call, subject: str, result: ToolResult | None) -> str:
    summary = f"<b>{text_html(call.name)}</b> {text_html(subject)}"
    body = _pre(readable_arguments(call.arguments)) + _pre(result.text if result else "[No result]")
    return _folded("failed" if result is None or result.error else "call", summary, body)


def _facts(result: Result) -> Iterator[str]:
    yield f"{result.status}: {result.reason}" if result.reason else result.status
    if result.changed:
        yield f"changed {one_line(', '.join(result.changed), 200)}"
    yield plural(result.turns, "turn")
    if result.usage.cost:
        yield f"${result.usage.cost:.4f}"


def _folded(kind: str, summary: str, body: str) -> str:
    return f'<details class="{kind}"><summary>{summary}</summary>{body}</details>'


def _pre(text: str) -> str:
    return f"<pre>{text_html(text)}</pre>" if text else ""
