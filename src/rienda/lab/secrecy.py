"""Keeps keys out of what an experiment writes down or sends away."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise

from rienda.core.text import to_json
from rienda.harness.keys import provider_keys
from rienda.harness.secrets import known_secrets
from rienda.lab.experiment import Variant
from rienda.tools.files import REDACTED

_GIVES_A_KEY = r"(?i)[\w-]*(key|token|secret|password)"
_SHORTEST_KEY = 12  # anything shorter is a placeholder, and may as well be a word


def keys_of(variants: Iterable[Variant]) -> dict[str, str]:
    """This machine's provider keys and those written into the variants, as by `env` or `--api-key`: names by value."""
    given = list(provider_keys().items())
    for variant in variants:
        words = [part for word in (*variant.command, *variant.args) for part in word.split("=", 1)]
        flags = [(flag, value) for flag, value in pairwise(words) if flag.startswith("-")]
        given += [(name, value) for name, value in (*variant.env.items(), *flags) if re.fullmatch(_GIVES_A_KEY, name)]
    return {key.strip(): name for name, key in given if len(key.strip()) >= _SHORTEST_KEY}


def secrets_of(variants: Iterable[Variant]) -> dict[str, str]:
    """Those keys, and whatever else in the environment looks like a secret."""
    return known_secrets({}, None, None) | keys_of(variants)


def redacted(text: str, secrets: Mapping[str, str]) -> str:
    """`text` may be JSON, and then still is."""
    for value in sorted(secrets, key=len, reverse=True):
        for spelling in (to_json(value).decode()[1:-1], value):
            text = text.replace(spelling, f"{REDACTED} {secrets[value]}]")
    return text
