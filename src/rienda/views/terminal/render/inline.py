"""Markdown within a line. What is not surely markup stays as written: `__init__.py`, `a * b` and `List<T>` are text."""

import re

from rienda.views.terminal.render.page import BLUE, BOLD, CYAN, DIM, ITALIC, Span, mix

_MARKUP = re.compile(
    r"""
      \\(?P<escaped>[\\`*_\[\]|\#<>~])
    | (?<!`)(?P<ticks>`{1,3})(?!`)(?P<code>.+?)(?<!`)(?P=ticks)(?!`)
    | (?<![\w\]])!?\[(?P<label>[^\[\]]+)\]\((?P<address>(?:[^\s()]|\([^\s()]*\))++)\)
    | (?<![a-zA-Z0-9*/])(?P<stars>\*{1,3})(?![\s*/,)])
      (?P<stressed>(?>`[^`]*`|\*\*[^*]+\*\*|.)+?)(?<!\s)(?P=stars)(?![a-zA-Z0-9*])
    | (?<![\w/.])_(?P<slanted>[^\W_][^_]*)(?<!\s)_(?!\w)
    """,
    re.VERBOSE,
)
_STRESS = {"*": ITALIC, "**": BOLD, "***": mix(BOLD, ITALIC)}


def inline(text: str, style: str, colour: bool) -> list[Span]:
    """Without colour, code keeps its backticks. A link always shows where it leads."""
    spans, at = [], 0
    for found in _MARKUP.finditer(text):
        spans.append((text[at : found.start()], style))
        at = found.end()
        if found["escaped"]:
            spans.append((found["escaped"], style))
        elif found["code"]:
            spans.append((found["code"] if colour else found[0], mix(style, CYAN)))
        elif found["label"]:
            spans += inline(found["label"], mix(style, BLUE), colour)
            if found["address"] != found["label"]:
                spans.append((f" ({found['address']})", DIM))
        else:
            stress = _STRESS.get(found["stars"], ITALIC)
            spans += inline(found["stressed"] or found["slanted"], mix(style, stress), colour)
    return [*spans, (text[at:], style)]


def safe_cut(text: str) -> int:
    """A place near the middle of `text` that is not inside markup, unless the markup fills the first half.

    Spaces go with what follows, because a row that ends at a space would forget it.
    """
    middle = len(text) // 2
    cut = text.rfind(" ", 0, middle) + 1 or middle
    for found in _MARKUP.finditer(text):
        if found.end() > cut:
            cut = min(cut, found.start()) or found.end()
            break
    return len(text[:cut].rstrip()) or cut
