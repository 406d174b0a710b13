"""A certificate authority that signs once. Its key is never stored, so it can vouch for no further host."""

import ipaddress
import ssl
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from rienda.core.effects import LOOPBACK


def issue(hosts: Sequence[str], private_folder: str) -> tuple[bytes, ssl.SSLContext]:
    """The authority's certificate, and the context of a server that it vouches for as each of `hosts`."""
    authority_key, server_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now, serial = datetime.now(UTC), x509.random_serial_number()
    issuer = x509.Name.from_rfc4514_string(f"CN=rienda session {serial % (1 << 32):08x}")

    def sign(subject: x509.Name, key: ec.EllipticCurvePrivateKey, *critical: x509.ExtensionType) -> bytes:
        public, day = key.public_key(), timedelta(days=1)
        builder = x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number())
        builder = builder.not_valid_before(now - day).not_valid_after(now + 365 * day)
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), False)
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
        builder = builder.add_extension(signer, False)
        for extension in critical:
            builder = builder.add_extension(extension, True)
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(Encoding.PEM)

    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    authority = sign(issuer, authority_key, x509.BasicConstraints(True, 0), signs_certificates)
    aliases = LOOPBACK if "localhost" in hosts else ()
    names = x509.SubjectAlternativeName(map(_name, (*hosts, *aliases)))
    serves = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    certificate = sign(x509.Name.from_rfc4514_string("O=rienda"), server_key, names, serves)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile(dir=private_folder, buffering=0) as file:  # ssl takes a key only from a file
        file.write(certificate + server_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        context.load_cert_chain(file.name)
    return authority, context


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
