"""Failures whose message is written for a person, and shown without a traceback."""

from collections.abc import Iterable


class RiendaError(Exception):
    """The provider or the machine failed."""


class UsageError(RiendaError):
    """Wrong arguments or settings. Nothing ran."""


class Disconnected(RiendaError):
    """The machine that runs the tools is out of reach. The run cannot go on."""


class LimitReached(RiendaError):
    """A hard limit ended the run."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The end of a sentence that rejects `word`: the nearest choice, or else all of them."""
    import difflib

    known = list(choices)
    if near := difflib.get_close_matches(word.lower(), known, n=1):
        return f"did you mean {near[0]!r}?"
    return f"expected one of: {', '.join(known)}"
