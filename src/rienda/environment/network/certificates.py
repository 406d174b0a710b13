"""Whom commands and the proxy trust: the system's authorities, the user's own, and one made for this session."""

from __future__ import annotations

import contextlib
import os
import re
import ssl
from collections.abc import Sequence
from functools import cached_property, lru_cache

from rienda.environment.host import read_regular

BUNDLE_VARIABLES = """
    SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO CARGO_HTTP_CAINFO
    npm_config_cafile
""".split()
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----")


class Certificates:
    """`files` hold the user's authorities. The session's own vouches for `hosts` alone, and only commands trust it."""

    as_server: ssl.SSLContext

    def __init__(self, files: Sequence[str], hosts: Sequence[str], scratch: str, shared: str) -> None:
        self._users = [certificate for path in files for certificate in _certificates_in(path)]
        added = list(self._users)
        if hosts:
            from rienda.environment.network.authority import issue

            authority, self.as_server = issue(hosts, scratch)
            added.append(authority)
        self.variables: dict[str, str] = {}
        if added:
            bundles = (ssl.get_default_verify_paths().openssl_cafile, *_SYSTEM_BUNDLES)
            system = next(filter(None, map(_certificates_in, bundles)), ())
            with open(bundle := os.path.join(shared, "authorities.pem"), "wb") as file:
                file.write(b"\n".join([*dict.fromkeys([*system, *added]), b""]))
            self.variables = dict.fromkeys(BUNDLE_VARIABLES, bundle)

    @cached_property
    def as_client(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if self._users:
            context.load_verify_locations(cadata=b"\n".join(self._users).decode())
        return context


def _certificates_in(path: str) -> tuple[bytes, ...]:
    """Never a key that shares the file."""
    with contextlib.suppress(OSError):
        return _parsed(read_regular(os.path.realpath(path), 1 << 23))
    return ()


@lru_cache(maxsize=8)
def _parsed(bundle: bytes) -> tuple[bytes, ...]:
    """Sandboxes share them: a bundle weighs more than all the rest of one."""
    return tuple(_CERTIFICATE.findall(bundle))
