"""The log, which both of the app's processes write."""

import logging


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("rienda.slack").setLevel(logging.INFO)
