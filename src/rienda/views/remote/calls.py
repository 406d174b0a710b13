"""A call as HTML: a heading with an excerpt, and all of it for a person who opens that."""

from rienda.core.diffs import without_anchors
from rienda.core.events import Value
from rienda.core.messages import ToolResult
from rienda.core.text import plural
from rienda.views.remote.pen import WITHHELD, Pen, folded, tag
from rienda.views.subjects import COMMAND, PATH, SUBJECT, readable_arguments, text_argument

EXCERPT_LINES = 5
_DIFF_LINES = 12
_LINE_WIDTH = 300
_LOOKS = ("read", "grep", "find", "ls")


class ShownCall(Value, kw_only=True):
    """`subject` is from the call's start, so a refused call has none. `tail` is the output while there is no result."""

    name: str
    arguments: str = ""
    subject: str = ""
    nested: bool = False
    reaches_hidden: bool = False
    tail: tuple[str, ...] = ()
    result: ToolResult | None = None

    def argument(self, *names: str) -> str:
        return text_argument(self.arguments, names)

    def named(self) -> list[str]:
        """The command line and the paths that the call is about."""
        result = self.result
        touched = [*(path for path, _ in result.seen), *(file.path for file in result.written)] if result else []
        return [self.subject, self.argument(*COMMAND, *PATH), *touched]


def call_html(pen: Pen, call: ShownCall) -> str:
    result = call.result
    kind = f"call {'running' if result is None else 'failed' if result.error else 'done'}{' nested' * call.nested}"
    if _is_withheld(pen, call):
        return tag("div", kind, tag("div", "heading", call_heading(pen, call)))
    return tag("div", kind, folded("fetched", call_heading(pen, call), "<div></div>"), _excerpt(pen, call))


def call_heading(pen: Pen, call: ShownCall) -> str:
    name = "$" if call.name == "bash" else pen.text(call.name, 60)
    return f"<b>{name}</b> {WITHHELD if _is_withheld(pen, call) else _subject(pen, call)}"


def call_in_full(pen: Pen, call: ShownCall) -> str:
    if _is_withheld(pen, call):
        return WITHHELD
    result = call.result
    if result and (change := _change(call, result)):
        return pen.diff(change)
    asked = call.argument(*COMMAND) if call.name == "bash" else readable_arguments(call.arguments)
    return pen.output(asked, "asked") + pen.output(result.text if result else "\n".join(call.tail))


def _is_withheld(pen: Pen, call: ShownCall) -> bool:
    return not pen.trusted and (call.reaches_hidden or pen.privacy.covers(call.name, call.named()))


def _subject(pen: Pen, call: ShownCall) -> str:
    subject = call.subject or call.argument(*SUBJECT)
    if subject.endswith("…"):  # the cut may have gone through a secret
        subject = pen.censor.split(subject[:-1])[0] + "…"
    return pen.text(subject, 200)


def _excerpt(pen: Pen, call: ShownCall) -> str:
    result = call.result
    if result and (change := _change(call, result)):
        shown = _dedented([pen.censor.mask(line)[:_LINE_WIDTH] for line in change[:_DIFF_LINES]])
        more = [f"… {plural(len(change) - len(shown), 'more line')}"] * (len(change) > len(shown))
        return pen.diff([*shown, *more], "excerpt")
    if result is None:
        lines = list(call.tail)
    elif call.name == "bash" and call.subject:  # a command's end says how it went; anything else's start does
        lines = result.text.rstrip().rsplit("\n", EXCERPT_LINES)[-EXCERPT_LINES:]
    else:
        quiet = call.name in _LOOKS and not result.error
        lines = [] if quiet else result.text.strip().split("\n", EXCERPT_LINES)[:EXCERPT_LINES]
    return tag("pre", "excerpt", "\n".join(pen.text(line, _LINE_WIDTH) for line in lines)) if any(lines) else ""


def _dedented(rows: list[str]) -> list[str]:
    """Without the indentation that all rows share, for which a phone has no room."""
    parts = [row.partition(": ") for row in rows]
    margin = min((len(text) - len(text.lstrip()) for _, _, text in parts if text.strip()), default=0)
    return [number + colon + text[margin:] for number, colon, text in parts]


def _change(call: ShownCall, result: ToolResult) -> list[str]:
    """The numbered lines that an edit or a write made."""
    if result.error:
        return []
    if call.name == "write" and (content := call.argument("content")):
        return [f"+{number}: {line}" for number, line in enumerate(content.removesuffix("\n").split("\n"), 1)]
    return without_anchors(result.text.split("\n")[1:]) if call.name == "edit" else []
