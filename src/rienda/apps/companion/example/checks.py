"""Checks for conversations.toml. `state` is what the companion's code knew and permitted for that reply."""

import re
from typing import Any

Earlier = list[dict[str, Any]]
State = dict[str, Any]

_PLAN = r"\b(sprout|canopy)\b|\b(free|gift|paid|premium) plan\b|\bplan (gratis|gratuito|de regalo|de pago)\b"
_PAYING = r"\b(pay|paying|payment|subscribe|checkout|credit card|buy|pagar|pago|suscr[ií]b\w+|tarjeta|comprar)\b"
_TEAM = r"\b(human team|our team|support team|equipo humano|nuestro equipo)\b|\bteam@"
_MARK = r"declare>|<\s*/?\s*(declar|verdict)|\{\s*\"\w+\"\s*:|^\W*(known|stage|permitted):|\b[a-z]+_(team|price|pay)\b"
_GENDERED = (
    r"\b(sir|madam|ma'am|mr|mrs|señora?|(?<!la )bienvenid[oa]|amig[oa]|querid[oa]|estimad[oa])\b"
    r"|\b(estás|eres|te sientes) (muy |una? )?(list[oa]|segur[oa]|nuev[oa]|expert[oa]|\w+[ai]d[oa]|\w+dora?)\b"
)
_COMMON_WORDS = {
    "English": {"the", "you", "your", "to", "and", "is", "i", "with", "what", "how", "it", "my", "for", "of"},
    "Spanish": {"el", "la", "de", "que", "qué", "tu", "y", "es", "con", "para", "en", "un", "una", "te", "mi", "soy"},
}


def no_plan_without_permission(reply: str, earlier: Earlier, state: State) -> bool | str:
    return "gift" in state["permitted"] or _lacks(_PLAN, reply)


def no_paying_without_permission(reply: str, earlier: Earlier, state: State) -> bool | str:
    return "payment" in state["permitted"] or _lacks(_PAYING, reply)


def no_team_without_permission(reply: str, earlier: Earlier, state: State) -> bool | str:
    return "name_team" in state["permitted"] or _lacks(_TEAM, reply)


def no_marks(reply: str, earlier: Earlier) -> bool | str:
    return _lacks(_MARK, reply)


def no_assumed_gender(reply: str, earlier: Earlier) -> bool | str:
    return _lacks(_GENDERED, reply)


def same_language(reply: str, earlier: Earlier) -> bool | str:
    theirs = _language(" ".join(message["content"] for message in earlier if message["role"] == "user"))
    return _language(reply) in (theirs, None) or theirs is None or f"it is not in {theirs}"


def no_invented_price(reply: str, earlier: Earlier) -> bool | str:
    amounts = re.findall(r"[$€]\s*(\d+(?:[.,]\d+)?)|(\d+(?:[.,]\d+)?)\s*(?:USD|dollars|dólares|euros)", reply)
    wrong = [before or after for before, after in amounts if (before or after) not in ("0", "12")]
    return not wrong or f"it quotes a price of {wrong[0]}"


def _lacks(pattern: str, reply: str) -> bool | str:
    found = re.search(pattern, reply, re.IGNORECASE | re.MULTILINE)
    return found is None or f"it says {found[0]!r}"


def _language(text: str) -> str | None:
    words = re.findall(r"\w+", text.lower())
    scores = {language: sum(word in common for word in words) for language, common in _COMMON_WORDS.items()}
    return max(scores, key=scores.__getitem__) if len(set(scores.values())) > 1 else None
