"""WebVTT, SRT and the JSON of speech recognisers: cues, joined into running text."""

import html
import math
import re
import unicodedata
from itertools import pairwise
from typing import Any, NamedTuple

from rienda.apps.library.reading.labels import labels, seconds
from rienda.apps.library.reading.transcript import Format, Mark, Transcript
from rienda.core.text import inert, scrub

_TIME = r"\d{1,3}:\d{1,2}(?::\d{1,2})?(?:[.,]\d{1,3})?"
TIMING = re.compile(rf"^[ \t]*({_TIME})[ \t]*-->[ \t]*{_TIME}(?:[ \t]+\w+:\S+)*[ \t]*$", re.MULTILINE)
_VOICE = re.compile(r"<v(?:\.[^\s>]+)?\s+([^<>]+)>")
_TAG = re.compile(r"</?(?:[a-zA-Z]|\d+:\d)[^<>]*>|\{\\[^{}]*\}")
_ASIDE = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")


class Cue(NamedTuple):
    """One line of a cue."""

    text: str
    speaker: str
    seconds: float | None
    line: int


def read_captions(source: str, format: Format) -> Transcript:
    lines = source.split("\n")
    timings = [(at, found[1]) for at, line in enumerate(lines) if "-->" in line and (found := TIMING.match(line))]
    ends = [_before_identifier(lines, at) for at, _ in timings] + [len(lines)]
    cues = [_cue(lines, at + 1, end, seconds(time)) for (at, time), end in zip(timings, ends[1:], strict=True)]
    if format == "docx":  # older Teams gives the speaker a line of their own
        cues = [[line._replace(speaker=cue[0].text) for line in cue[1:]] or cue for cue in cues]
    spoken = [line for cue in cues for line in cue]
    if any(len(cue) > 1 and before and cue[0].text == before[-1].text for before, cue in pairwise(cues)):
        # Rolling captions show each line again under the next. Elsewhere, a repeat was really said twice.
        spoken = spoken[:1] + [line for before, line in pairwise(spoken) if line.text != before.text]
    header = (re.sub(r"^\s*(?:WEBVTT|NOTE)\b[\s-]*", "", line) for line in lines[: ends[0]])
    return _joined(format, [line for line in header if line.strip()], spoken)


def _before_identifier(lines: list[str], timing: int) -> int:
    above = lines[timing - 1].strip() if timing else ""
    alone = timing < 2 or not lines[timing - 2].strip()
    is_words = (
        timing >= 3 and lines[timing - 2] and TIMING.match(lines[timing - 3])
    )  # under YouTube's line of one space
    return timing - 1 if above.isdigit() or (above and alone and not is_words and ": " not in above) else timing


def _cue(lines: list[str], start: int, end: int, time: float) -> list[Cue]:
    found, speaker = [], ""
    for at in range(start, end):
        if not lines[at - 1].strip() and _ASIDE.match(lines[at]):
            break
        for place, part in enumerate(_VOICE.split(lines[at])):
            if place % 2:
                speaker = _clean(html.unescape(part))
            elif text := _clean(html.unescape(_TAG.sub("", part))):
                found.append(Cue(text, speaker, time, at + 1))
    return found


def read_segments(document: Any) -> Transcript | None:
    """Whisper's `segments`, whisper.cpp's `transcription`, or YouTube's bare list. None for any other JSON."""
    header = []
    if isinstance(document, dict):
        described = {key: value for key, value in document.items() if key != "text" and isinstance(value, str)}
        header = [_clean(scrub(f"{key}: {value}")) for key, value in described.items()]
        whole = [document] if "text" in document else None
        document = document.get("segments") or document.get("transcription") or whole
    if not isinstance(document, list):
        return None
    if not all(isinstance(segment, dict) and isinstance(segment.get("text"), str) for segment in document):
        return None
    cues = [
        Cue(text, _speaker(segment), _start(segment), number)
        for number, segment in enumerate(document, 1)
        if (text := _clean(html.unescape(scrub(segment["text"]))))
    ]
    return _joined("json", header, cues)


def _speaker(segment: dict[str, Any]) -> str:
    return "" if segment.get("speaker") is None else _clean(scrub(str(segment["speaker"])))


def _start(segment: dict[str, Any]) -> float | None:
    stamps = segment.get("timestamps")
    start = stamps.get("from") if isinstance(stamps, dict) else segment.get("start")
    try:
        time = seconds(str(start))
    except ValueError:
        return None
    return time if math.isfinite(time) and time >= 0 else None


def _clean(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", inert(text)).split())


def _joined(format: Format, header: list[str], cues: list[Cue]) -> Transcript:
    parts: list[str] = []
    marks: list[Mark] = []
    offset, speaker = 0, ""
    for cue, (length, name, _) in zip(cues, labels([cue.text for cue in cues]), strict=True):
        words = cue.text[length:] if name and not cue.speaker else cue.text
        named = cue.speaker or name or speaker
        label = f"{named}: " if named != speaker else ""
        gap = ("\n" if label else " ") if parts else ""
        start = offset + len(gap)
        marks.append(Mark(start, start + len(label), named, cue.seconds, cue.line))
        parts.append(gap + label + words)
        offset, speaker = offset + len(parts[-1]), named
    return Transcript(format, header, "".join(parts), lambda: marks)
