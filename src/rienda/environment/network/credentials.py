"""Secrets that are bound to a host. Commands hold a placeholder, which becomes the secret on its way to that host."""

from __future__ import annotations

import base64
import contextlib
import os
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from urllib.parse import quote_from_bytes, urlsplit

from rienda.core.effects import LOOPBACK, Connect
from rienda.core.errors import UsageError

_USABLE = re.compile(r"[ -~]{8,}")  # anything shorter would be found in replies by chance
# Servers log, store and publish other fields, as they do a URL or a body.
_FOR_CREDENTIALS = re.compile(rb"auth|token|key|secret", re.IGNORECASE)


def origin(text: str) -> tuple[str, Connect]:
    """The scheme and place of `host`, `host:port` or a URL. Plain HTTP has to be spelled out."""
    with contextlib.suppress(ValueError):
        url = urlsplit(text if "://" in text else f"https://{text}")
        if url.scheme in ("http", "https") and re.fullmatch(r"[\w.:-]+", url.hostname or "", re.ASCII):
            return url.scheme, _folded(Connect(url.hostname or "", url.port or (443 if url.scheme == "https" else 80)))
    raise UsageError(f"{text!r} is not HOST, HOST:PORT or http://HOST:PORT")


def _folded(place: Connect) -> Connect:
    return Connect("localhost" if place.host in LOOPBACK else place.host.rstrip("."), place.port)


class Credentials:
    """`bindings` names, for each variable of the host's environment, the origins that may be sent its value."""

    def __init__(self, bindings: Mapping[str, Sequence[str]]) -> None:
        self.variables: dict[str, str] = {}  # what commands get
        self.placeholders: dict[str, str] = {}  # by secret
        self.problems: list[str] = []
        self._names = tuple(bindings)
        self._bound: dict[tuple[str, Connect], dict[bytes, bytes]] = {}
        for name, origins in bindings.items():
            if not _USABLE.fullmatch(secret := os.environ.get(name, "").strip()):
                self.problems.append(f"sandbox.secrets names {name}, which is not set to 8 or more ASCII characters.")
                continue
            # It is as long as the secret, so that putting it into a reply leaves the reply's length right.
            fresh = ("rienda" * (len(secret) >= 16) + os.urandom(len(secret)).hex())[: len(secret)]
            self.variables[name] = placeholder = self.placeholders.setdefault(secret, fresh)
            for text in origins:
                self._bound.setdefault(origin(text), {})[placeholder.encode()] = secret.encode()

    def masked(self, text: str) -> str:
        """With the placeholder for each secret, as it is or escaped for a URL."""
        for secret in sorted(self.placeholders, key=len, reverse=True):
            spellings = (f"(?:{re.escape(c)}|(?i:%{ord(c):02x}))" for c in secret)
            text = re.sub("".join(spellings), self.placeholders[secret], text)
        return text

    def disguised(self, env: Mapping[str, str]) -> dict[str, str]:
        """Variables as commands may have them. A secret that is unfit for a placeholder is left out."""
        return {name: self.masked(value) for name, value in env.items() if name not in self._names} | self.variables

    @property
    def tls_hosts(self) -> list[str]:
        return sorted({place.host for scheme, place in self._bound if scheme == "https"})

    def scheme_of(self, place: Connect) -> str | None:
        return next((scheme for scheme, bound in self._bound if bound == _folded(place)), None)

    def swap_for(self, place: Connect, scheme: str) -> Swap | None:
        secrets = self._bound.get((scheme, _folded(place)))
        return Swap(secrets) if secrets else None


class Swap:
    """For one exchange: puts `secrets` in for their placeholders, and takes every spelling of them out again."""

    def __init__(self, secrets: Mapping[bytes, bytes]) -> None:
        self._secrets = secrets
        self._masks = {
            spelling: placeholder.ljust(len(spelling), b"0")
            for placeholder, secret in secrets.items()
            for spelling in (secret, quote_from_bytes(secret, "").encode(), secret.replace(b"/", rb"\/"))
        }

    def reveal(self, field: bytes, value: bytes) -> bytes:
        if not _FOR_CREDENTIALS.search(field):
            return value
        if value[:6].lower() == b"basic ":
            with contextlib.suppress(ValueError):
                pair = base64.b64decode(value[6:].strip(), validate=True)
                if (real := _replaced(pair, self._secrets)) != pair:
                    encoded = base64.b64encode(real)
                    self._masks[encoded.rstrip(b"=")] = base64.b64encode(pair).rstrip(b"=")
                    return b"Basic " + encoded
        return _replaced(value, self._secrets)

    def conceal(self, data: bytes) -> bytes:
        return _replaced(data, self._masks)

    async def conceal_all(self, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Holds back the end of a piece only if a secret could begin there."""
        held, longest = b"", max(map(len, self._masks))
        async for piece in body:
            data = self.conceal(held + piece)
            starts = range(max(0, len(data) - longest + 1), len(data))
            cut = next((i for i in starts if any(secret.startswith(data[i:]) for secret in self._masks)), len(data))
            held = data[cut:]
            yield data[:cut]
        yield held


def _replaced(data: bytes, replacements: Mapping[bytes, bytes]) -> bytes:
    for old in sorted(replacements, key=len, reverse=True):
        data = data.replace(old, replacements[old])
    return data
