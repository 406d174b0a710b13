"""Markdown, plain text and the paragraphs of a Word document."""

import re

from rienda.apps.library.reading.labels import labels, timed_name
from rienda.apps.library.reading.transcript import Format, Mark, Transcript

_FIELDS = (
    "t[ií]tulo|title|tipo|type|fecha|date|fuente|source|url|enlace|link|publicado|published|descripci[oó]n|description|canal|"
    "channel|duraci[oó]n|duration|idioma|language|participantes|participants|asistentes|attendees|temas|topics|tags"
)
_FIELD = re.compile(
    rf"[\s>*_•|#\"-]*(?:{_FIELDS})(?: (?:de|del|of|original|url|date)\b[\w ]{{0,24}})?[\s*_\"]*[:|=\t]", re.I
)
_ADDRESS = re.compile(r"\s*<?https?://\S+\s*")
_HEADING = re.compile(r"#\s|[#*\s]*transcrip(?:ci[oó]n|t)[*:\s]*$", re.IGNORECASE)
_RULE = re.compile(r"\s*(?:[-=*_]{3,}|\.{3})\s*")
_KEY = re.compile(r"\s*[\"']?\w[\w -]*[\"']?\s*:")
MEET_TITLE = re.compile(
    r"[#*\s]*+(?P<title>.{1,300}?)(?:\s(?:\\?[-\u2013]\s|\()(?P<date>\d{4}[-/]\d\d[-/]\d\d)\s[^()]{4,30}\)?)?"
    r"\s\\?[-\u2013]\sTranscrip(?:t|ci[oó]n)[*\s]*"
)
_ATTENDEES = re.compile(r"[#*\s]*(?:attendees|asistentes)[*\s]*", re.IGNORECASE)
_NOTICE = re.compile(  # what Otter, Teams and Meet write themselves, which is not the last speaker's
    r"[#*\s]*+(?:Transcribed by https://otter\.ai|[^:]{1,99} (?:stopped transcription|(?:detuvo|ha detenido) la "
    r"transcripción)|(?:(?:Meeting|Transcription) ended after|La (?:reunión|transcripción) finalizó después de) \d.*"
    r"|(?:This editable transcript was computer|Esta transcripción editable se) .*|&nbsp;)?\s*"
)
_STRAY_LINES, _SHORT = 4, 160


def read_prose(source: str, format: Format) -> Transcript:
    lines = source.rstrip().split("\n")
    while lines and _NOTICE.fullmatch(lines[-1]):
        lines.pop()
    first = _header_length(lines)
    while first < len(lines) and (not lines[first].strip() or _RULE.fullmatch(lines[first])):
        first += 1
    header = "\n".join(lines[:first]).strip()
    text = "\n".join(lines[first:]).rstrip()
    return Transcript(format, header.split("\n") if header else [], text, lambda: _marks(text, first + 1))


def _header_length(lines: list[str]) -> int:
    """Front matter, then a title and `Fecha: …` lines, among which a few other short lines may stand."""
    length = start = _front_matter_length(lines)
    strays, above = list[str](), ""
    for at in range(start, len(lines)):
        if not (line := lines[at]).strip() or _RULE.fullmatch(line):
            continue
        is_source = _ADDRESS.fullmatch(line) and len(strays) < 2 and ":" not in "".join(strays)  # not one in a chat
        is_meets = (len(strays) < 2 and MEET_TITLE.fullmatch(line)) or (length and _ATTENDEES.fullmatch(above))
        is_heading = not strays and (_HEADING.match(line) or _NOTICE.fullmatch(line))
        above = line
        if _FIELD.match(line) or is_source or is_meets or is_heading:
            length, strays = at + 1, []
        elif timed_name(line):  # Teams and Otter put the title, the date and the length above the first turn
            return at
        elif len(line) > _SHORT or len(strays) == _STRAY_LINES:
            break
        else:
            strays.append(line)
    return length


def _front_matter_length(lines: list[str]) -> int:
    filled = [at for at, line in enumerate(lines[:200]) if line.strip()]
    if len(filled) < 2 or not lines[filled[0]].strip().startswith("---") or not _KEY.match(lines[filled[1]]):
        return 0
    return next((at + 1 for at in filled[1:] if _RULE.fullmatch(lines[at])), 0)


def _marks(text: str, first_line: int) -> list[Mark]:
    lines = text.split("\n")
    marks: list[Mark] = []
    offset, speaker, seconds = 0, "", None
    for number, (line, (length, name, time)) in enumerate(zip(lines, labels(lines), strict=True), first_line):
        speaker, seconds = name or speaker, seconds if time is None else time
        if line.strip():
            marks.append(Mark(offset, offset + length, speaker, seconds, number))
        offset += len(line) + 1
    return marks
