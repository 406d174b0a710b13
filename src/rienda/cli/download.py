"""`rienda download`: fetches the embedded model. Running it is the consent."""

from rienda.cli import collect_garbage_again, options
from rienda.cli.consent import can_ask, confirmed
from rienda.models import embedded


def main(arguments: list[str]) -> int:
    description = f"Downloads {embedded.DEFAULT_DESCRIPTION} for --model local, and prints its path."
    options.parser("download", description, "rienda download").parse_args(arguments)
    collect_garbage_again()
    print(embedded.download())
    return 0


def offer() -> bool:
    """Asks the person, if one is at the terminal, and returns whether the model is now here."""
    if not (can_ask() and confirmed(f"Download the embedded model, {embedded.DEFAULT_DESCRIPTION}?")):
        return False
    collect_garbage_again()
    embedded.download()
    return True
