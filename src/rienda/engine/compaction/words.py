"""The person's own words, chosen by code and quoted verbatim, so that a constraint cannot dissolve in a summary.

They are always chosen afresh from the messages themselves, so nothing wears away from one compaction to the next.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from rienda.core.events import Value
from rienda.state.tokens import estimate

_OPENING, _CLOSING = re.compile(r'(?=<(?:file|folder) path="[^\n]*">\n)'), re.compile(r"\n</(?:file|folder)>")
_SENTENCE = re.compile(r".{1,300}?(?:[.!?]+\s+|[\u3002\uff01\n]+|\Z)|.{1,300}\s|.{1,300}", re.DOTALL)
# Wording that sets a rule, or lifts one. The first kind usually outlasts the task that it came with.
_RULES = (
    re.compile(
        r"\b(never|ever|always|from now on|no longer|any ?more|under no|at all times|forbidden|allowed|off.limits"
        r"|you may|you can now|nunca|jamás|siempre|jamais|toujours|sempre|nie|niemals|immer|никогда|всегда)\b"
        r"|永远|绝不|始终|禁止|絶対|必ず",
        re.IGNORECASE,
    ),
    re.compile(r"\b(do not|don.?t|must|mustn.?t|shouldn.?t|avoid|without asking)\b|不要|必须", re.IGNORECASE),
    re.compile(r"\b(no|not|only|without|keep|leave|stop|instead|prefer|remember|unless|make sure)\b", re.IGNORECASE),
)
_LIKELY_PASTED = 40  # sentences
_FRAMING_TOKENS = 12


class _Sentence(Value, order=True):
    message: int
    place: int
    text: str


def quote(messages: Sequence[str], answered: int, tokens: int) -> tuple[str, str]:
    """Quotations of the first `answered` messages and of the rest, which together take at most `tokens`."""
    split = [_sentences(at, _typed(text)) for at, text in enumerate(messages)]
    current = [sentence for message in reversed(split[min(answered, len(split) - 1) :]) for sentence in _ends(message)]
    choice = _Choice()
    choice.take(([sentence] for sentence in current), tokens // 3)
    choice.take(([sentence] for sentence in _rules(split)), tokens)
    choice.take(([sentence] for sentence in current), tokens)
    choice.take((*split[:1], *reversed(split)), tokens)
    quoted = {
        at: _quotation(list(sentences), len(split[at]))
        for at, sentences in groupby(sorted(choice.sentences), lambda sentence: sentence.message)
    }
    return (
        "\n".join(text for at, text in quoted.items() if at < answered),
        "\n".join(text for at, text in quoted.items() if at >= answered),
    )


class _Choice:
    def __init__(self) -> None:
        self.sentences: set[_Sentence] = set()
        self._tokens = 0

    def take(self, groups: Iterable[Sequence[_Sentence]], up_to: int) -> None:
        """Each group is taken whole, or not at all."""
        for group in groups:
            new = [sentence for sentence in group if sentence not in self.sentences]
            cost = _FRAMING_TOKENS + sum(estimate(sentence.text) for sentence in new)
            if new and self._tokens + cost <= up_to:
                self.sentences.update(new)
                self._tokens += cost


def _typed(message: str) -> str:
    """Without its attachments. Each ends at its last closing tag, since a file may hold one of its own."""
    before, *attachments = _OPENING.split(message)
    return (before + "".join(_CLOSING.split(text)[-1] for text in attachments)).strip()


def _sentences(message: int, text: str) -> list[_Sentence]:
    return [_Sentence(message, place, sentence) for place, sentence in enumerate(_SENTENCE.findall(text))]


def _rules(messages: list[list[_Sentence]]) -> Iterator[_Sentence]:
    """The firmest first, and typed before pasted. Of a rule that was repeated, the last time counts."""
    for wording in _RULES:
        found = {s.text.strip(): s for message in messages for s in message if wording.search(s.text)}
        yield from sorted(_ends(sorted(found.values())), key=lambda s: len(messages[s.message]) > _LIKELY_PASTED)


def _ends(sentences: list[_Sentence]) -> list[_Sentence]:
    """From both ends inwards: ground rules are laid down first, and the latest word stands."""
    inwards = (sentence for pair in zip(sentences, reversed(sentences), strict=True) for sentence in pair)
    return list(dict.fromkeys(inwards))


def _quotation(sentences: list[_Sentence], whole: int) -> str:
    text, expected = "", 0
    for sentence in sentences:
        text += "[…] " * (sentence.place != expected) + sentence.text
        expected = sentence.place + 1
    return f"<said>{text}{'[…]' * (expected != whole)}</said>"
