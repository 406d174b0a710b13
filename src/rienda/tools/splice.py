"""Finds a model's old text in a file and splices in the new, leaving every other character as it was.

Differences that a model cannot see or tends to miss are folded for finding only: line endings always, and failing
that, kinds of quote, dash and space, trailing blanks, Unicode composition and the final line feed.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

from rienda.core.diffs import differences
from rienda.core.events import Value
from rienda.core.text import scrub
from rienda.tools.contract import ToolError

Span = tuple[int, int]

_UNDECODED = "\udc80-\udcff"  # bytes that are not UTF-8, as surrogateescape keeps them
_ALIKE = {
    "'": "[\u2018-\u201b]",
    '"': "[\u201c-\u201f]",
    "-": "[\u2010-\u2015\u2212]",
    " ": "[\xa0\u2002-\u200a\u202f]",
    "\ufffd": f"[{_UNDECODED}]",
}
_BLANKS = " \t\r"
_MOST_MATCHES, _MOST_LINES_NAMED = 100_000, 50


class Replacement(Value):
    old: str
    new: str
    all: bool = False


class _View:
    """A text as `folded` shows it. Folding keeps every line and column, but may drop characters at a line's end."""

    def __init__(self, text: str, folded: str) -> None:
        self.text, self.folded = text, folded

    @cached_property
    def _line_starts(self) -> list[list[int]]:
        lines = (version.split("\n") for version in (self.text, self.folded))
        return [list(accumulate((len(line) + 1 for line in each), initial=0)) for each in lines]

    def find(self, needle: str, most: int, *, overlapping: bool) -> list[Span]:
        spans: list[Span] = []
        at = self.folded.find(needle)
        while at >= 0 and len(spans) < most:
            spans.append((at, at + len(needle)))
            at = self.folded.find(needle, at + (1 if overlapping else len(needle)))
        return spans

    def unfold(self, at: int) -> int:
        """The position in the text of one in the folded text."""
        if len(self.text) == len(self.folded):
            return at
        starts, folded_starts = self._line_starts
        line = bisect_right(folded_starts, at) - 1
        return starts[line] + at - folded_starts[line]

    def ending(self, at: int) -> str:
        """How the line at a position in the folded text ends. A last line with no ending follows the one before."""
        if len(self.text) == len(self.folded):
            return "\n"
        starts, folded_starts = self._line_starts
        following = starts[min(bisect_right(folded_starts, at), len(starts) - 2)]
        return "\r\n" if self.text.endswith("\r\n", 0, following) else "\n"


class _File:
    def __init__(self, text: str) -> None:
        self.text = text
        self.exact = _View(text, text.replace("\r\n", "\n"))
        self.is_utf8 = text.isascii() or not re.search(f"[{_UNDECODED}]", text)

    @cached_property
    def loose(self) -> _View:
        ended = self.text if self.text.endswith("\n") else self.text + self.exact.ending(len(self.exact.folded))
        return _View(ended, _fold(ended))

    def require_writable(self, new: str) -> None:
        """The encoding is unknown, so only ASCII and the characters that the file already has are safe."""
        for char in () if self.is_utf8 else re.findall(f"[^\0-\x7f{_UNDECODED}]", "".join(dict.fromkeys(new))):
            if char not in self.text:
                raise ToolError(f"the file is not UTF-8, so {char!r} cannot be written to it. Use ASCII.")


def apply(text: str, replacements: Sequence[Replacement], *, strict: bool = False) -> str:
    """Every `old` is looked for in `text` as it is given. With `strict`, each must match exactly and once."""
    if not replacements:
        raise ToolError("edits is empty.")
    file = _File(text)
    splices: list[tuple[Span, str, int]] = []
    for number, replacement in enumerate(replacements, 1):
        try:
            splices += [(span, new, number) for span, new in _splices(file, replacement, strict)]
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


def rewriter(text: str) -> Callable[[str, str, str], str]:
    """For whole lines of `text` that were found some other way: (those, the new ones, a line ending) -> what to write.

    As in `apply`, what the model left alone keeps the file's bytes.
    """
    file = _File(text)

    def rewrite(found: str, new: str, ending: str) -> str:
        merged = _merge(found, scrub(found.replace("\r\n", "\n")), new, ending)
        file.require_writable(merged)
        return merged

    return rewrite


