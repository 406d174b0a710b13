"""Where a path leads on this machine."""

from __future__ import annotations

import os


def resolve(path: str, through_link: bool) -> tuple[str, str]:
    """The real path, and the nearest part of it that exists. Without `through_link`, a link at its end is itself."""
    folder, name = os.path.split(path.rstrip("/") or "/")
    existing = real = os.path.realpath(path) if through_link else os.path.join(os.path.realpath(folder), name)
    while not os.path.lexists(existing):
        existing = os.path.dirname(existing)
    return real, existing
