"""What a reply must and must not be. These checks are deterministic."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec

from rienda.core.events import Value
from rienda.core.text import to_json
from rienda.lab.experiment import Table

Count = Annotated[int, msgspec.Meta(ge=0)]
Phrases = tuple[Annotated[str, msgspec.Meta(min_length=1)], ...]

_SENTENCE = re.compile(r"[^.!?\n\u3002\uff1f]+[.!?\u3002\uff1f]?")


class Message(Value, omit_defaults=True):
    role: Literal["user", "assistant"]
    content: str
    state: dict[str, Any] = {}  # noqa: RUF012  # what a command reported with its reply


class Expect(Table, kw_only=True):
    contains: Phrases = ()
    lacks: Phrases = ()
    matches: Phrases = ()
    avoids: Phrases = ()
    max_words: Count | None = None
    max_questions: Count | None = None
    new_questions: bool = False  # it asks none that an earlier reply asked
    json: bool = False
    state: dict[str, Any] = {}  # noqa: RUF012  # values that the reported state must have
    python: Phrases = ()  # functions of the task's `checks` file

    def __post_init__(self) -> None:
        for pattern in (*self.matches, *self.avoids):
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None

    @property
    def can_fail(self) -> bool:
        return bool(msgspec.to_builtins(self).keys() - {"say"})

    def faults(self, conversation: Sequence[Message]) -> Iterator[str]:
        """Those of the reply that ends `conversation`, but for what `python` finds."""
        *earlier, reply = (message.content for message in conversation if message.role == "assistant")
        yield from (f"it lacks {phrase!r}" for phrase in self.contains if _folded(phrase) not in _folded(reply))
        yield from (f"it says {phrase!r}" for phrase in self.lacks if _folded(phrase) in _folded(reply))
        yield from (f"it does not match /{pattern}/" for pattern in self.matches if not re.search(pattern, reply))
        yield from (f"it says {found[0]!r}" for pattern in self.avoids if (found := re.search(pattern, reply)))
        counts = (("words", reply.split(), self.max_words), ("questions", _questions(reply), self.max_questions))
        for noun, items, most in counts:
            if most is not None and len(items) > most:
                yield f"it has too many {noun}: {len(items)}, where {most} is the most"
        if self.new_questions:
            asked = {question for text in earlier for question in _questions(text)}
            yield from (f"it asks again: {question}?" for question in _questions(reply) if question in asked)
        yield from _differences(self.state, conversation[-1].state, "state")
        if self.json:
            try:
                msgspec.json.decode(reply)
            except (ValueError, RecursionError):
                yield "it is not JSON"


class Turn(Expect, kw_only=True):
    say: str


def _differences(wanted: Mapping[str, Any], found: Any, place: str) -> Iterator[str]:
    """A table asks only for the keys that it has."""
    for key, value in wanted.items():
        actual = found.get(key) if isinstance(found, dict) else None
        if isinstance(value, dict) and value:
            yield from _differences(value, actual, f"{place}.{key}")
        elif actual != value:
            yield f"{place}.{key} is {to_json(actual).decode()}, not {to_json(value).decode()}"


def _folded(text: str) -> str:
    """Case, line breaks and the way that an accent is encoded make no difference."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _questions(text: str) -> list[str]:
    sentences = _SENTENCE.findall(re.sub(r"https?://\S*\w", "", text))
    return [" ".join(re.findall(r"\w+", _folded(each))) for each in sentences if each.endswith(("?", "\uff1f"))]
