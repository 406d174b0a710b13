"""A goal as the person types it, and as they and the model read it."""

import re
import shlex
from typing import Any, NamedTuple

from rienda import Spend, Until, UsageError, seconds_in

EXAMPLE = '/goal Make the importer take CSV --check "pytest -q" --usd 2 --time 30m --tokens 500k'
_FIRST_OPTION = re.compile(r"(?:^|\s)--(?:max-)?(?:check|tokens|usd|cost|time)\b")
_BUDGETS = {"--tokens": "tokens", "--usd": "usd", "--cost": "usd", "--time": "seconds"}
_SCALES = {"": 1, "k": 1_000, "m": 1_000_000}


class Typed(NamedTuple):
    """`budget` has those of `Until`'s fields that were given. None lifts one."""

    objective: str
    checks: list[str]
    budget: dict[str, Any]


def parse(text: str) -> Typed:
    """The objective is free text. From the first option on, words are quoted as in a shell."""
    start = found.start() if (found := _FIRST_OPTION.search(text)) else len(text)
    typed = Typed(text[:start].strip(), [], {})
    try:
        words = iter(shlex.split(text[start:]))
    except ValueError:
        raise UsageError(f"a quotation is not closed. For example: {EXAMPLE}") from None
    for word in words:
        option, joined, value = word.replace("--max-", "--", 1).partition("=")
        if option not in ("--check", *_BUDGETS):
            raise UsageError(f"{word!r} is no option. Put the objective first, and quote each check: {EXAMPLE}")
        if not (value := value if joined else next(words, "")).strip():
            raise UsageError(f"{option} needs a value. For example: {EXAMPLE}")
        if option == "--check":
            typed.checks.append(value)
        else:
            typed.budget[_BUDGETS[option]] = None if value == "none" else _amount(option, value)
    return typed


def _amount(option: str, value: str) -> float:
    if option == "--time":
        return seconds_in(value)
    if option == "--tokens":
        if not (found := re.fullmatch(r"(\d{1,12})()|(\d{1,9}(?:\.\d+)?)([km])", value.lower(), re.ASCII)):
            raise UsageError(f"{value!r} is not a number of tokens such as 80000, 500k or 1.5m")
        return round(float(found[1] or found[3]) * _SCALES[found[4] or ""])
    if not (found := re.fullmatch(r"\$?(\d{1,6}(?:\.\d+)?|\.\d+)", value, re.ASCII)):
        raise UsageError(f"{value!r} is not an amount of dollars such as 2 or 0.50")
    return float(found[1])


def commands(until: Until) -> str:
    return "\n".join(f"$ {c.run}" + f"    (in {c.cwd})" * (c.cwd != ".") for c in until.required)


def account(until: Until, spent: Spend) -> str:
    tokens = f"{spent.tokens:,}" + (f" of {until.tokens:,}" if until.tokens else "")
    usd = f"${spent.usd:.2f}" + (f" of ${until.usd:g}" if until.usd else "")
    seconds = f"{spent.seconds:,.0f}" + (f" of {until.seconds:,g}" if until.seconds else "")
    return f"Spent: {tokens} tokens, {usd}, {seconds} s."
