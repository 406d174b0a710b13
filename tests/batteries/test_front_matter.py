import pytest
from hypothesis import given
from hypothesis import strategies as st

from rienda.core.front_matter import split

CLEAN = {"name": "tidy", "description": "Use when: it's messy, as in #12"}


@pytest.mark.parametrize(
    "typed",
    [
        "name: tidy\ndescription: Use when: it's messy, as in #12",
        'name: "tidy"\ndescription: "Use when: it\'s messy,\\n as in \\u002312"  # why',
        "name: 'tidy'\ndescription: 'Use when: it''s messy,\n  as in #12'",
        "name:\ttidy  # short\ndescription: >-\n\tUse when: it's messy,\n\n\tas in #12",
        "# mine\n\nname:tidy\ndescription: |\n  Use when: it's messy, as in\n  #12",
        "Name : tidy\nDescription:\n  Use when: it's messy,\n  as in #12",
        "name: tidy\ndescription: Use when: it's\nmessy, as in #12",
        "  name: tidy\n  description:\u00a0“Use when: it's messy, as in #12”   ",
    ],
)
def test_fields_as_people_type_them(typed):
    assert split(f"\n--- \n{typed}\n---\t\nBody\n---\nMore\n") == (CLEAN, "Body\n---\nMore")


def test_what_only_looks_like_a_field_or_a_quotation():
    fields, _ = split('---\nmetadata:\n  name: inner\ndescription: "a" or "b", see\nhttps://x.example\n---')
    assert fields == {"metadata": "name: inner", "description": '"a" or "b", see https://x.example'}


def test_a_rule_is_not_front_matter():
    assert split("---\nJust some text\n---\nMore") == ({}, "---\nJust some text\n---\nMore")


@given(st.lists(st.sampled_from(["---", "\n", "a", ":", " ", "\t", '"', "'", "\\", "\\ud800", "|", "#", "name"])))
def test_any_text_gives_fields_that_can_be_sent_or_a_message(pieces):
    try:
        fields, _ = split("---\nk: " + "".join(pieces) + "\n---")
    except ValueError as error:
        assert "front matter" in str(error)  # noqa: PT017
    else:
        assert all(b"\n" not in value.encode() for value in fields.values())
