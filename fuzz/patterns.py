"""A stream rule's pattern is refused with a ValueError, or else finds what `re` finds, however the text is split."""

import re
import warnings

from rienda.batteries.stream_rules.automaton import MATCHED, Pattern, TooCostly

WORDS = [
    *(
        "a",
        "b",
        "A",
        " ",
        "1",
        ".",
        "^",
        "$",
        "|",
        "(",
        "(?:",
        ")",
        "*",
        "+",
        "?",
        "{2}",
        "{1,2}",
        "{,1}",
        "[",
        "[^",
        "]",
    ),
    *(
        r"\b",
        r"\B",
        r"\w",
        r"\W",
        r"\d",
        r"\s",
        r"\S",
        r"\n",
        r"\A",
        r"\Z",
        "a-z",
        "(?i)",
        "(?s)",
        "(?i:",
        "(?-i:",
        "(?x)",
    ),
    *("(?-m:", "(?=", "(?!", r"\1", "é", "ß", "s"),
]
_TEXT = ["a", "b", "A", "B", " ", "1", "\n", "_", "é", "É", "-", "ß", "S"]


def check(source):
    written, text = source.text(most=9), source.text(_TEXT, most=10)
    try:
        pattern = Pattern(written)
    except ValueError:
        return
    state = pattern.start
    try:
        for piece in source.split(text):
            state = state if state is MATCHED else pattern.advance(state, piece)
        found = state is MATCHED or pattern.advance(state, "", last=True) is MATCHED
    except TooCostly:
        return
    with warnings.catch_warnings(action="ignore"):
        assert found == bool(re.search(written, text, re.MULTILINE))
