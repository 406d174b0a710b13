"""A yes-or-no question at the terminal."""

import os
import sys


def can_ask() -> bool:
    return os.isatty(0) and os.isatty(2)


def confirmed(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
