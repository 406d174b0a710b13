"""The three-way merge."""

import random

import pytest

from rienda.state.merge import merge


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        (b"a\r\nb\r\nc", b"A\r\nb\r\nc", b"a\r\nb\r\n\xff", b"A\r\nb\r\n\xff"),
        (b"a\nb\nc\n", b"0\na\nb\nc\n", b"a\nb\n", b"0\na\nb\n"),
        (b"a\nb\nc\n", b"A\nb\nc\n", b"A\nb\nC\n", b"A\nb\nC\n"),
        (b"a\nb\n", b"A\nb\n", b"a\nB\n", None),
        (b"a\n", b"a\nx\n", b"a\ny\n", None),
        (b"a\nb\nc\n", b"a\nb\nB\nc\n", b"", None),
        (b"\0\nb\nc\nd\n", b"\0\nB\nc\nd\n", b"\0\nb\nc\nD\n", None),
    ],
)
def test_changes_merge_unless_they_touch(base, ours, theirs, merged):
    assert merge(base, ours, theirs) == merge(base, theirs, ours) == merged


def test_a_clean_merge_holds_exactly_what_both_sides_added_and_kept():
    rng, clean = random.Random(0), 0
    base = [b"%d\n" % number for number in range(20)]

    def changed(mark):
        lines = base.copy()
        for number in range(rng.randint(1, 2)):
            at = rng.randrange(len(lines))
            lines[at : at + rng.randint(0, 2)] = [b"%b%d\n" % (mark, number)] * rng.randint(0, 1)
        return lines

    for _ in range(300):
        ours, theirs = changed(b"ours"), changed(b"theirs")
        if (merged := merge(*(b"".join(lines) for lines in (base, ours, theirs)))) is not None:
            clean += 1
            expected = {*ours} & {*theirs} | {*ours, *theirs} - {*base}
            assert sorted(merged.splitlines(keepends=True)) == sorted(expected)
    assert clean > 100