def _splices(file: _File, replacement: Replacement, strict: bool) -> Iterator[tuple[Span, str]]:
    old, new = (part.replace("\r\n", "\n") for part in (replacement.old, replacement.new))
    if not old:
        raise ToolError("old is empty. Quote the text beside the place, or use write for a whole file.")
    if old == new:
        raise ToolError("old and new are the same, line endings aside.")
    view, every = file.exact, replacement.all and not strict
    # Unless all are to be replaced, matches that overlap count too: they make the place just as unclear.
    spans = view.find(old, (_MOST_MATCHES if every else _MOST_LINES_NAMED) + 1, overlapping=not every)
    if not spans and not strict and old.strip():
        view, every = file.loose, False  # or a replacement of all the dashes would take the hyphens
        spans, old, new = _find_loosely(view, old, new)
    if not spans:
        from rienda.tools.near_miss import explain

        raise ToolError(f"old was not found. {explain(scrub(file.exact.folded), old)}")
    if len(spans) > _MOST_MATCHES:
        raise ToolError(f"old matches more than {_MOST_MATCHES:,} times. Use bash.")
    if len(spans) > 1 and not every:
        raise ToolError(_ambiguity(view, spans, all_would_do=view is file.exact and not strict))
    merged: dict[tuple[str, str], str] = {}
    for start, end in spans:
        ending, start, end = view.ending(start), view.unfold(start), view.unfold(end)
        if (key := (view.text[start:end], ending)) not in merged:
            merged[key] = _merge(key[0], old, new, ending)
            file.require_writable(merged[key])
        if end > len(file.text):  # it took in a final line feed that the file does not have, and is not to get
            yield (start, len(file.text)), re.sub(r"\r?\n\Z", "", merged[key])
        else:
            yield (start, end), merged[key]


def _fold(text: str) -> str:
    for plain, alike in () if text.isascii() else _ALIKE.items():
        text = re.sub(alike, plain, text)
    if not any(f"{blank}\n" in text for blank in _BLANKS):
        return text
    *whole, last = text.split("\n")
    return "\n".join([*(line.rstrip(_BLANKS) for line in whole), last])


def _find_loosely(view: _View, old: str, new: str) -> tuple[list[Span], str, str]:
    """The matches, and `old` and `new` in the Unicode form in which they were found."""
    forms = {old: new}
    for form in ("NFC", "NFD"):
        forms.setdefault(unicodedata.normalize(form, old), unicodedata.normalize(form, new))
    for spelling in forms:
        spans = view.find(needle := _fold(spelling), _MOST_LINES_NAMED + 1, overlapping=True)
        if not spans and needle[-1] in _BLANKS and needle.rpartition("\n")[2].strip():
            at_line_end = view.find(needle.rstrip(_BLANKS) + "\n", _MOST_LINES_NAMED + 1, overlapping=True)
            spans = [(start, end - 1) for start, end in at_line_end]
        if spans:
            return spans, spelling, forms[spelling]
    return [], old, new


def _ambiguity(view: _View, spans: Sequence[Span], all_would_do: bool) -> str:
    lines = dict.fromkeys(str(_line_at(view.folded, start)) for start, _ in spans[:_MOST_LINES_NAMED])
    count = f"over {_MOST_LINES_NAMED}" if len(spans) > _MOST_LINES_NAMED else len(spans)
    where = f"line{'s' * (len(lines) > 1)} {', '.join(lines)}{' and more' * (len(spans) > _MOST_LINES_NAMED)}"
    advice = "Quote more of the text around it, or set all" if all_would_do else "Quote one place, exactly"
    return f"old matches {count} times, at {where}. {advice}."


def _merge(found: str, old: str, new: str, ending: str) -> str:
    """`found`, with the change from `old` to `new` made in it. It has the same lines as `old`, but for folding."""
    if found == old and ending == "\n":
        return new
    actual, old_lines, new_lines = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (found, old, new))
    pieces, at = [], 0
    for a, b, c, d in differences(old_lines, new_lines):
        pieces += actual[at:a]
        paired = zip(actual[a:b], old_lines[a:b], new_lines[c:d], strict=False)
        pieces += [_merge_line(*lines, ending) for lines in paired]
        pieces += [line.replace("\n", ending) for line in new_lines[c + b - a : d]]
        at = b
    return "".join([*pieces, *actual[at:]])


def _merge_line(actual: str, old: str, new: str, ending: str) -> str:
    """Takes from the file each character that the model left alone, and the line's own ending."""
    if actual.endswith("\n"):
        ending = "\r\n" if actual.endswith("\r\n") else "\n"
        actual = actual.removesuffix(ending)
    old, body = old.removesuffix("\n"), new.removesuffix("\n")
    actual += old[len(actual) :]  # trailing blanks that only the model has
    pieces, at = [], 0
    for a, b, c, d in differences(old, body):
        pieces += [actual[at:a], body[c:d]]
        at = b
    return "".join([*pieces, actual[at:] + ending if new.endswith("\n") else actual[at : len(old)]])


def _line_at(text: str, at: int) -> int:
    return text.count("\n", 0, at) + 1
