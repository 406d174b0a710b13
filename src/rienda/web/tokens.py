"""Tokens that stand for a right.

A link carries its token in the fragment, which browsers send nowhere, and the page's script passes it on in the
Authorization header. So it is in no request line that a proxy could log, and in no cookie that another port could read.
"""

import secrets
from collections.abc import Mapping


def new_token() -> str:
    return secrets.token_urlsafe(24)


def same_token(given: str, expected: str) -> bool:
    """Takes as long wherever the two differ. An empty token matches nothing."""
    return bool(expected) and given.isascii() and secrets.compare_digest(given, expected)


def bearer_token(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""
