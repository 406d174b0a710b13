import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rienda.batteries.lsp.diagnostics import Problem, new_ones
from rienda.batteries.lsp.protocol import Position, Range, TextEdit
from rienda.batteries.lsp.source import Source
from rienda.batteries.servers.channel import frame, read_message

PIECES = [piece.encode() for piece in ("a", "é", "e\u0301", "😀", "漢", "\t", "\f", "\u2028", "\x85")] + [b"\xe9 "]
LINE = st.lists(st.sampled_from(PIECES), max_size=6).map(b"".join)


@settings(max_examples=50)
@given(LINE, LINE, st.sampled_from([b"\n", b"\r\n", b"\r"]), st.booleans(), st.booleans(), st.booleans())
def test_a_name_is_found_and_replaced_whatever_stands_before_it(above, before, ending, marked, first, wide):
    start = b"\xef\xbb\xbf" * marked + (above + ending) * (not first) + before
    source = Source(start + b" name " + above + ending, "utf-16" if wide else "utf-8")
    [at] = source.find(1 if first else 2, "name", None)
    seen = before.decode(errors="replace") + " "
    assert at.character == (sum(1 + (ord(char) > 0xFFFF) for char in seen) if wide else len(seen.encode()))
    assert source.column(at) == len(seen)
    edit = TextEdit(Range(at, Position(at.line, at.character + 4)), "año")
    assert source.edited([edit]) == start + " año ".encode() + above + ending
    with pytest.raises(ValueError, match="overlap"):
        source.edited([edit, edit])


def test_of_like_problems_the_new_one_is_told_from_those_that_moved():
    def on(line, code, what="unknown name"):
        return Problem("a.py", line, 1, what, code)

    before = [on(1, "f(x)"), on(2, "g(x)"), on(3, "def f", "defined on line 1")]
    after = [on(1, "h(x)"), on(2, "  f(x)"), on(3, "g(x)"), on(4, "def f", "defined on line 2")]
    assert new_ones(before, after) == [on(1, "h(x)")]
    assert new_ones(before, [on(1, "f(x, 1)")]) == []


async def test_frames_are_read_however_they_arrive_and_nothing_else_is():
    def holding(data):
        (stream := asyncio.StreamReader()).feed_data(data)
        stream.feed_eof()
        return stream

    stream = holding(
        frame({"a": "é😀"}) + b"A banner\n\ncontent-length:2\r\nContent-Type: x\r\n\r\n{}" + frame({})[:-1]
    )
    assert [await read_message(stream), await read_message(stream)] == [{"a": "é😀"}, {}]
    with pytest.raises(EOFError):
        await read_message(stream)
    for data, cause in ((b"chatter\n" * 999, "no Content-Length"), (frame([]), "Expected `object`")):
        with pytest.raises(ValueError, match=cause):
            await read_message(holding(data))
