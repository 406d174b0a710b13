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


@pytest.mark.parametrize(("last", "counts"), [(b"changed\n", (2, 1)), (b"", (1, 1))])
def test_changes_far_apart_in_a_large_file_are_counted_as_they_are(last, counts):
    body = b"".join(b"line %d\n\n" % n for n in range(10_000))
    assert diffs.count_lines(body + b"last\n", b"first\n" + body + last) == counts


def test_a_change_in_a_minified_line_is_shown_with_a_little_around_it():
    shown = diffs.show("a" * 9_000 + "OLD" + "b" * 9_000, "a" * 9_000 + "NEW" + "b" * 9_000)
    assert shown == f"-1: …{'a' * 80}OLD{'b' * 80}…\n+1: …{'a' * 80}NEW{'b' * 80}…"
