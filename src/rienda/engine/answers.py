"""A final answer of a given type. No tool choice is forced, which the newest models refuse."""

import re
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import msgspec

from rienda.core.errors import LimitReached, UsageError
from rienda.core.text import from_json, to_json
from rienda.tools.schemas import json_schema

T = TypeVar("T")

_ATTEMPTS = 3


class TypedAnswer(Generic[T]):
    """`kind` is anything that msgspec can decode, such as a dataclass or `list[int]`, or a pydantic model."""

    value: T

    def __init__(self, kind: type[T]) -> None:
        self._kind: Any = kind
        self._failures = 0
        try:
            schema = to_json(json_schema(kind)).decode()
        except TypeError as error:
            raise UsageError(f"{kind!r} cannot be the type of an answer: {error}") from None
        self.instruction = f"Your final message must be only a JSON value that follows this schema:\n{schema}"

    def review(self, text: str) -> str | None:
        """Takes the value from the model's last message, or returns what is wrong with it."""
        problem = "it is not JSON"
        for candidate in _candidates(text):
            try:
                parsed = from_json(candidate)
            except ValueError:
                continue
            try:
                is_pydantic = hasattr(self._kind, "model_validate")
                self.value = self._kind.model_validate(parsed) if is_pydantic else msgspec.convert(parsed, self._kind)
                return None
            except ValueError as error:
                problem = str(error)
                break
        self._failures += 1
        if self._failures >= _ATTEMPTS:
            raise LimitReached(f"the answer was still not valid after {_ATTEMPTS} attempts: {problem}")
        return f"That answer is not valid: {problem}. Reply with only the corrected JSON."


def _candidates(text: str) -> Iterator[str]:
    """Models wrap JSON in a fence, or in a sentence."""
    yield text
    yield from reversed(re.findall(r"```\w*\n(.*?)```", text, re.DOTALL))
    spans = sorted((text.find(opening), text.rfind(closing)) for opening, closing in ("{}", "[]"))
    yield from (text[start : end + 1] for start, end in spans if 0 <= start < end)
