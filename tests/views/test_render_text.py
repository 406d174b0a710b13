"""Markdown, diffs and the footer."""

import random
import re
import sys

import pytest
from msgspec.structs import replace
from wcwidth import wcswidth

from rienda.core import diffs
from rienda.core.events import ReasoningDelta, TextDelta
from rienda.core.messages import AssistantMessage, Reasoning, Text
from rienda.core.usage import Usage
from rienda.harness.state import State
from rienda.views.terminal.render import Transcript, diff_lines, footer, markdown_lines, warm_up

STYLE = re.compile(r"\x1b\[(?:[0-3]|3[1-6])(?:;(?:[1-3]|3[1-6]))*m")
FRAGMENTS = [
    *("word ", "a longer run of words ", "x" * 90, "many words " * 70, "\n", "\n", "\n\n", "\r\n", "\t", "    "),
    *("**", "*", "_", "`", "\n```python\n", "\n```\n", "\n~~~\n", '"""', "\n# ", "\n- ", "\n  1. ", "\n> ", "\n---\n"),
    *("\n| a | b |\n|--|--:|\n", "| one | two two two |\n", "|", "[a](b)", "[/path]", "\\"),
    *(
        "漢字",
        "👩‍💻",
        "e\u0301",
        "🇪🇸",
        "\u202e",
        "\u2028",
        "\ud83d",
        "\x1b[2J",
        "\x1b]0;title\x07",
        "\x1b",
        "\x9b",
        "\0",
    ),
]


@pytest.fixture(scope="module", autouse=True)
def lexers():
    warm_up()


def plain(lines):
    return [STYLE.sub("", line) for line in lines]


def assert_fits(lines, width):
    for line in plain(lines):
        assert not re.search("[\0-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff]", line), repr(line)
        assert wcswidth(line) <= width, repr(line)


def message(*parts):
    return AssistantMessage(parts=parts, model="m", stop="done", usage=Usage())


@pytest.mark.parametrize("seed", range(60))
def test_any_split_into_deltas_draws_what_a_replay_does(seed):
    chance = random.Random(seed)
    thought, text = ("".join(chance.choices(FRAGMENTS, k=count)) for count in (10, 70))
    width, colour = chance.choice([2, 9, 40, 80, 160]), chance.random() < 0.7
    streamed, replayed, lines = Transcript(colour), Transcript(colour), []
    streamed.show_thinking = replayed.show_thinking = chance.random() < 0.5
    for kind, left in ((ReasoningDelta, thought), (TextDelta, text)):
        while left:
            size = chance.choice([1, 2, 7, 60, 900])
            streamed.feed(kind(text=left[:size]))
            left = left[size:]
            lines += streamed.finished(width, chance.choice([0, 60]))
            live = streamed.live(width, 6)
            assert len(live) <= 6
            assert_fits(live, width)
    for transcript in (streamed, replayed):
        transcript.feed(message(Reasoning(thought, {}), Text(text)))
    whole = replayed.finished(width, 60)
    assert lines + streamed.finished(width, 60) == whole
    assert streamed.live(width, 6) == []
    assert_fits(whole, width)
    assert_fits(diff_lines(text, width, colour) + diff_lines(diffs.show(thought, text), width, colour), width)
    assert colour or not re.search(r"[\[;]3\d[;m]", "".join(whole))


@pytest.mark.parametrize("width", range(20, 32))
def test_a_long_paragraph_keeps_every_word_and_its_markup(width):
    words = [f"w{number}" for number in range(600)]
    text = " ".join(f"**{word} `and`**" if at % 3 else f"{word} and" for at, word in enumerate(words))
    assert " ".join(plain(markdown_lines(text, width, True))) == " ".join(f"{word} and" for word in words)


