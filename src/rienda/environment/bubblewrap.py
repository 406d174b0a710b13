"""A boundary as bubblewrap's mounts. The root starts empty, so what is not named does not exist."""

import os
from collections.abc import Mapping, Sequence
from itertools import islice

from rienda.core.boundary import Boundary, Root
from rienda.core.errors import RiendaError
from rienda.core.globs import is_under
from rienda.environment.host import ancestors, files_under
from rienda.environment.survey import Hit

_MOST_MOUNTS, _MOST_PLACEHOLDERS_IN_A_FOLDER = 2_000, 500
_PLACEHOLDER = b"# rienda hides this file from the sandbox. Its real content is intact, and is not shown here.\n"
_LARGEST_PLACEHOLDER = 1 << 14

Mount = tuple[str, ...]


def private_roots(temporary: str) -> list[Root]:
    return [Root("/tmp", "write", temporary), Root("/var/tmp", "write", temporary)]


def arguments(
    boundary: Boundary, hits: Sequence[Hit], links: Mapping[str, str], placeholders: str, overlays: Sequence[str]
) -> list[str]:
    """`placeholders` is a folder for the files that stand in for hidden ones.

    `overlays` are read-only folders that commands may add to all the same, in memory.
    """
    mounts = _mounts(boundary, hits, placeholders)
    readable = (path for path in overlays if mounts.get(path) == ("--ro-bind-try", path))
    mounts |= {path: ("--overlay-src", path, "--tmp-overlay") for path in readable}
    if len(mounts) > _MOST_MOUNTS:
        raise RiendaError(f"the rules shield more than {_MOST_MOUNTS:,} separate paths; name their folders instead")
    free = (link for link in links if not _is_hosts(link, boundary) and not any(is_under(m, link) for m in mounts))
    mounts |= {link: ("--symlink", links[link]) for link in free}
    _clear_the_way(boundary, list(mounts))
    isolation = ["--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    isolation += ["--as-pid-1", "--cap-drop", "ALL", "--chdir", "/"]
    # Root often works on another user's files, as in a container. Inside a user namespace it could not write them.
    on_foreign_files = os.geteuid() == 0 and os.stat(boundary.workspace).st_uid != 0
    isolation += ["--cap-add", "CAP_DAC_OVERRIDE"] if on_foreign_files else ["--unshare-user"]
    pins = _pins(hits, mounts)
    words: list[str] = []
    for path in sorted(mounts, key=len):
        mount = (*mounts[path], path)
        # Pins are covered up again. They hold all the same, and files can still be renamed into and out of them.
        under = [word for folder in sorted(pins.get(path, ()), key=len) for word in ("--bind-try", folder, folder)]
        words += [*mount, *under, *mount] if under else mount
    closed = [path for path, mount in mounts.items() if mount == ("--tmpfs",) and path != boundary.home]
    if "/" not in mounts:
        closed.append("/")
    return [*isolation, *words, *(word for path in closed for word in ("--remount-ro", path)), "--"]


def _mounts(boundary: Boundary, hits: Sequence[Hit], placeholders: str) -> dict[str, Mount]:
    def mask(path: str) -> Mount:
        return ("--tmpfs",) if os.path.isdir(path) else ("--ro-bind", _placeholder(path, placeholders))

    mounts: dict[str, Mount] = {}
    for root in {root.path: root for root in boundary.roots}.values():
        if root.access != "none":
            mounts[root.path] = ("--bind-try" if root.access == "write" else "--ro-bind-try", root.source or root.path)
        elif root.path == boundary.home != "/":
            mounts[root.path] = ("--tmpfs",)  # an empty home that tools can write to, and that vanishes
        elif _is_hosts(os.path.dirname(root.path), boundary) and os.path.exists(root.path):
            mounts[root.path] = mask(root.path)
    masked = [hit.real for hit in hits if hit.hidden and not _granted(hit, boundary)]
    for hit in hits:
        # Mounting a path that the roots do not show would reveal it, and a link can lead anywhere.
        buried = any(is_under(hit.real, path) and hit.real != path for path in masked)
        if not hit.identity or _granted(hit, boundary) or buried or not _is_hosts(hit.real, boundary):
            continue
        if hit.real in masked:
            mounts[hit.real] = mask(hit.real)
        elif boundary.access(hit.real) == "write":
            mounts[hit.real] = ("--ro-bind", hit.real)
    if git_folders := [grant.path for grant in boundary.grants if os.path.isfile(f"{grant.path}/HEAD")]:
        for path in (f"{folder}/{name}" for folder in git_folders for name in ("hooks", "config")):
            if not os.path.islink(path) and all(grant.path != path for grant in boundary.grants):
                mounts[path] = ("--ro-bind-try", path)
        # Git would take an empty folder for deleted files, and commit that.
        for folder in (path for path in masked if mounts.get(path) == ("--tmpfs",)):
            mounts |= {file: mask(file) for file in islice(files_under(folder), _MOST_PLACEHOLDERS_IN_A_FOLDER)}
    return mounts | {"/proc": ("--proc",), "/dev": ("--dev",)}


def _placeholder(hidden: str, folder: str) -> str:
    """A file of comments: programs that load it find no variables, and a model that reads it learns why.

    It has the hidden file's size and executable bit, by which git would otherwise call that file modified.
    """
    try:
        status = os.stat(hidden)
        size, mode = min(status.st_size, _LARGEST_PLACEHOLDER), 0o755 if status.st_mode & 0o100 else 0o644
    except OSError:
        size, mode = len(_PLACEHOLDER), 0o644
    if not os.path.exists(path := f"{folder}/hidden-{size}-{mode:o}"):
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
            file.write(_PLACEHOLDER.ljust(size, b"#")[:size])
    return path


def _granted(hit: Hit, boundary: Boundary) -> bool:
    return any(grant.opens == hit.real and (hit.hidden or grant.access == "write") for grant in boundary.grants)


def _is_hosts(path: str, boundary: Boundary) -> bool:
    """Whether the sandbox sees the host's own file at `path`."""
    root = boundary.root(path)
    return root.access != "none" and root.source is None


def _pins(hits: Sequence[Hit], mounts: Mapping[str, Mount]) -> dict[str, set[str]]:
    """By writable root, the folders above a shielded path.

    Renaming one would carry that path out from under its rule, and a mount point cannot be renamed.
    """
    pins: dict[str, set[str]] = {}
    for hit in hits:
        above = ancestors(os.path.dirname(hit.real))
        root = next((folder for folder in above if folder in mounts), None)
        if hit.real in mounts and root and mounts[root][0] == "--bind-try":
            pins.setdefault(root, set()).update(above[: above.index(root)])
    return pins


def _clear_the_way(boundary: Boundary, destinations: Sequence[str]) -> None:
    """Mount points under a private folder are made in it, so no link that a command left there may lead off."""
    for root in boundary.roots:
        if root.source:
            inside = {folder for path in destinations if is_under(path, root.path) for folder in ancestors(path)}
            for folder in sorted(folder for folder in inside if is_under(folder, root.path)):
                if os.path.islink(backing := root.source + folder[len(root.path) :]):
                    os.unlink(backing)
