"""Cuts a transcript into passages, which are what a search returns, and those into windows that a model can read."""

import re
from collections.abc import Iterator
from itertools import chain

from rienda.apps.library.reading import Span, Transcript

PASSAGE, WINDOW = 800, 400  # characters

_GAP = re.compile(r"(?=\s)(?:(?<=[.!?…])\s+|(?<=[.!?…][\"”»)])\s+|\s*\n\s*)")
_PARAGRAPH = re.compile(r"\n[^\S\n]*\n")


def passages(transcript: Transcript) -> list[Span]:
    return list(_packed(transcript, Span(0, len(transcript.text)), PASSAGE))


def windows(transcript: Transcript, passage: Span) -> list[str]:
    """At least one. Names and times are left out: they would blur the meaning."""
    return [spoken(transcript, window) for window in _packed(transcript, passage, WINDOW)]


def spoken(transcript: Transcript, span: Span) -> str:
    return " ".join(" ".join(transcript.text[start:end] for _, (start, end) in transcript.pieces(*span)).split())


def _packed(transcript: Transcript, within: Span, size: int) -> Iterator[Span]:
    text, (start, end) = transcript.text, within
    while end - start > size:
        cut, following = _cut(transcript, start, start + size)
        if text[start:cut].strip():
            yield Span(start, cut)
        start = following
    if start < end:
        yield Span(start, end)


def _cut(transcript: Transcript, start: int, limit: int) -> tuple[int, int]:
    """The last gap before `limit`: best between paragraphs, then between sentences, then between words."""
    text, half = transcript.text, (start + limit) // 2
    found = [gap.span() for gap in _GAP.finditer(text, start + (half - start) // 2, limit + 1)][::-1]
    paragraphs = (gap for gap in found if gap[0] >= half and _PARAGRAPH.search(text, *gap))
    for gap in chain(paragraphs, found):
        if gap[0] > transcript.mark_at(gap[0]).words:  # a label stays with the words it introduces
            return gap
    return (space, space + 1) if (space := text.rfind(" ", half, limit + 1)) > 0 else (limit, limit)
