"""The HTML of all that is not a call: the person's words, questions to them, checks, verdicts and changes."""

import os
import re
from collections.abc import Iterator
from html import escape

from rienda.core.entries import (
    ApprovalAnswer,
    ApprovalRequest,
    Checked,
    FileChange,
    Question,
    QuestionAnswer,
    Result,
)
from rienda.core.messages import I_RAN, UserMessage
from rienda.core.text import plural, scrub
from rienda.views.evidence import cost_in_words
from rienda.views.remote.calls import ShownCall, call_heading
from rienda.views.remote.pen import WITHHELD, Pen, folded, tag
from rienda.views.subjects import request_line

# From the first attachment to the end of the last, since a file may itself hold a closing tag.
_ATTACHED = re.compile(r'<(?:file|folder) path="[^"\n]*">\n.*\n</(?:file|folder)>|<image path="[^"\n]*"/>', re.DOTALL)
_ATTACHED_NAME = re.compile(r'(?:\A|(?:</file>|</folder>|/>)\s*)<(?:file|folder|image) path="([^"\n]*)"')
_FILE_START = re.compile(r"^diff --git ", re.MULTILINE)
_VERDICTS = {"aborted": "Stopped", "limit": "Stopped at a limit"}
_OPEN_ASKERS = ("ask", "plan")  # their questions are the model's or rienda's own words
_MOST_FILES = 40
_MOST_DIFF_LINES = 3_000  # of one file


def note(pen: Pen, text: str, kind: str = "") -> str:
    return tag("p", f"note {kind}".strip(), pen.text(text))


def drivers_note(pen: Pen, text: str, kind: str = "") -> str:
    """For text that never passed the sandbox, such as an extension's, which may hold a sign-in link."""
    return note(pen, text, kind) if pen.trusted else ""


def persons_words(message: str) -> str:
    return _ATTACHED.sub("", message).strip()


def persons_message(pen: Pen, message: UserMessage) -> str:
    """Of an attachment, only the name."""
    names = [name for attached in _ATTACHED.findall(message.text) for name in _ATTACHED_NAME.findall(attached)]
    names += [plural(len(message.images), "image")] * bool(message.images)
    words = pen.text(persons_words(message.text))
    return tag("div", "person", words, *(tag("small", "", "+ ", pen.text(name)) for name in names))


def persons_command(pen: Pen, message: UserMessage) -> str:
    """It ran outside the sandbox, and so could read anything."""
    command, _, output = message.text.removeprefix(I_RAN).partition("\n")
    if not pen.trusted:
        return tag("div", "call done", tag("div", "heading", "<b>!</b> ", WITHHELD))
    return tag("div", "call done", folded("", f"<b>!</b> {pen.text(command)}", pen.output(output)))


def thinking(pen: Pen, text: str) -> str:
    return folded("thinking", "Thinking", pen.prose(text))


def child(pen: Pen, name: str, status: str, latest: ShownCall | None = None) -> str:
    kind = {"running": "running", "verified": "done", "unverified": "done"}.get(status, "failed")
    heading = tag("div", "heading", "<b>agent</b> ", pen.text(name), f" · {status}" * (kind == "failed"))
    step = tag("div", "call running nested", tag("div", "heading", call_heading(pen, latest))) if latest else ""
    return tag("div", f"call {kind}", heading) + step


def open_request(pen: Pen, request: ApprovalRequest | Question) -> str:
    """The page turns a button's name and value into the answer."""
    if isinstance(request, Question):
        title, body = f"{pen.text(request.extension)} asks", tag("p", "asked", _question(pen, request))
        buttons = [_button("option", pen.text(option), value=at) for at, option in enumerate(request.options)]
        field = "" if buttons else _field("Your answer", pen.censor.mask(scrub(request.draft)))
        buttons = [*(buttons or [_button("answer", "Answer", "primary")]), _button("decline", "Decline", "quiet")]
        controls = field + tag("div", "buttons stacked" if request.options else "buttons", *buttons)
    else:
        title, body = "Allow this?" if pen.trusted else "Waiting for approval", _approval(pen, request)
        always = _button("always", f"Always allow <code>{pen.exact(request.suggestion)}</code>", "quiet")
        buttons = [_button("deny", "Deny"), _button("allow", "Allow", "primary"), always * bool(request.suggestion)]
        controls = _field("With a no: what to do instead") + tag("div", "buttons", *buttons)
    return tag("form", "request", tag("h2", "", title), tag("div", "about", body), controls * pen.trusted)


def approval_given(pen: Pen, request: ApprovalRequest, answer: ApprovalAnswer) -> str:
    kind, verdict = ("good", "Allowed") if answer.allowed else ("warn", "Denied")
    if _is_withheld(pen, request):
        return tag("p", f"note {kind}", tag("b", "", verdict), " ", WITHHELD)
    detail = f"from now on: {answer.saved}" if answer.saved else answer.note
    subject = tag("code", "", pen.text(request_line(request), 200))
    return tag("p", f"note {kind}", tag("b", "", verdict), " ", subject, detail and f" {pen.text(detail)}")


