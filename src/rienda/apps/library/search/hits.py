"""A quote, cut from an original whose hash has just been checked, with all that it takes to cite it."""

import re
from itertools import groupby
from urllib.parse import parse_qsl, urlencode, urlsplit

from rienda.apps.library.catalogue import Entry
from rienda.apps.library.library import Library
from rienda.apps.library.reading import Span, Transcript, clock, read
from rienda.apps.library.sources import read_url, youtube_id
from rienda.core.events import Value

_TIME_IN_QUERY = re.compile(r"open\.spotify\.com/(?:[\w-]+/)?episode/.+|(?:www\.)?loom\.com/share/.+")
_TIME_IN_FRAGMENT = re.compile(r".+/.+\.(?:mp3|m4a|ogg|opus|wav|mp4|webm)", re.IGNORECASE)


class Turn(Value):
    speaker: str
    time: str
    text: str


class Hit(Value, kw_only=True):
    """`speaker`, `time`, `link` and `line` are those of the quote's start; `turns` has the quote, voice by voice."""

    id: str
    title: str
    idea: str
    quote: str
    url: str
    card: str
    original: str
    type: str
    date: str
    topics: tuple[str, ...]
    speaker: str | None
    time: str | None
    link: str | None
    line: int
    start: int
    end: int
    turns: tuple[Turn, ...]


class Source:
    """An entry as it is on disk now. Raises Damaged, also if it no longer has the hash that is `expected`."""

    def __init__(self, library: Library, entry: Entry, expected: str = "") -> None:
        self.entry, self.card = entry, library.card(entry)
        self.transcript = read(library.original(entry, expected or self.card.sha256))

    def hit(self, span: Span) -> Hit:
        entry, card, transcript = self.entry, self.card, self.transcript
        mark, url = transcript.mark_at(span.start), card.source or entry.source
        return Hit(
            id=entry.id,
            title=card.title or entry.title,
            idea=card.idea,
            quote=transcript.text[span.start : span.end],
            url=url,
            card=entry.card,
            original=entry.original,
            type=card.type or entry.type,
            date=card.date or entry.date,
            topics=card.topics,
            speaker=mark.speaker or None,
            time=None if mark.seconds is None else clock(mark.seconds),
            link=moment(url, mark.seconds),
            line=mark.line,
            start=span.start,
            end=span.end,
            turns=turns(transcript, span),
        )


def turns(transcript: Transcript, span: Span) -> tuple[Turn, ...]:
    found = []
    for speaker, group in groupby(transcript.pieces(*span), key=lambda piece: piece[0].speaker):
        marks, spans = zip(*group, strict=True)
        if text := " ".join(" ".join(transcript.text[start:end] for start, end in spans).split()):
            found.append(Turn(speaker, "" if marks[0].seconds is None else clock(marks[0].seconds), text))
    return tuple(found)


def moment(source: str, seconds: float | None) -> str | None:
    """An address that plays the recording from that second, if its site has such a thing."""
    if seconds is None or (url := read_url(source)) is None:
        return None
    second, parts = int(seconds), urlsplit(url)
    if video := youtube_id(url):
        return f"https://www.youtube.com/watch?{urlencode({'v': video, 't': f'{second}s'})}"
    if parts.hostname in ("vimeo.com", "www.vimeo.com", "player.vimeo.com"):
        return parts._replace(fragment=f"t={second}s").geturl()
    if _TIME_IN_QUERY.fullmatch(parts.netloc + parts.path):
        return parts._replace(query=urlencode({**dict(parse_qsl(parts.query)), "t": second})).geturl()
    if _TIME_IN_FRAGMENT.fullmatch(parts.netloc + parts.path):
        return parts._replace(fragment=f"t={second}").geturl()
    return None
