import re
from itertools import takewhile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rienda.core import diffs

versions = st.lists(st.sampled_from("abcdefghij"), max_size=12)


@given(versions, versions, st.sampled_from([0, 4, 1_000]))
def test_the_differences_turn_the_old_into_the_new(old, new, most_compared):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(diffs, "_MOST_COMPARED", most_compared)
        found = list(diffs.differences(old, new))
    for a, b, c, d in reversed(found):
        old[a:b] = new[c:d]
    assert old == new


texts = st.lists(st.sampled_from(["a\n", "b\n", "ab\n", "\n", "c", "same\n" * 4]), max_size=14).map("".join)


@given(texts, texts)
def test_hunks_and_numbered_rows_are_true_to_both_versions(before, after):
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    lines, patched, at = [line.decode() for line in diffs.hunks(before.encode(), after.encode())], [], 0
    for index, line in enumerate(lines):
        if header := re.fullmatch(r"@@ -(\d+),?(\d*) \+(\d+),?(\d*) @@\n", line):
            a, b, c, d = (int(number or 1) for number in header.groups())
            body = list(takewhile(lambda each: each[0] != "@", lines[index + 1 :]))
            patched += old[at : (start := a - bool(b))]
            assert start >= at
            at = start + b
            assert [each[1:] for each in body if each[0] != "+"] == old[start:at]
            assert (len(patched), sum(each[0] != "-" for each in body)) == (c - bool(d), d)
            patched += [each[1:] for each in body if each[0] != "-"]
    assert patched + old[at:] == new
    added, removed = diffs.count_lines(before.encode(), after.encode())
    assert added - removed == len(new) - len(old)
    sides = {"-": before.split("\n"), "+": after.split("\n")}
    for sign, number, text in reversed(re.findall(r"([-+])(\d+): (.*)", diffs.show(before, after))):
        assert sides[sign].pop(int(number) - 1) == text
    assert "\n".join(sides["-"]) == "\n".join(sides["+"])


def test_a_change_in_a_large_file_of_repeated_lines_has_three_lines_around_it():
    body = b"same\n" * 500_000
    lines = list(diffs.hunks(body + b"old\n" + body, body + b"new\n" + body))
    assert lines == [b"@@ -499998,7 +499998,7 @@\n", *[b" same\n"] * 3, b"-old\n", b"+new\n", *[b" same\n"] * 3]


@pytest.mark.parametrize(("last", "counts"), [(b"changed\n", (2, 1)), (b"", (1, 1))])
def test_changes_far_apart_in_a_large_file_are_counted_as_they_are(last, counts):
    body = b"".join(b"line %d\n\n" % n for n in range(10_000))
    assert diffs.count_lines(body + b"last\n", b"first\n" + body + last) == counts


def test_a_change_in_a_minified_line_is_shown_with_a_little_around_it():
    shown = diffs.show("a" * 9_000 + "OLD" + "b" * 9_000, "a" * 9_000 + "NEW" + "b" * 9_000)
    assert shown == f"-1: …{'a' * 80}OLD{'b' * 80}…\n+1: …{'a' * 80}NEW{'b' * 80}…"


def test_an_empty_side_shows_no_row():
    assert (diffs.show("", "a"), diffs.show("a", ""), diffs.show("", "a\n")) == ("+1: a", "-1: a", "+1: a")
