"""Syntax colours, one line at a time. A lexer is slow to load, so code is plain until `warm_up` has done that."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from rienda.views.terminal.render.page import BLUE, CYAN, DIM, GREEN, MAGENTA, PLAIN, RED, Span, cells

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_LANGUAGES = "python bash json diff typescript javascript toml yaml go rust c cpp java sql css html tsx jsx".split()
_LONGEST_LINE = 240
_STYLES = {
    ("Comment",): DIM,
    ("Comment", "Preproc"): MAGENTA,
    ("Keyword",): MAGENTA,
    ("Keyword", "Constant"): CYAN,
    ("Keyword", "Type"): CYAN,
    ("Operator", "Word"): MAGENTA,
    ("Literal", "String"): GREEN,
    ("Literal", "Number"): CYAN,
    ("Name", "Function"): BLUE,
    ("Name", "Class"): BLUE,
    ("Name", "Decorator"): BLUE,
    ("Name", "Tag"): BLUE,
    ("Generic", "Inserted"): GREEN,
    ("Generic", "Deleted"): RED,
    ("Generic", "Subheading"): CYAN,
}

_lexers: dict[str, Lexer] = {}


def warm_up() -> None:
    """Loads what would stall a frame. Meant for a thread: drawing may go on meanwhile."""
    cells([("é漢👩‍💻", PLAIN)])
    from pygments.lexers import get_lexer_by_name

    for language in _LANGUAGES:
        lexer = get_lexer_by_name(language)
        _lexers.update(dict.fromkeys(type(lexer).aliases, lexer))
    _lexers["yml"] = _lexers["yaml"]


@cache
def _style(kind: tuple[str, ...]) -> str:
    return _STYLES.get(kind[:2]) or _STYLES.get(kind[:1], PLAIN)


def highlight(line: str, language: str, opener: str) -> tuple[list[Span], str]:
    """The line's spans, and the `opener` for the next: the line on which a string or comment that is still open began.

    That one line is all the context that the lexer gets, so the cost does not grow with the length of the code.
    """
    if (lexer := _lexers.get(language)) is None or len(line) > _LONGEST_LINE:
        return [(line, PLAIN)], opener
    start, end = len(opener), len(opener) + len(line)
    spans, at = [], 0
    # Many lexers know a block comment only by its end, so they are given one.
    for _, kind, text in lexer.get_tokens_unprocessed(f"{opener}{line}\n*/\n"):
        if part := text[max(start - at, 0) : end - at]:
            spans.append((part, _style(kind)))
        if (at := at + len(text)) > end:
            still_open = kind[:2] in (("Literal", "String"), ("Comment", "Multiline"))
            if "".join(text for text, _ in spans) == line:
                return spans, (opener or line + "\n") if still_open else ""
            break
    return [(line, PLAIN)], ""
