"""Another agent has no sandbox of its own. This keeps it from writing outside its copy, and no more.

It must reach its provider with its key, so its network is open and it reads what the user can.
"""

import os
from collections.abc import Iterable

from rienda.core.globs import is_under


def confined(bubblewrap: str, argv: list[str], folder: str, writable: Iterable[str], path: str) -> list[str]:
    """It gets an empty /tmp, with only those parts of the real one that it is started from."""
    needed = (os.path.expanduser("~"), *path.split(os.pathsep), *argv)
    places = {spelling for name in needed if os.path.isabs(name) for spelling in (name, os.path.realpath(name))}
    shown = {"/".join(place.split("/")[:3]) for place in places if is_under(place, "/tmp") and os.path.exists(place)}
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    mounts += [word for place in sorted(shown - {"/tmp", "/tmp/"}) for word in ("--ro-bind", place, place)]
    mounts += [word for place in (*map(os.path.realpath, writable), folder) for word in ("--bind-try", place, place)]
    isolation = ["--unshare-pid", "--die-with-parent", "--cap-drop", "ALL", "--setenv", "TMPDIR", "/tmp"]
    return [bubblewrap, *mounts, *isolation, "--chdir", folder, "--", *argv]
