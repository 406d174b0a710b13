"""Files as people have them, read into transcripts."""

import io
import json
import unicodedata
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rienda.apps.library.facts import Facts, settle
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
        ("[Ana Gil] 14:02:11\nHola.\n\n[iPhone de luis] 14:02:15\nAdiós.\n", [],
         [("Ana Gil", None, "Hola."), ("iPhone de luis", None, "Adiós.")]),
        ("Ana Gil - 00:01\nHola.", [], [("Ana Gil", 1, "Hola.")]),
        ("Ana: Uno.\nAna: Dos.\n1. Primero: tres.\nCuatro.\n2025-03-04: Cinco.\nSeis.\nSiete.\nOcho.", [],
         [("Ana", None, words) for words in
          ("Uno.", "Dos.", "1. Primero: tres.", "Cuatro.", "2025-03-04: Cinco.", "Seis.", "Siete.", "Ocho.")]),
    ],
    ids=range(18),
)  # fmt: skip
def test_each_format_gives_its_words_speakers_and_times(source, header, expected):
    transcript = read(source if isinstance(source, bytes) else source.encode())
    assert (transcript.header, said(transcript)) == (header, expected)


@pytest.mark.parametrize(
    "guest", ["14155550123", "+1 415***0123", "luis@acme.example", "Luis [ACME]", "Sala 2024", "3rd floor", "@1"]
)
def test_a_guest_with_an_odd_name_does_not_speak_as_the_one_before(guest):
    turns = [*[("Ana", "Uno.")] * 9, (guest, "Dos.")]
    zoom = "".join(f"\n00:00:0{n}.000 --> 00:00:0{n}.900\n{who}: {words}\n" for n, (who, words) in enumerate(turns))
    teams = docx(*(f"\n{who}   0:0{n}\n{words}" for n, (who, words) in enumerate(turns)))
    for data in (f"WEBVTT\n{zoom}\n00:00:10.000 --> 00:00:11.000\nTres.".encode(), teams):
        assert said(read(data))[9] == (guest, 9, "Dos.")


NOTICE = "This editable transcript was computer generated and might contain errors."
TALK = ("00:05:00", "Ana: Uno.", "Luis: Dos.")
EXPORTS = {
    "meet": docx("Plan (2025-03-04 10:02 GMT+1) - Transcript", "Attendees", "Ana, Luis", "Transcript", NOTICE, *TALK,
                 "Meeting ended after 00:32:11 👋"),
    "meet in Spanish": "\n".join(("Plan - 2025/03/04 10:02 CET - Transcripción", "Asistentes", "Ana, Luis",
                                  "Transcripción", *TALK, "La reunión finalizó después de 00:32:11")).encode(),
    "meet as Markdown": "\n\n".join(("Mar 4, 2025", r"## **Plan \- Transcript**", "### 00:05:00 {#00:05:00}", *TALK[1:],
                                     "### **Transcription ended after 00:32:11**", "&nbsp;", f"*{NOTICE}*")).encode(),
    "teams": docx("Plan", "4 March 2025, 06:37am", "\nAna started transcription", "\nAna   5:00\nUno.",
                  "\nLuis   5:00\nDos.", "\nAna stopped transcription"),
}  # fmt: skip


@pytest.mark.parametrize("program", EXPORTS)
def test_what_a_meeting_program_adds_gives_facts_and_is_nobodys_words(program):
    transcript = read(EXPORTS[program])
    assert said(transcript) == [("Ana", 300, "Uno."), ("Luis", 300, "Dos.")]
    assert settle(transcript, Facts())[0] == Facts(title="Plan", date="2025-03-04")


def test_the_word_transcript_is_no_title():
    assert settle(read(docx("Transcript", "\nAna   0:04\nHi.")), Facts())[0] == Facts()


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
