"""The network tests' made-up names and their certificate authority."""

from environment.conftest import bubblewrap, names, tls

__all__ = ["bubblewrap", "names", "tls"]
