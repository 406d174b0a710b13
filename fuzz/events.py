"""Any split of an event stream gives the same payloads: those that a plain reading of the standard gives."""

import re

from rienda.models.sse import EventSplitter, LineSplitter

WORDS = ["data:", "data: ", "event: a", "id: 1", ":", " ", "\n", "\n\n", "\r\n", "\r\n\r\n", "{}", "x", "\xc3"]


def payloads(splitter, pieces):
    return [payload for piece in (*pieces, b"") for payload in splitter.feed(piece)]


def check(source):
    stream = source.bytes()
    pieces = source.split(stream)
    for splitter in (EventSplitter, LineSplitter):
        assert payloads(splitter(), pieces) == payloads(splitter(), [stream])
    if not re.search(rb"\r(?!\n)", stream):
        events = [re.findall(rb"^data: ?(.*)", event, re.M) for event in stream.replace(b"\r", b"").split(b"\n\n")]
        assert payloads(EventSplitter(), pieces) == [data for lines in events if (data := b"\n".join(lines))]
