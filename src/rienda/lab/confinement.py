"""Another agent has no sandbox of its own. This keeps it from writing outside its copy, and from reading the answers.

It must reach its provider with its key, so its network is open and it reads all else that the user can.
"""

import os
from collections.abc import Iterable, Mapping

from rienda.core.globs import is_under


def confined(
    bubblewrap: str, argv: list[str], folder: str, writable: Mapping[str, str], hidden: Iterable[str], path: str
) -> list[str]:
    """`writable` has, for each place that it may write, the folder that it finds there.

    It gets empty temporary folders, where the judges work, with only those parts that it is started from.
    """
    needed = (os.path.expanduser("~"), *path.split(os.pathsep), *argv)
    places = {spelling for name in needed if os.path.isabs(name) for spelling in (name, os.path.realpath(name))}
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    for temporary in sorted({"/tmp", os.path.dirname(os.path.dirname(folder))}):
        inside = (place for place in places if is_under(place, temporary) and os.path.exists(place))
        names = {os.path.relpath(place, temporary).partition("/")[0] for place in inside} - {"."}
        mounts += ["--tmpfs", temporary]
        mounts += [word for name in sorted(names) for word in ("--ro-bind", *[f"{temporary}/{name}"] * 2)]
    mounts += [word for place, source in writable.items() for word in ("--bind-try", source, place)]
    for place in sorted(filter(os.path.exists, map(os.path.realpath, hidden))):
        mounts += ["--tmpfs", place] if os.path.isdir(place) else ["--dev-bind", os.devnull, place]
    isolation = ["--unshare-pid", "--die-with-parent", "--cap-drop", "ALL", "--setenv", "TMPDIR", "/tmp"]
    return [bubblewrap, *mounts, "--bind", folder, folder, *isolation, "--chdir", folder, "--", *argv]
