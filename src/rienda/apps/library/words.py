"""What the library says to its person, in Spanish and in English. Each message is written where it is used."""

from typing import Literal

from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.core.text import inert, scrub

Language = Literal["es", "en"]


class Words(Value):
    es: str
    en: str

    def of(self, language: Language) -> str:
        return self.en if language == "en" else self.es

    def then(self, other: "Words") -> "Words":
        return Words(f"{self.es} {other.es}", f"{self.en} {other.en}")


class Damaged(RiendaError):
    """A file of the library cannot be used as it is, or a request cannot be met. Nothing was changed."""

    def __init__(self, words: Words) -> None:
        super().__init__(words.en)
        self.words = words


def flat(text: str) -> str:
    """`text` on one line, so that it cannot pass for a heading, a field or a row of the file that it goes into."""
    return " ".join(inert(scrub(text)).split())
