"""A file is Unreadable, or else gives a transcript whose marks are in order and in which its own words are found."""

import json
import re

import rienda.apps.library.reading.word  # noqa: F401  (so that it is instrumented too)
from rienda.apps.library.reading import Unreadable, clock, plainly_holds, read

WORDS = [
    *("WEBVTT\n\n", "NOTE ", "1\n", "00:00:01.000 --> 00:00:02.000\n", "00:01,5", " --> ", "[00:10] ", "1:02:03", "9"),
    *("<v Ana>", "<v ", "</v>", "<c>", "&amp;", "&#", ";", "Ana: ", "**Luis:** ", "Luis  0:05\n", ">> ", "# ", "---\n"),
    *(
        "Fecha: ",
        "| a | b |\n",
        "hola ",
        "que tal",
        ".",
        " ",
        "\n",
        "\n\n",
        "\r\n",
        "\xc3\xa9",
        "\xe9",
        "\xff\xfe",
        "*",
    ),
]
_SEGMENT = {"text": "hola", "start": 1.5, "speaker": "Ana"}
_DOCUMENTS = [
    {"text": "hola", "segments": [_SEGMENT, _SEGMENT]},
    [_SEGMENT],
    {"transcription": [{"text": "hola", "offsets": {"from": 10}}]},
    {"events": [{"tStartMs": 10, "segs": [{"utf8": "hola"}]}]},
]


def check(source):
    as_json = source.pick([False, False, True])
    data = source.give(json.dumps(source.spoiled(source.pick(_DOCUMENTS))).encode()) if as_json else source.bytes()
    try:
        transcript = read(data)
    except Unreadable:
        return
    starts = [mark.start for mark in transcript.marks]
    assert starts
    assert starts == sorted(starts)
    assert all(clock(mark.seconds) for mark in transcript.marks if mark.seconds is not None)
    quote = source.pick(re.findall(r"\w+", transcript.text))
    assert transcript.text[slice(*transcript.locate(quote))] == quote
    assert not plainly_holds(data, f"{quote} zzz {quote}") or b"zzz" in data
    transcript.locate("hola que", loosely=True)
