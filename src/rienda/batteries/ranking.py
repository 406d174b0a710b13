"""Which tools a few words are about: BM25 over names, descriptions and the names of arguments."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rienda import Tool

_NAME_WEIGHT = 3
_SATURATION, _LENGTH_PENALTY = 1.2, 0.5
_FILLERS = frozenset("a an and for from in is it me my of on or the to with".split())


def rank(query: str, tools: Sequence[Tool[Any]]) -> list[Tool[Any]]:
    """Those that share a word with `query`, best first. A tool's own name always finds it first."""
    documents = [Counter(_terms(tool.name) * _NAME_WEIGHT + _terms(_text(tool))) for tool in tools]
    average = sum(document.total() for document in documents) / max(len(documents), 1) or 1
    scores = [math.inf if tool.name == query.strip() else 0.0 for tool in tools]
    for term in dict.fromkeys(_terms(query)):
        holders = [at for at, document in enumerate(documents) if term in document]
        rarity = math.log(1 + (len(tools) - len(holders) + 0.5) / (len(holders) + 0.5))
        for at in holders:
            count, length = documents[at][term], documents[at].total() / average
            scores[at] += rarity * count / (count + _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * length))
    return [tools[at] for at in sorted(range(len(tools)), key=lambda at: -scores[at]) if scores[at]]


def _text(tool: Tool[Any]) -> str:
    return " ".join([tool.description, *tool.spec.parameters.get("properties", ())])


def _terms(text: str) -> list[str]:
    """`listIssues`, `list_issue` and "listing issues" give the same terms."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", text).casefold())
    return [re.sub(r"(?<=\w{3})(?:ies|ing|e[sd]?|y|(?<!s)s)$", "", word) for word in words if word not in _FILLERS]