def answer_given(pen: Pen, question: Question, answer: QuestionAnswer) -> str:
    """Free text may be a password that an extension asked for."""
    said = "Declined" if answer.answer is None else answer.answer
    shown = pen.trusted or answer.answer is None or (question.options and question.extension in _OPEN_ASKERS)
    said = "Edited" if question.draft and answer.answer is not None else said
    return tag("p", "note", _question(pen, question), " ", tag("b", "", pen.text(said)) * bool(shown))


def checks(pen: Pen, checked: Checked) -> str:
    rows = []
    for check in checked.results:
        kind, outcome = ("done", "Check passed") if check.passed else ("failed", "Check failed")
        summary = f"<b>{outcome}</b> {pen.text(check.name)}{' (it failed before too)' * check.failed_before}"
        details = folded("", summary, pen.output(check.output or "[No output]"), open=not check.passed)
        rows.append(tag("div", f"call check {kind}", details))
    return "".join(rows)


def verdict(pen: Pen, result: Result) -> str:
    """Nothing, for a run that only answered."""
    if result.status == "unverified" and not result.files and not result.warnings:
        return ""
    title = tag("b", "", _VERDICTS.get(result.status, result.status.capitalize()))
    private = result.status in ("error", "blocked")  # a provider's words name accounts, and a denial its subject
    told = result.status != "aborted" and (pen.trusted or not private)
    rows = [tag("div", "", title, " ", pen.text(result.reason, 2_000) * told)]
    rows += [_changed(pen, file) for at, file in enumerate(result.files) if at < _MOST_FILES or file.test]
    if more := len(result.files) + 1 - len(rows):
        rows.append(note(pen, f"and {plural(more, 'more file')}"))
    rows += [note(pen, warning, "warn") for warning in dict.fromkeys(result.warnings)]
    cost = cost_in_words(result.usage)
    return tag("div", f"verdict {result.status}", *rows, note(pen, f"{plural(result.turns, 'turn')} · {cost}"))


def changes(pen: Pen, patch: str, workspace: str) -> Iterator[str]:
    """A block for each file of a unified diff."""
    for part in _FILE_START.split(patch)[1:]:
        header, *lines = part.removesuffix("\n").split("\n")
        name = header[2 : len(header) // 2]
        hidden = header != f"a/{name} b/{name}" or pen.privacy.hides(os.path.join(workspace, name))
        lines = lines[next((at for at, line in enumerate(lines) if line.startswith("@@")), 0) :]
        more = [f"… {plural(len(lines) - _MOST_DIFF_LINES, 'more line')}"] * (len(lines) > _MOST_DIFF_LINES)
        body = WITHHELD if hidden and not pen.trusted else pen.diff([*lines[:_MOST_DIFF_LINES], *more])
        added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
        yield folded("file", f"{pen.exact(name)} {_counts(added, removed)}", body, open=len(lines) < 200)


def _question(pen: Pen, question: Question) -> str:
    """Like a notice, an extension's may hold a sign-in link."""
    return pen.text(question.text) if pen.trusted or question.extension in _OPEN_ASKERS else WITHHELD


def _approval(pen: Pen, request: ApprovalRequest) -> str:
    if _is_withheld(pen, request):
        return tag("p", "", pen.text(request.tool), " ", WITHHELD)
    opens = f"\nOpens, for this call: {', '.join(request.opens)}" * bool(request.opens)
    preview = pen.diff(request.preview.split("\n")) if request.preview else ""
    return tag("pre", "", pen.exact(request_line(request))) + preview + note(pen, f"{request.reason}{opens}")


def _is_withheld(pen: Pen, request: ApprovalRequest) -> bool:
    return not pen.trusted and (pen.privacy.opened_by(request) or pen.privacy.covers(request.tool, [request.subject]))


def _button(name: str, html: str, kind: str = "", value: int = 0) -> str:
    return f'<button type="button" name="{name}" value="{value}" class="{kind}">{html}</button>'


def _field(label: str, draft: str = "") -> str:
    if draft:  # a browser drops the line feed after the tag, and so keeps the draft's own
        return f'<textarea name="words" rows="10" aria-label="{label}">\n{escape(draft)}</textarea>'
    return f'<input name="words" autocomplete="off" placeholder="{label}" aria-label="{label}">'


def _changed(pen: Pen, file: FileChange) -> str:
    remarks = {"added": " new", "deleted": " deleted"}.get(file.kind, "") + " an existing test" * file.test
    size = _counts(file.added or 0, file.removed or 0)
    return f'<a class="changed" href="#changes">{pen.exact(file.path)} {size}{tag("small", "", remarks)}</a>'


def _counts(added: int, removed: int) -> str:
    return tag("ins", "", f"+{added}" * bool(added)) + " " + tag("del", "", f"-{removed}" * bool(removed))
