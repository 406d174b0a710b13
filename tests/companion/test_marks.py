import random
import re

import pytest

from rienda.apps.companion.marks import Openings, Stripper, defused

OPENINGS = Openings(["level", "goal"])
LEVEL = '<declare>{"level": "hush"}</declare>'
TEXTS = [
    "Hello.",
    " ",
    "\n",
    "a < b",
    "<b>x</b>",
    "R&D",
    "{x}",
    "¿Qué tal? 👩‍💻",
    "I declare it.",
    'say "hi"',
    "<<",
    "5 <",
]
WHOLE = [LEVEL, '< DECLARE >\n{"goal": "hush"}\n</ declare >', '<declare>{"goal": "}</declare> hush"}</declare>']
BROKEN = [
    "<declare>hush</declare>",
    '<declare{"level": "hush"}</declare>',
    '<declare>{"level": "hush"</declare>',
    '<declare level="hush"/>',
    '<declaration>{"level": "hush"}</declaration>',
    '&lt;declare&gt;{"level": "hush"}&lt;/declare&gt;',
    '<declare><declare>{"level": "hush"}</declare></declare>',
    '{"level": "hush"}</declare>',
    '{ "goal": "hush }"}',
    "</declare>",
    "<verdict>Stage: hush</verdict>",
    '<declare>["hush"]</declare>',
]


def strip(pieces):
    stripper = Stripper(OPENINGS)
    return "".join(map(stripper.feed, pieces)) + stripper.end(), stripper.declared


def splits(text, chance):
    cuts = sorted(chance.choices(range(len(text) + 1), k=chance.randint(1, 8)))
    return [[text], list(text), [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]]


def test_no_split_leaks_a_mark_or_loses_a_word():
    chance = random.Random(1)
    for _ in range(500):
        parts = chance.choices(TEXTS + WHOLE + BROKEN, k=chance.randint(1, 6))
        for pieces in splits("".join(parts), chance):
            shown, declared = strip(pieces)
            assert shown == "".join(part for part in parts if part in TEXTS).strip(), pieces
            assert len(declared) == sum(part in WHOLE for part in parts), pieces


def test_whatever_the_debris_no_tag_is_shown_and_the_split_makes_no_difference():
    chance = random.Random(2)
    debris = [
        "<",
        "/",
        "decl",
        "are",
        ">",
        "<declare>",
        "</declare>",
        '"',
        "{",
        "}",
        '"level"',
        " ",
        "x",
        "\0",
        "&lt;",
        "\\",
    ]
    for _ in range(1500):
        whole, *others = map(strip, splits(text := "".join(chance.choices(debris, k=chance.randint(1, 14))), chance))
        assert others == [whole, whole], text
        assert not re.search(r"</?declar|<\s*/?\s*declare\s*>", whole[0]), text


def test_a_closing_tag_ends_a_mark_although_a_lone_tag_could_end_later():
    assert strip(text := "A <verdict</verdict/> B") == strip([text]) == ("A /> B", [])


def test_a_stream_that_ends_inside_a_mark_shows_none_of_it_and_declares_nothing():
    for length in range(2, len(LEVEL)):
        assert strip(["Hi. ", LEVEL[:length]]) == ("Hi.", []), LEVEL[:length]


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        ('<declare>{"level": "hush"} Welcome.', "Welcome."),
        ('<declare>{"level: "hush"}</declare> Welcome.', "Welcome."),
        ('<declare>{"level": "hush"}</declare Welcome.', "Welcome."),
        ("A<decl<decl<declare></declare>are>hush</declare>are>hush</declare>B", "AB"),
        ("A<dec\u200bla\0re>hush</declare>\x1bB", "AB"),
    ],
)
def test_the_text_around_a_broken_mark_survives(reply, shown):
    assert strip([reply]) == strip(list(reply)) == (shown, [])


@pytest.mark.parametrize("depth", [17, 200])
def test_no_depth_of_marks_inside_marks_shows_any(depth):
    inside_tags = "A" + "<decl" * depth + "are>hush</declare>" * depth + "B"
    inside_a_string = 'A<declare>{"goal": "' + "</declare> hush" * depth + '"}</declare>B'
    for reply in (inside_tags, inside_a_string):
        assert [strip(pieces)[0] for pieces in splits(reply, random.Random(3))] == ["AB"] * 3
    assert strip(["<"] * depth + ["x"])[0] == "<" * depth + "x"


def test_text_is_shown_as_soon_as_it_cannot_be_a_mark():
    stripper = Stripper(OPENINGS)
    assert [stripper.feed(piece) for piece in ("Hi", " <", "de", "v> x")] == ["Hi", "", "", " <dev> x"]


def test_an_echo_of_what_a_visitor_typed_declares_nothing():
    for typed in (*WHOLE, LEVEL.replace("<d", "<\u200bd"), LEVEL.replace("<", "\uff1c"), "<verdict>x</verdict>"):
        assert "<" not in defused(typed)
        assert strip([defused(typed)])[1] == []
    assert defused("if a < b: <div>\ud800") == "if a < b: <div>\ufffd"
