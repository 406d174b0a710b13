"""Files as people have them, read into transcripts."""

import io
import json
import unicodedata
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rienda.apps.library.reading import MAX_BYTES, Unreadable, plainly_holds, read

MARKDOWN = """# El año del pan

- **Tipo:** entrevista
- Invitada: Begoña
- Fecha: 3 de marzo de 2025

[00:05] **Ana:** ¿Por qué empezaste así?

[01:10] **Begoña:** Porque era imposible hacerlo todo… y elegí “una tarea pequeña”.
Sigo pensando igual.
"""
YOUTUBE = """WEBVTT
Kind: captions

00:00:01.000 --> 00:00:03.000 align:start position:0%
\x20
hoy<00:00:01.120><c> hablamos</c><00:00:01.500><c> de</c>

00:00:03.000 --> 00:00:03.010 align:start position:0%
hoy hablamos de
\x20

00:00:03.010 --> 00:00:05.000 align:start position:0%
hoy hablamos de
pan<00:00:03.500><c> &amp;</c><c> café</c>
"""
TEAMS = """WEBVTT

0f3c-77aa/12-0
00:00:01.000 --> 00:00:03.000
<v Ana Mu&#241;oz>No.</v>

NOTE nothing that was said

0f3c-77aa/13-0
00:00:03.000 --> 00:00:04.000
<v Ana Mu&#241;oz>No.</v>

0f3c-77aa/14-0
01:00:05.000 --> 01:00:07.000
<v Luis>Vale, lo
dejamos.</v>
"""
ZOOM = "WEBVTT\n\n1\n00:00:01.000 --> 00:00:03.000\nAna: Uno\n\n2\n00:00:03.000 --> 00:00:04.000\niPhone de luis: Dos\n"
SRT = "1\n00:00:01,000 --> 00:00:03,000\n<i>Eran</i>\n\n2\n00:00:04,500 --> 00:00:06,000\n{\\an8}300\n"
OTTER = "Weekly call\n\nAna  0:01\nFirst point.\n\nSpeaker 2  1:02:03\nSecond.\n\nTranscribed by https://otter.ai\n"


def docx(*paragraphs):
    runs = ("<w:br/>".join(f"<w:t>{line}</w:t>" for line in each.split("\n")) for each in paragraphs)
    body = "".join(f"<w:p><w:pPr><w:tabs><w:tab/></w:tabs></w:pPr><w:r>{run}</w:r></w:p>" for run in runs)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", f'<w:document xmlns:w="urn:w"><w:body>{body}</w:body></w:document>')
    return packed.getvalue()


def said(transcript):
    pieces = transcript.pieces(0, len(transcript.text))
    return [(m.speaker, m.seconds, words) for m, (a, b) in pieces if (words := transcript.text[a:b].strip())]


@pytest.mark.parametrize(
    ("source", "header", "expected"),
    [
        (YOUTUBE, ["Kind: captions"], [("", 1, "hoy hablamos de"), ("", 3.01, "pan & café")]),
        (TEAMS, [],
         [("Ana Muñoz", 1, "No."), ("Ana Muñoz", 3, "No."), ("Luis", 3605, "Vale, lo"), ("Luis", 3605, "dejamos.")]),
        (ZOOM, [], [("Ana", 1, "Uno"), ("iPhone de luis", 3, "Dos")]),
        (SRT, [], [("", 1, "Eran"), ("", 4.5, "300")]),
        (OTTER, ["Weekly call"], [("Ana", 1, "First point."), ("Speaker 2", 3723, "Second.")]),
        ("0:00\nhola\n0:03\nadiós", [], [("", 0, "hola"), ("", 3, "adiós")]),
        ("---\ntitle: IA: una guía\n---\nUno.\nNota: dos.\nTres.", ["---", "title: IA: una guía", "---"],
         [("", None, "Uno."), ("", None, "Nota: dos."), ("", None, "Tres.")]),
        ("Ana: Nos vemos el Lunes 10:30\nLuis: Vale", [],
         [("Ana", None, "Nos vemos el Lunes 10:30"), ("Luis", None, "Vale")]),
        ("Ana: Mira\nhttps://a.example\nAutor: Ya", [],
         [("Ana", None, "Mira"), ("Ana", None, "https://a.example"), ("Autor", None, "Ya")]),
        ("Call\nMarch 9, 2026, 20:13\nAna  0:03\nHi.", ["Call", "March 9, 2026, 20:13"], [("Ana", 3, "Hi.")]),
        (json.dumps({"language": "es", "text": "x", "segments": [{"start": 2.5, "text": " Sí", "speaker": "A"}]}),
         ["language: es"], [("A", 2.5, "Sí")]),
        (json.dumps({"transcription": [{"timestamps": {"from": "00:01:00,000"}, "text": "Sí"}]}), [], [("", 60, "Sí")]),
        (json.dumps([{"text": "it&#39;s", "start": 7, "duration": 1}]), [], [("", 7, "it's")]),
        (docx("Reunión", "9 de marzo de 2026, 8:13p.m.", "\nAna Gil   0:03\nHola."),
         ["Reunión", "9 de marzo de 2026, 8:13p.m."], [("Ana Gil", 3, "Hola.")]),
        (docx("0:0:1.0 --> 0:0:3.120\nAna\nHola.", "0:0:4.0 --> 0:0:5.0\nLuis\nAdiós."), [],
         [("Ana", 1, "Hola."), ("Luis", 4, "Adiós.")]),
    ],
    ids=range(15),
)  # fmt: skip
def test_each_format_gives_its_words_speakers_and_times(source, header, expected):
    transcript = read(source if isinstance(source, bytes) else source.encode())
    assert (transcript.header, said(transcript)) == (header, expected)


