"""However a companion's reply is split, it shows and declares the same, and shows no mark. A visitor can write none."""

import re

from rienda.apps.companion.marks import Openings, Stripper, defused

WORDS = [
    *("<declare>", "</declare>", "<verdict>", "</verdict>", '{"plan":"a"}', '{"plan"', '"plan"', "plan"),
    *("<", "&lt;", "&", "lt;", "/", ">", "&gt;", "/>", "dec", "lare", "declare", "DECLARAR", "verdict", "e"),
    *("{", "}", '"', ":", "\\", " ", "\n", "Hi", "\u200b", "\u0301", "\uff1c"),
]
_OPENINGS = Openings(["plan"])


def stripped(pieces):
    stripper = Stripper(_OPENINGS)
    return "".join(map(stripper.feed, pieces)) + stripper.end(), stripper.declared


def check(source):
    text = source.text(most=20)
    shown, _ = whole = stripped([text])
    assert stripped(source.split(text)) == whole
    assert not re.search(r"(?i)</?(declare|verdict)>", shown)
    assert not stripped([defused(text)])[1]
