"""The log, which both of the app's processes write."""

import logging

log = logging.getLogger("rienda.slack")


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