@pytest.mark.parametrize(
    ("opening", "repeated"),
    [("", "word "), ("", "x"), ("```py\n", "a = 1\n"), ("", "- item\n"), ("|a|b|\n|-|-|\n", "| one | two |\n")],
)
def test_a_long_block_is_released_before_it_ends(opening, repeated):
    transcript = Transcript(True)
    transcript.feed(TextDelta(text=opening + repeated * (20_000 // len(repeated))))
    assert len(transcript.finished(80, 0)) <= 1
    assert transcript.behind
    assert len(transcript.finished(80, 60)) > 200
    assert not transcript.behind
    assert len(transcript.live(80, 1000)) < 10


@pytest.mark.parametrize(
    ("text", "drawn"),
    [
        ("# Title\ntext\n\n\n\nmore\n\n", ["Title", "text", "", "more"]),
        ("- one two three four five six", ["• one two three four", "  five six"]),
        ("10. one two three four five", ["10. one two three", "    four five"]),
        ("> one two three four five", ["│ one two three four", "│ five"]),
        ("**a *b* c** _d_ \\*", ["a b c d *"]),
        ("__init__.py a_b_c", ["__init__.py a_b_c"]),
        ("2*3*4 a * b [/x] <T>", ["2*3*4 a * b [/x] <T>"]),
        ("**/*.py, src/**/a", ["**/*.py, src/**/a"]),
        ("[docs](a.md)", ["docs (a.md)"]),
        ("a | b\nplain", ["a | b", "plain"]),
        ("|a|n|\n|-|-:|\n|one|1|\n|x|22|", ["a     n", "───  ──", "one   1", "x    22"]),
        ("|first|second|third|\n|-|-|-|\n|aaaaaaaa|bbbbbbbb|c|", ["first: aaaaaaaa", "second: bbbbbbbb", "third: c"]),
        ("- a\n  ```\n  if x:\n\n      *y*\n  ```", ["• a", "```", "if x:", "", "    *y*", "```"]),
        ("1. ```sh\n   ls\n   ```\n**b**", ["1. ```sh", "ls", "```", "b"]),
        ("````\n```\n# a\n````", ["```", "```", "# a", "```"]),
        ("a" * 19 + "👩‍💻", ["a" * 19, "👩‍💻"]),
    ],
)
def test_markdown(text, drawn):
    assert plain(markdown_lines(text, 20, True)) == drawn


def test_without_colour_code_keeps_its_backticks():
    assert markdown_lines("run `ls`", 80, False) == ["run `ls`"]


def test_strings_and_comments_keep_their_colour_across_lines_and_no_lexer_is_imported():
    modules = set(sys.modules)
    python = markdown_lines('```python\n"""a\nif\n"""\nif\n```', 80, True)
    script = markdown_lines("```js\n/* a\nif\n*/\nif\n```", 80, True)
    assert (python[2], script[2]) == ("\x1b[32mif\x1b[0m", "\x1b[2mif\x1b[0m")
    assert python[4] == script[4] == "\x1b[35mif\x1b[0m"
    assert markdown_lines("```haskell\nif\n```", 80, True)[1] == "if"
    assert set(sys.modules) == modules


@pytest.mark.parametrize("language", "python bash json diff ts js toml yml go rust c cpp java sql css html tsx".split())
def test_highlighting_never_changes_the_code(language):
    code = ["a: 'b", '  {"c": [1, <d e=f>]} // g', "", "/* h", "+ `i ${j}` # k */"]
    assert plain(markdown_lines("\n".join([f"```{language}", *code, "```"]), 80, True))[1:-1] == code


def test_a_diff_stresses_the_words_that_changed_and_hides_nothing():
    assert "\x1b[1;32m2\x1b[0m" in diff_lines(diffs.show("x = 1", "x = 2"), 80, True)[1]
    assert plain(diff_lines("+9: a\x1b]0;rm -rf\x07\n+10: " + "b" * 20, 20, True)) == [
        " 9 + a␛]0;rm -rf␇",
        "10 + " + "b" * 15,
        "     " + "b" * 5,
    ]


def test_a_removed_line_that_looks_like_a_header_is_still_red():
    lines = diff_lines("--- a/q.sql\n+++ b/q.sql\n@@ -1 +1 @@\n--- note\n+new\n", 80, True)
    assert [line.partition("m")[0][2:] for line in lines] == ["2", "1", "36", "31", "32"]


STATE = State(
    session="s",
    kept=True,
    cwd="/srv/shop",
    workspace=None,
    model="provider/some-model",
    chosen_model="provider/some-model",
    thinking="high",
    mode="auto",
    sandbox="bubblewrap",
    tokens=18_000,
    window=200_000,
    usage=Usage(input=1000, cache_read=9000, output=300, cost=0.042),
    running=False,
    steering=[],
    follow_ups=[],
)


def test_the_footer():
    lines = plain(footer(STATE, width=80, colour=True, branch="main", name="cart", jobs=2))
    assert [re.split(" {2,}", line) for line in lines] == [
        ["/srv/shop · main · cart", "2 jobs · bubblewrap"],
        ["9% of 200K · 90% cached · $0.042", "provider/some-model · high"],
    ]


def test_a_narrow_footer_keeps_the_warning():
    state = replace(
        STATE, sandbox="off", mode="ask", cwd="/srv/漢字\x1b[2J\n" * 9, window=None, usage=Usage(9, cost=None)
    )
    for width in range(1, 100):
        lines = footer(state, width=width, colour=False, branch="b" * 30, name="n", jobs=1)
        assert_fits(lines, width)
        assert width < 13 or "! sandbox off" in lines[0]
        assert width < 40 or all(fact in lines[1] for fact in ("18K tokens", "some-model", "cost unknown"))


def test_a_table_keeps_bars_in_code_and_drops_line_breaks():
    text = "| a | b |\n|-|-|\n| `str | None` | x<br>y |\n| `<br>` | a\\|b\n| ` | ` |\n| c | |"
    assert [line.rstrip() for line in plain(markdown_lines(text, 80, True))[2:]] == [
        "str | None  x y",
        "<br>        a|b",
        "`           `",
        "c",
    ]
