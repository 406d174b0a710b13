"""The types of the facts that a model may declare, and what passes as a value of each."""

import re
import unicodedata
from typing import Annotated, Literal

from msgspec import Meta

from rienda.apps.persona import Wording
from rienda.core.tables import Table

Name = Annotated[str, Meta(pattern=r"\A[a-z][a-z0-9_]{0,39}\Z")]
Facts = dict[str, str | bool]

_PUNCTUATION = frozenset(" ,.'\u2019-()/&+%$€#")
_MOST_WORDS = 12
_LINK_OR_SECOND_SENTENCE = re.compile(r"//|www\.|\w{4}\. \S", re.IGNORECASE)


class Fact(Table, kw_only=True):
    """`means` is for the model, and `label` for the person. With `needs`, it counts only under that permission."""

    type: Literal["choice", "flag", "text"]
    means: str = ""
    label: Wording | None = None
    choices: tuple[str, ...] | dict[str, Wording] = ()  # a table gives each one's label
    max_characters: Annotated[int, Meta(ge=1, le=120)] = 80
    needs: Name | None = None

    def __post_init__(self) -> None:
        if (self.type == "choice") != bool(self.choices):
            raise ValueError('a fact has `choices` if, and only if, its type is "choice"')

    def accepted(self, value: object) -> str | bool | None:
        """The value to keep, if any. A flag is only ever raised, so that no declaration reopens what it closed."""
        if self.type == "flag":
            return True if value is True else None
        if not isinstance(value, str):
            return None
        text = unicodedata.normalize("NFKC", value).strip()
        if self.type == "choice":
            return next((choice for choice in self.choices if choice.casefold() == text.casefold()), None)
        return text.rstrip(".") if len(text) <= self.max_characters and _is_a_phrase(text) else None

    def label_of(self, value: str) -> Wording:
        return self.choices.get(value, value) if isinstance(self.choices, dict) else value

    @property
    def shape(self) -> str:
        return {"choice": "|".join(self.choices), "flag": "true", "text": "a few words"}[self.type]


def _is_a_phrase(text: str) -> bool:
    """A few words on one line: no room for markup, a link, a quotation or a conversation."""
    plain = all(unicodedata.category(character)[0] in "LMN" or character in _PUNCTUATION for character in text)
    short = len(text.split()) <= _MOST_WORDS and not _LINK_OR_SECOND_SENTENCE.search(text)
    return plain and short and any(map(str.isalnum, text))
