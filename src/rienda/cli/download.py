"""`rienda download`: fetches the embedded model. Running it is the consent."""

import os
import sys

from rienda.cli import collect_garbage_again, options
from rienda.models import embedded


def main(arguments: list[str]) -> int:
    description = f"Downloads {embedded.DEFAULT_DESCRIPTION} for --model local, and prints its path."
    options.parser("download", description, "rienda download").parse_args(arguments)
    collect_garbage_again()
    print(embedded.download())
    return 0


def offer() -> bool:
    """Asks the person, if one is at the terminal, and returns whether the model is now here."""
    if not (os.isatty(0) and os.isatty(2)):
        return False
    print(f"Download the embedded model, {embedded.DEFAULT_DESCRIPTION}? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        return False
    collect_garbage_again()
    embedded.download()
    return True
