"""A boundary as bubblewrap's mounts. The root starts empty, so what is not named does not exist."""

import os
from collections.abc import Iterator, Mapping, Sequence

from rienda.core.boundary import Boundary, Root
from rienda.core.errors import RiendaError
from rienda.core.globs import is_under
from rienda.environment.repository import ancestors
from rienda.environment.survey import Hit

_MOST_MOUNTS = 2_000
# Stands in for a hidden file. Programs that load it find no variables, and a model that reads it learns why.
PLACEHOLDER = "# rienda hides this file from the sandbox. Its real content is intact, and is not shown here.\n"

Mount = tuple[str, ...]


def private_roots(temporary: str) -> list[Root]:
    return [Root("/tmp", "write", temporary), Root("/var/tmp", "write", temporary)]


def arguments(boundary: Boundary, hits: Sequence[Hit], links: Mapping[str, str], placeholder: str) -> list[str]:
    mounts = _mounts(boundary, hits, placeholder)
    if len(mounts) > _MOST_MOUNTS:
        raise RiendaError(f"the rules shield more than {_MOST_MOUNTS:,} separate paths; name their folders instead")
    mounts |= {link: ("--symlink", target) for link, target in links.items() if not _is_hosts(link, boundary)}
    _clear_the_way(boundary, list(mounts))
    isolation = ["--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    isolation += ["--as-pid-1", "--cap-drop", "ALL", "--chdir", "/"]
    # Root often works on another user's files, as in a container. Inside a user namespace it could not write them.
    on_foreign_files = os.geteuid() == 0 and os.stat(boundary.workspace).st_uid != 0
    isolation += ["--cap-add", "CAP_DAC_OVERRIDE"] if on_foreign_files else ["--unshare-user"]
    words = [word for path in sorted(mounts, key=len) for word in (*mounts[path], path)]
    closed = [path for path, mount in mounts.items() if mount == ("--tmpfs",) and path != boundary.home]
    if "/" not in mounts:
        closed.append("/")
    return [*isolation, *words, *(word for path in closed for word in ("--remount-ro", path)), "--"]


def _mounts(boundary: Boundary, hits: Sequence[Hit], placeholder: str) -> dict[str, Mount]:
    def mask(path: str) -> Mount:
        return ("--tmpfs",) if os.path.isdir(path) else ("--ro-bind", placeholder)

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
    for folder in _folders_to_pin(boundary, hits, mounts):
        mounts[folder] = ("--bind", folder)
    for grant in boundary.grants:
        if os.path.isfile(os.path.join(grant.path, "HEAD")):
            mounts |= {path: ("--ro-bind-try", path) for path in (f"{grant.path}/hooks", f"{grant.path}/config")}
    return mounts | {"/proc": ("--proc",), "/dev": ("--dev",)}


def _granted(hit: Hit, boundary: Boundary) -> bool:
    return any(grant.opens == hit.real and (hit.hidden or grant.access == "write") for grant in boundary.grants)


def _is_hosts(path: str, boundary: Boundary) -> bool:
    """Whether the sandbox sees the host's own file at `path`."""
    root = boundary.root(path)
    return root.access != "none" and root.source is None


def _folders_to_pin(boundary: Boundary, hits: Sequence[Hit], mounts: Mapping[str, Mount]) -> list[str]:
    """Renaming a folder above a shielded path would carry it out from under its rule. A mount cannot be renamed."""

    def above(hit: Hit) -> Iterator[str]:
        folders = ancestors(hit.real)[1:]
        nearest = next((at for at, folder in enumerate(folders) if folder in mounts), None)
        if nearest is not None and mounts[folders[nearest]][0] == "--bind-try":
            yield from folders[:nearest]

    def follows_its_name(hit: Hit) -> bool:
        anywhere = hit.shield.glob.segments[:-1] == ("**",) and hit.path == hit.real
        return anywhere and (hit.hidden or hit.path.endswith("/.git"))

    return [folder for hit in hits if hit.real in mounts and not follows_its_name(hit) for folder in above(hit)]


def _clear_the_way(boundary: Boundary, destinations: Sequence[str]) -> None:
    """Mount points under a private folder are made in it, so no link that a command left there may lead off."""
    for root in boundary.roots:
        if root.source:
            inside = {folder for path in destinations if is_under(path, root.path) for folder in ancestors(path)}
            for folder in sorted(folder for folder in inside if is_under(folder, root.path)):
                if os.path.islink(backing := root.source + folder[len(root.path) :]):
                    os.unlink(backing)
