"""The form that a model fills in for a card. A small model follows a literal example, where it would echo a schema."""

import json
import re
from collections.abc import Iterable, Iterator

from rienda.apps.library.words import Language, Words, flat

_BLANKS = {
    "temas": [Words("<tema>", "<topic>")],
    "idea": [Words("<la idea principal, en un párrafo breve>", "<the central point, in a short paragraph>")],
    "ideas": [
        Words("<una idea útil, en una frase>", "<a useful idea, in a sentence>"),
        Words("<otra idea distinta>", "<a different idea>"),
        Words("<otra más>", "<one more>"),
    ],
    "fragmentos": [Words("<una frase copiada tal cual del texto>", "<a sentence copied exactly from the text>")],
    "dudas": [Words("<lo que no queda claro, o nada>", "<what is left unclear, or nothing>")],
}
FIELDS = tuple(_BLANKS)
_PARAGRAPHS = ("idea", "dudas")  # the other fields are lists
_UNFILLED = {words.of(language).strip("<>") for each in _BLANKS.values() for words in each for language in ("es", "en")}
_VALUE_ENDS = re.compile(r'\s*(?:}|,?\s*"\w+"\s*:|,\s*}|,?\s*$)')


def blank(fields: Iterable[str], language: Language) -> str:
    """The request for those fields. It is in the card's language, since a small model answers in that of its prompt."""
    texts = {field: [words.of(language) for words in _BLANKS[field]] for field in fields}
    form = json.dumps({name: all[0] if name in _PARAGRAPHS else all for name, all in texts.items()}, ensure_ascii=False)
    es = "Responde solo con este JSON, y sustituye cada <…> por lo que pide, en español:"
    return f"{Words(es, 'Reply with only this JSON, replacing each <…> with what it asks for:').of(language)}\n{form}"


def filled(reply: str, fields: Iterable[str]) -> dict[str, str | list[str]]:
    """Those of `fields` that the reply fills in. Each is read alone, so a fault in one does not lose the others."""
    found = {field: next(filter(None, _values(reply, field)), []) for field in fields}
    return {field: " ".join(texts) if field in _PARAGRAPHS else texts for field, texts in found.items() if texts}


def _values(reply: str, field: str) -> Iterator[list[str]]:
    for key in re.finditer(rf'"{field}"\s*:\s*', reply):
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(reply, key.end())
        except (ValueError, RecursionError):
            continue
        if isinstance(value, list) or _VALUE_ENDS.match(reply, end):  # a stray quotation mark would cut a text short
            items = value if isinstance(value, list) else [value]
            texts = (re.sub(r"^<([^<>]*)>$", r"\1", flat(item)) for item in items if isinstance(item, str))
            yield [text for text in texts if re.search(r"\w", text) and text not in _UNFILLED]
