"""Turns the bytes of a file into a transcript. The format is told by the content, never by the name."""

import re

from rienda.apps.library.reading.captions import TIMING, read_captions, read_segments
from rienda.apps.library.reading.prose import read_prose
from rienda.apps.library.reading.quick import plainly_holds
from rienda.apps.library.reading.transcript import Format, Mark, Span, Transcript, clock
from rienda.apps.library.words import Damaged, Words
from rienda.apps.texts import NotText, saved_text, tidy
from rienda.core.text import from_json

__all__ = [
    "MAX_BYTES",
    "MAX_CHARACTERS",
    "Format",
    "Mark",
    "Span",
    "Transcript",
    "Unreadable",
    "clock",
    "decode",
    "plainly_holds",
    "read",
]

MAX_BYTES = 20_000_000
MAX_CHARACTERS = 2_000_000  # about 35 hours of speech

_JSON = re.compile(r'\s*(?:(?:```|//).*\n\s*)?(?:\[\s*)?\{\s*"')  # also fenced, to refuse it rather than read as prose
_FOREIGN = {b"%PDF": "PDF", b"{\\rtf": "RTF", b"\xd0\xcf\x11\xe0": "Word (.doc)", b"<!DOCTYPE html": "HTML"}
_FORMATS = "Markdown, TXT, VTT, SRT, JSON, DOCX"


class Unreadable(Damaged):
    """Why a file is no transcript, in both languages."""

    def __init__(self, es: str, en: str) -> None:
        super().__init__(Words(es, en))


def read(data: bytes) -> Transcript:
    """Raises Unreadable."""
    if len(data) > MAX_BYTES:
        raise _too_large()
    transcript = _parse(data)
    if len(transcript.text) > MAX_CHARACTERS:
        raise Unreadable(
            "el texto pasa de dos millones de caracteres; divídelo en partes",
            "the text has over two million characters; split it into parts",
        )
    if not re.search(r"\w", transcript.text):
        raise Unreadable("el archivo no tiene texto que guardar", "the file has no text to keep")
    return transcript


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or Windows-1252, as composed text whose lines end in line feeds. Raises Unreadable."""
    try:
        return saved_text(data)
    except NotText as error:
        if line := error.damaged_line:
            es = f"es UTF-8, pero tiene un carácter dañado en la línea {line}; corrígelo y guárdalo de nuevo"
            en = f"it is UTF-8, but has a damaged character on line {line}; correct it and save it again"
        else:
            es = f"no es texto en UTF-8, UTF-16 ni Windows-1252; si es audio o vídeo, transcríbelo antes ({_FORMATS})"
            en = f"it is not text in UTF-8, UTF-16 or Windows-1252; if it is audio or video, transcribe it ({_FORMATS})"
        raise Unreadable(es, en) from None


def _parse(data: bytes) -> Transcript:
    for signature, name in _FOREIGN.items():
        if data[:20].lower().startswith(signature.lower()):
            raise Unreadable(
                f"es un archivo {name}; guárdalo en uno de estos formatos: {_FORMATS}",
                f"its format is {name}; save it as one of these: {_FORMATS}",
            )
    if data.startswith(b"PK\x03\x04"):
        source = _word(data)
        return read_captions(source, "docx") if _has_cues(source) else read_prose(source, "docx")
    if _JSON.match(source := decode(data)):
        return _json(source)
    if _has_cues(source):
        return read_captions(source, "vtt" if source.lstrip().startswith("WEBVTT") else "srt")
    return read_prose("" if source.strip() == "WEBVTT" else source, "text")


def _has_cues(source: str) -> bool:
    """Only near the start: a talk about subtitles may show a cue further down."""
    return "-->" in source[:4000] and TIMING.search(source[:4000]) is not None


def _word(data: bytes) -> str:
    from rienda.apps.library.reading.word import document_text

    try:
        return tidy(document_text(data, MAX_BYTES))
    except OverflowError:
        raise _too_large() from None
    except ValueError:
        raise Unreadable(
            "es un archivo comprimido, pero no un documento de Word (.docx) entero",
            "it is an archive, but not a whole Word document (.docx)",
        ) from None


def _json(source: str) -> Transcript:
    try:
        transcript = read_segments(from_json(source))
    except ValueError as error:
        raise Unreadable(f"el JSON está dañado: {error}", f"the JSON is damaged: {error}") from None
    if transcript is None:
        raise Unreadable(
            "el JSON no es de Whisper, whisper.cpp ni YouTube: no tiene segmentos con «text»",
            'the JSON is not from Whisper, whisper.cpp or YouTube: it has no segments with a "text"',
        )
    return transcript


def _too_large() -> Unreadable:
    megabytes = MAX_BYTES // 1_000_000
    return Unreadable(f"el archivo pasa de {megabytes} MB", f"the file is over {megabytes} MB")