@pytest.mark.parametrize("source", [MARKDOWN, YOUTUBE, TEAMS, "a «x»"], ids=["markdown", "youtube", "teams", "short"])
def test_encodings_and_line_ends_change_nothing(source):
    clean = read(source.encode())
    saved = [source.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")]
    saved += [source.replace("\n", end).encode() for end in ("\r\n", "\r")]
    for data in [*saved, unicodedata.normalize("NFD", source).encode()]:
        found = read(data)
        assert (found.header, found.text, found.marks) == (clean.header, clean.text, clean.marks)


def test_a_quote_is_located_in_whole_words_with_its_speaker_time_and_line():
    transcript = read(MARKDOWN.encode())
    assert transcript.header[-1] == "- Fecha: 3 de marzo de 2025"
    start, end = transcript.locate('todo... y elegí "una tarea pequeña". Sigo')
    assert transcript.text[start:end] == "todo… y elegí “una tarea pequeña”.\nSigo"
    assert transcript.mark_at(start)[2:] == ("Begoña", 70, 9)
    for absent in ("posible hacerlo", "", "…", "empezaste así? Porque era", "El año del pan", "porque era imposible"):
        assert transcript.locate(absent) is None
    start, end = transcript.locate("porque, era imposible.", loosely=True)
    assert transcript.text[start:end] == "Porque era imposible"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "source", [YOUTUBE, "0:00\nhoy hablamos\n0:03\nde pan", "Y hoy hablamos de pan."], ids=["cues", "times", "prose"]
)
def test_a_file_holds_a_quote_across_cues_but_no_part_of_a_word(source, encoding):
    quotes = ("hablamos de pan", "ablamos de pan", "hablamos de pa", "hablamos pan", " ")
    data = source.encode(encoding)
    assert [bool(plainly_holds(data, quote) or read(data).locate(quote)) for quote in quotes] == [True, *[False] * 4]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no text"),
        (b"# Only a title\n", "no text"),
        (b"WEBVTT\n", "no text"),
        (b"%PDF-1.7", "PDF"),
        (b"ID3\x04\x00\x00\x00\x01\xff\xfb", "audio"),
        (b'{"segments": [', "damaged"),
        (b'```json\n[{"text": "Hola"}]\n```', "damaged"),
        (b'{"name": "x"}', "no segments"),
        (docx("Hola")[:-30], "Word"),
        ("Ana: Un año.\nLuis: Dos a".encode() + b"\xf1os.", "damaged character on line 2"),
        ("It\u2019s “cut”".encode()[:-1], "damaged character on line 1"),
        (b"\xef\xbb\xbfA\xff", "damaged character on line 1"),
    ],
    ids=range(12),
)
def test_what_is_no_transcript_is_refused_with_the_cause(data, cause):
    with pytest.raises(Unreadable, match=cause):
        read(data)


def test_the_limits_hold_also_for_what_a_document_unpacks_to():
    for data in (b"a" * (MAX_BYTES + 1), docx("a" * MAX_BYTES)):
        with pytest.raises(Unreadable, match="20 MB"):
            read(data)


@settings(max_examples=40)
@given(st.lists(st.sampled_from([*(MARKDOWN + YOUTUBE + TEAMS + OTTER).split("\n"), "😀 ñ € │┌─┐ ½"]), max_size=12))
def test_any_mix_of_lines_is_refused_or_read_with_marks_in_order(lines):
    try:
        transcript = read("\n".join(lines).encode())
    except Unreadable:
        return
    offsets = [offset for mark in transcript.marks for offset in mark[:2]]
    assert offsets == sorted(offsets)
    assert offsets[-1] <= len(transcript.text)
    assert "Ã" not in transcript.text
