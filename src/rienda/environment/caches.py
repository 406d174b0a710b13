"""Package caches. Commands download into the project's own, and the user's are never altered."""

import contextlib
import os
from collections.abc import Collection

# Under the home folder, whatever XDG_CACHE_HOME says.
_STORES = """
    .cargo/registry .cargo/git go/pkg/mod go/pkg/sumdb .m2/repository .gradle/caches .bun/install/cache .yarn/berry
""".split()


def cache_variables(cache: str) -> dict[str, str]:
    return {
        "XDG_CACHE_HOME": cache,
        "npm_config_cache": os.path.join(cache, "npm"),
        "UV_LINK_MODE": "copy",  # it would warn that hard links cannot cross mounts
    }


def stores(home: str, cache: str, shown: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """The user's stores that are among the `shown` folders, and by path the project's stand-ins for the rest."""
    users: list[str] = []
    projects: dict[str, str] = {}
    for name in _STORES:
        if (path := os.path.join(home, name)) in shown:
            users.append(path)
        else:
            projects[path] = os.path.join(cache, name.strip(".").replace("/", "-"))
            with contextlib.suppress(FileExistsError):
                os.mkdir(projects[path])
    return users, projects
