"""A boundary as Landlock's rules, which can only add access to a folder and everything beneath it."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence

from rienda.core.boundary import Boundary
from rienda.core.globs import is_under
from rienda.environment.survey import Hit
from rienda.environment.toolchains import IN_HOME

# No /dev/pts: it would open the user's other terminals.
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")


def rules(boundary: Boundary, hits: Sequence[Hit]) -> list[tuple[str, str]]:
    closed = _closed(boundary, hits)
    found = [
        ("/proc", "read"),
        ("/dev/shm", "shared"),
        (os.path.realpath("/etc/resolv.conf"), "read"),
        *((device, "write") for device in _DEVICES),
    ]
    for root in {root.path: root for root in boundary.roots}.values():
        if root.access == "write" or root.path == boundary.workspace:
            found.append((root.path, root.access))
        elif root.access == "read":
            found += _around(root.path, closed)
    return found


def exposed(boundary: Boundary, hits: Sequence[Hit]) -> list[str]:
    """The hidden paths that commands can read all the same.

    A writable folder cannot be granted entry by entry, because its new files would be unreadable.
    """
    whole = [boundary.workspace, *(root.path for root in boundary.roots if root.access == "write")]
    return [path for path in _closed(boundary, hits) if any(is_under(path, folder) for folder in whole)]


def _closed(boundary: Boundary, hits: Sequence[Hit]) -> list[str]:
    roots = {root.path for root in boundary.roots if boundary.access(root.path) == "none"}
    hidden = {hit.real for hit in hits if hit.hidden and hit.identity and not boundary.lifts(hit.shield, hit.path)}
    return sorted(path for path in roots | hidden if os.path.exists(path))


def _around(path: str, closed: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Read access to all of `path` but the closed parts. Their names stay visible."""
    inside = [other for other in closed if is_under(other, path)]
    if not inside:
        yield path, "read"
    elif path not in inside:
        yield path, "list"
        with contextlib.suppress(OSError):
            for name in os.listdir(path):
                yield from _around(os.path.join(path, name), inside)


def furnish_home(private_home: str, home: str, stand_ins: Mapping[str, str]) -> None:
    """Links the user's toolchains into the home folder that commands get, and `stand_ins` for other paths in `home`."""
    toolchains = {path: path for name in IN_HOME if os.path.exists(path := os.path.join(home, name))}
    for path, target in {**stand_ins, **toolchains}.items():
        os.makedirs(os.path.dirname(link := os.path.join(private_home, os.path.relpath(path, home))), exist_ok=True)
        os.symlink(target, link)
