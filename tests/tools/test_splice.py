import contextlib
import unicodedata

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from rienda.tools.contract import ToolError
from rienda.tools.splice import Replacement, apply

PLAIN = "ab \t\n'\\1$.é"
AWKWARD = "ab \t\r\n\n'\u2019-\u2014\xa0é\u0301\ufffd\ufeff"
lines = st.lists(st.text("ab \t'\udce9", max_size=5), max_size=4)


def edited(text, old, new, **more):
    return apply(text, [Replacement(old, new, **more)])


@given(st.text(PLAIN), st.text(PLAIN, min_size=1), st.text(PLAIN), st.text(PLAIN))
def test_an_exact_edit_is_str_replace(before, old, after, new):
    text = before + old + after
    assume(old != new)
    assert edited(text, old, new, all=True) == text.replace(old, new)
    if text.find(old) == text.rfind(old):
        assert edited(text, old, new) == text.replace(old, new)
    else:
        with pytest.raises(ToolError, match="times, at line"):
            edited(text, old, new)


@given(st.text(PLAIN), st.text(PLAIN, min_size=1), st.text(PLAIN), st.text(PLAIN))
def test_an_edit_of_a_crlf_file_is_that_of_its_lf_twin(before, old, after, new):
    text = before + old + after
    assume(old != new and "\n" in text)
    assert edited(text.replace("\n", "\r\n"), old, new, all=True) == text.replace(old, new).replace("\n", "\r\n")


@given(lines, lines, st.sampled_from(["", "\ufeff"]), st.booleans(), st.data())
def test_only_what_the_model_changed_changes_however_the_file_is_saved(above, below, mark, ended, data):
    body = [*above, "it\u2019s OLD caf\udce9 ", *below, "end"]
    text = mark + "".join(line + data.draw(st.sampled_from(["\n", "\r\n"])) for line in body)
    text = text if ended else text.rstrip("\r\n")
    as_quoted = "".join(line.rstrip().replace("\u2019", "'").replace("\udce9", "\ufffd") + "\n" for line in body)
    assert edited(text, as_quoted, as_quoted.replace("OLD", "NEW")) == text.replace("OLD", "NEW")


@given(st.text(AWKWARD + "\udce9"), st.text(AWKWARD + "\udce9"), st.text("ab \n"))
def test_nothing_outside_a_folded_match_changes(before, after, new):
    result = edited(f"{before}<\u201cx\u201d \r\ny>{after}", '<"x"\ny>', f"<{new}>")
    assert (result[: result.index("<")], result[result.index(">") + 1 :]) == (before, after)


@settings(max_examples=400)
@given(st.text(AWKWARD + "\udce9", max_size=12), st.text(AWKWARD, max_size=3), st.text(AWKWARD), st.booleans())
def test_any_edit_gives_text_that_can_be_saved_or_a_tool_error(text, old, new, every):
    with contextlib.suppress(ToolError):
        assert edited(text, old, new, all=every).encode(errors="surrogateescape") != text.encode(
            errors="surrogateescape"
        )


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("x = 1\ny\n", "x = 1  ", "x = 1  # one", "x = 1  # one\ny\n"),
        ("a  \nb\n", "a\n", "a", "ab\n"),
        (unicodedata.normalize("NFD", "café 1"), "café 1", "café 2", unicodedata.normalize("NFD", "café 2")),
        ("\u2018a\u2019", "'a'", "'e\u0301'", "\u2018e\u0301\u2019"),
        ("it's it\u2019s", "it's", "it is", "it is it\u2019s"),
        ("a\r\nb\r\n", "a\r\nb", "a\r\nc\r\nd", "a\r\nc\r\nd\r\n"),
    ],
)
def test_folded_matches(text, old, new, expected):
    assert edited(text, old, new) == expected


@pytest.mark.parametrize(("old", "new"), [("\u2014", " -- "), (" \n", "\n\n")])
def test_all_never_replaces_what_only_looks_alike(old, new):
    with pytest.raises(ToolError):
        edited("a-b\nc-d\n", old, new, all=True)


def test_a_miss_in_a_long_quote_shows_the_line_that_differs():
    text = "".join(f"value_{n} = {n}\n" for n in range(100))
    with pytest.raises(ToolError, match="value_70 = 70"):
        edited(text, text.replace("= 70", "= 7"), "")


# Each of these would take quadratic time, far beyond the suite's timeout, in a simpler search.


def test_a_miss_in_a_minified_line_shows_the_part_that_was_meant():
    text = ";".join(f"var v{n}=f({n})" for n in range(200_000))
    with pytest.raises(ToolError, match=r"var v123456=f\(123456\)") as miss:
        edited(text, "var v123456=g(123456)", "")
    assert len(str(miss.value)) < 1_000


@pytest.mark.parametrize(
    ("text", "old"),
    [(" " * 2_000_000 + "x", " \ny"), ("a\n" * 300_000, "a\n" * 30_000 + "b"), ("a " * 1_000_000, "a " * 50_000 + "b")],
    ids=["blanks", "lines", "words"],
)
def test_a_miss_in_repetitive_text(text, old):
    with pytest.raises(ToolError, match="not found"):
        edited(text, old, "")


def test_many_matches_in_one_latin_1_line():
    text = "\udce9" + ("k" + "." * 100) * 50_000 + "\r\n"
    assert edited(text, "k", "v\n", all=True) == text.replace("k", "v\r\n")
    with pytest.raises(ToolError, match="more than 100,000 times"):
        edited(text, ".", ",", all=True)
