"""What each part of the prefix adds to every request, by estimate."""

import re
from collections.abc import Sequence
from typing import Literal

from rienda.core.events import Value
from rienda.core.messages import Prefix
from rienda.core.usage import Usage
from rienda.harness.window import Window
from rienda.models.contract import Draft, ModelError, Request
from rienda.models.prices import FREE, Tariff
from rienda.state.tokens import estimate

Kind = Literal["instructions", "context file", "skill", "tool"]

_SKILL_LISTING, _SKILL = re.compile(r"(?m)^Skills\. .*\nIn /.*(?:\n.+)*"), re.compile(r"(?m)^- ([^:\n]+).*")


class Part(Value):
    kind: Kind
    name: str
    tokens: int


class Account(Value):
    """With `requests`, the tokens are the provider's count: those of the first, of which the second is a repeat."""

    roster: list[str]
    tokens: int
    parts: list[Part]
    requests: Sequence[Usage] = ()


def estimated(window: Window) -> Account:
    """The parts add up to the window's own total. What is no file, skill or tool is the instructions."""
    prefix, shares = window.prefix(), window.breakdown()
    parts = [
        *(Part("context file", share.name, share.tokens) for share in shares if share.name in prefix.files),
        *(Part("skill", name, estimate(line)) for name, line in listed_skills(prefix)),
        *(Part("tool", share.name, share.tokens) for share in window.tools()),
    ]
    return account_of(prefix, sum(share.tokens for share in shares), parts)


class Unasked:
    """Stands where an agent needs a model, so that a prefix can be weighed with no key and no network."""

    name = "none"
    tariff: Tariff | None = FREE
    context: int | None = None

    async def respond(self, request: Request, draft: Draft) -> None:
        raise ModelError("this agent is only being weighed")

    async def close(self) -> None:
        pass


def account_of(prefix: Prefix, tokens: int, parts: list[Part]) -> Account:
    rest = Part("instructions", "system prompt", tokens - sum(part.tokens for part in parts))
    return Account([tool.name for tool in prefix.tools], tokens, [rest, *parts])


def listed_skills(prefix: Prefix) -> list[tuple[str, str]]:
    """Each one's name, and its line in the listing. Its body costs nothing until it is read."""
    listing = _SKILL_LISTING.search(prefix.system)
    return [(line[1], line[0]) for line in _SKILL.finditer(listing[0])] if listing else []
