"""The network tests' made-up names and their certificate authority."""

from environment.conftest import bubblewrap, names, plain_path, tls

__all__ = ["bubblewrap", "names", "plain_path", "tls"]
