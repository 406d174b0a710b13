"""A transcript, whatever file it came in: its words, who said them and when, and where a quote stands in them."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

Format = Literal["text", "vtt", "srt", "json", "docx"]

_TYPOGRAPHY = str.maketrans("“”„«»\u2018\u2019\u2013\u2014", '"""""\'\'--')
_WORD = re.compile(r"[^\W_]+")
_WORD_OR_SIGN = re.compile(r"[^\W_]+|\.{3}|[^\s*_>\u200b\ufeff]")  # Markdown's emphasis and quotation signs say nothing


class Mark(NamedTuple):
    """Where a line or a cue begins. `text[start:words]` is its label, such as `[0:12] Ana: `."""

    start: int
    words: int
    speaker: str  # empty when the file names nobody
    seconds: float | None
    line: int  # in the original, from 1; of JSON, the segment's number


class Span(NamedTuple):
    start: int
    end: int


class Transcript:
    """`header` has the lines that describe the recording, as written. `text` has what was said.

    The text of a text file is its body, untouched but for line ends, control characters and Unicode composition.
    That of captions is their words, with a new line and `Name: ` wherever the speaker changes.
    """

    def __init__(self, format: Format, header: list[str], text: str, marks: Callable[[], list[Mark]]) -> None:
        self.format, self.header, self.text, self._marks = format, header, text, marks

    @cached_property
    def marks(self) -> list[Mark]:
        """In order, and never empty. Made on demand: checking a whole library needs none."""
        return self._marks()

    def mark_at(self, offset: int) -> Mark:
        return self.marks[max(bisect_right(self.marks, offset, key=lambda mark: mark.start) - 1, 0)]

    def pieces(self, start: int, end: int) -> Iterator[tuple[Mark, Span]]:
        """Each mark between two offsets, with the stretch of its words that lies between them."""
        first = max(bisect_right(self.marks, start, key=lambda mark: mark.start) - 1, 0)
        for at in range(first, len(self.marks)):
            if (mark := self.marks[at]).start >= end:
                break
            following = self.marks[at + 1].start if at + 1 < len(self.marks) else end
            if (span := Span(max(mark.words, start), min(following, end))).start < span.end:
                yield mark, span

    def part(self, span: Span) -> Transcript:
        """That stretch alone, with offsets that count from its start."""
        marks = [
            mark._replace(start=max(mark.start - span.start, 0), words=words.start - span.start)
            for mark, words in self.pieces(*span)
        ]
        return Transcript(self.format, [], self.text[span.start : span.end], lambda: marks)

    def locate(self, quote: str, *, loosely: bool = False) -> Span | None:
        """Where `quote` stands in `text`, in whole words. It may cross lines, cues and one speaker's labels.

        Spacing, emphasis and the style of quotation marks may differ. `loosely` forgives letter case and punctuation
        too, so show `text[start:end]` then, never `quote`.
        """
        quote = unicodedata.normalize("NFC", quote).strip()
        if not _WORD.search(quote):
            return None
        at = self.text.find(quote)
        if at >= 0 and not (self._splits_word(at) or self._splits_word(at + len(quote))):
            return Span(at, at + len(quote))
        tokens = _WORD if loosely else _WORD_OR_SIGN
        return _find(quote, self.text, tokens, loosely) or _find(quote, self._unlabelled, tokens, loosely)

    def _splits_word(self, offset: int) -> bool:
        return 0 < offset < len(self.text) and self.text[offset - 1 : offset + 1].isalnum()

    @cached_property
    def _unlabelled(self) -> str:
        """`text` with blanks for its labels. A change of speaker keeps its own, or two voices would pass for one."""
        parts: list[str] = []
        done, speaker = 0, None
        for mark in self.marks:
            if mark.speaker == speaker:
                parts += self.text[done : mark.start], " " * (mark.words - mark.start)
                done = mark.words
            speaker = mark.speaker
        return "".join([*parts, self.text[done:]])


def _find(quote: str, text: str, tokens: re.Pattern[str], ignore_case: bool) -> Span | None:
    def joined(found: list[re.Match[str]]) -> str:
        line = f" {' '.join(token[0] for token in found)} ".replace("…", "...")
        return line.casefold() if ignore_case else line

    wanted, present = (list(tokens.finditer(each.translate(_TYPOGRAPHY))) for each in (quote, text))
    line = joined(present)
    if (at := line.find(joined(wanted))) < 0:
        return None
    first = line.count(" ", 0, at)
    return Span(present[first].start(), present[first + len(wanted) - 1].end())


def clock(seconds: float) -> str:
    """`12:03`, or `1:12:03`."""
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"
