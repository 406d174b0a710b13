"""Finds a model's old text in a file and splices in the new, leaving every other character as it was.

Differences that a model cannot see or tends to miss are folded for finding only: line endings always, and failing
that, kinds of quote, dash and space, trailing blanks and Unicode composition.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise

from rienda.core.diffs import differences
from rienda.core.events import Value
from rienda.core.text import scrub
from rienda.tools.contract import ToolError

Span = tuple[int, int]

_UNDECODED = "\udc80-\udcff"
_ALIKE = (
    "'\u2018\u2019\u201a\u201b",
    '"\u201c\u201d\u201e\u201f',
    "\\-\u2010-\u2015\u2212",
    " \xa0\u2002-\u200a\u202f",
)
_CLASSES = [re.compile(f"[{members}]") for members in (*_ALIKE, f"\ufffd{_UNDECODED}")]
_MOST_LINES_NAMED = 50


class Replacement(Value):
    old: str
    new: str
    all: bool = False


def apply(text: str, replacements: Sequence[Replacement], *, strict: bool = False) -> str:
    """Every `old` is looked for in `text` as it is given. With `strict`, each must match exactly and once."""
    if not replacements:
        raise ToolError("edits is empty.")
    other_encoding = re.search(f"[{_UNDECODED}]", text) is not None
    splices: list[tuple[Span, str, int]] = []
    for number, replacement in enumerate(replacements, 1):
        try:
            for span, new in _splices(text, replacement, strict):
                if other_encoding and (foreign := set(re.findall(f"[^\0-\x7f{_UNDECODED}]", new)) - set(text)):
                    raise ToolError(f"the file is not UTF-8, so {min(foreign)!r} cannot be written to it. Use ASCII.")
                splices.append((span, new, number))
        except ToolError as problem:
            raise ToolError(f"Edit {number} of {len(replacements)}: {problem}") from None
    splices.sort()
    for ((_, end), _, first), ((start, _), _, second) in pairwise(splices):
        if start < end:
            raise ToolError(f"Edits {first} and {second} overlap at line {_line_at(text, start)}. Merge them into one.")
    pieces, at = [], 0
    for (start, end), new, _ in splices:
        pieces += [text[at:start], new]
        at = end
    if (result := "".join([*pieces, text[at:]])) == text:
        raise ToolError("The edits leave the file as it is.")
    return result


def _splices(text: str, replacement: Replacement, strict: bool) -> Iterator[tuple[Span, str]]:
    old, new = (part.replace("\r\n", "\n") for part in (replacement.old, replacement.new))
    if not old:
        raise ToolError("old is empty. Quote the text beside the place, or use write for a whole file.")
    if old == new:
        raise ToolError("old and new are the same.")
    every = replacement.all and not strict
    spans = _find(text, old, every)
    if not spans and not strict:
        for form in ("NFC", "NFD"):
            if spans := _search(text, _folded(unicodedata.normalize(form, old)), every):
                old, new = unicodedata.normalize(form, old), unicodedata.normalize(form, new)
                break
    if not spans:
        from rienda.tools.near_miss import explain

        raise ToolError(f"old was not found. {explain(scrub(text), old)}")
    if len(spans) > 1 and not every:
        lines = ", ".join(str(_line_at(text, start)) for start, _ in spans[:_MOST_LINES_NAMED])
        more = " and more" if len(spans) > _MOST_LINES_NAMED else ""
        raise ToolError(f"old matches at lines {lines}{more}. Quote more of the text around it, or set all.")
    merged: dict[tuple[str, str], str] = {}
    carriage_returns = "\r" in text
    for start, end in spans:
        key = text[start:end], _ending_near(text, start) if carriage_returns else "\n"
        if key not in merged:
            merged[key] = _merge(key[0], old, new, key[1])
        yield (start, end), merged[key]


def _find(text: str, old: str, every: bool) -> list[Span]:
    return _search(text, "\r?\n".join(map(re.escape, old.split("\n"))), every)


def _search(text: str, pattern: str, every: bool) -> list[Span]:
    """Unless all are to be replaced, matches that overlap count too: they make the place just as unclear."""
    regex, spans, at = re.compile(pattern), list[Span](), 0
    while (found := regex.search(text, at)) and (every or len(spans) <= _MOST_LINES_NAMED):
        spans.append(found.span())
        # A match that starts at a line's end would be found again at each of the blanks before its line feed.
        lead = re.match(r"[ \t\r]*\n|.", found[0], re.DOTALL)
        at = found.end() if every else found.start() + (lead.end() if lead else 1)
    return spans


def _folded(old: str) -> str:
    def loose(line: str) -> str:
        return "".join(next((c.pattern for c in _CLASSES if c.match(char)), None) or re.escape(char) for char in line)

    *whole, last = old.split("\n")
    pattern = "".join(loose(line.rstrip(" \t")) + "[ \t]*\r?\n" for line in whole)
    if last.strip() and last != last.rstrip(" \t"):
        return f"{pattern}(?:{loose(last)}|{loose(last.rstrip())}[ \t]*(?=\r?\n|\\Z))"
    return pattern + loose(last)


def _merge(found: str, old: str, new: str, ending: str) -> str:
    """`found`, with the change from `old` to `new` made in it. It has the same lines as `old`, but for folding."""
    actual = re.findall(r"[^\n]*\n|[^\n]+", found)
    old_lines, new_lines = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))
    pieces, at = [], 0
    for a, b, c, d in differences(old_lines, new_lines):
        pieces += actual[at:a]
        for offset, line in enumerate(new_lines[c:d]):
            paired = a + offset < b
            pieces.append(
                _merge_line(actual[a + offset], old_lines[a + offset], line, ending)
                if paired
                else line.replace("\n", ending)
            )
        at = b
    return "".join([*pieces, *actual[at:]])


def _merge_line(actual: str, old: str, new: str, ending: str) -> str:
    """Takes from the file each character that the model left alone."""
    from difflib import SequenceMatcher

    own_ending = "\r\n" if actual.endswith("\r\n") else "\n" if actual.endswith("\n") else ending
    actual, old, body = actual.removesuffix(own_ending), old.removesuffix("\n"), new.removesuffix("\n")
    if actual != old:
        kept, visible = list(body), len(old.rstrip(" \t"))
        for a, c, size in SequenceMatcher(None, old[:visible], body, autojunk=len(body) > 2_000).get_matching_blocks():
            kept[c : c + size] = actual[a : a + size]
        body = "".join(kept)
        if new.endswith("\n") and body[len(body.rstrip(" \t")) :] == old[visible:]:
            body = body.rstrip(" \t") + actual[visible:]
    return body + own_ending * new.endswith("\n")


def _ending_near(text: str, at: int) -> str:
    end = text.find("\n", at)
    end = text.rfind("\n") if end < 0 else end
    return "\r\n" if end > 0 and text[end - 1] == "\r" else "\n"


def _line_at(text: str, at: int) -> int:
    return text.count("\n", 0, at) + 1
