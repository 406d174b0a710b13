"""GitHub and GitHub Enterprise as a forge. Its modules need the `github` extra, which importing this does not."""

from collections.abc import Callable
from importlib.util import find_spec

from rienda.core.errors import UsageError
from rienda.forge.hosting.clone import Clone
from rienda.forge.hosting.contract import Forge

CREDENTIAL_PREFIX = "RIENDA_GITHUB_"  # of the variables


def require_extra() -> None:
    if find_spec("githubkit") is None:
        raise UsageError("GitHub needs rienda's `github` extra: in a clone, run pip install '.[github]'")


async def connect(
    clone: Clone, repository: str, base: str | None = None, notify: Callable[[str], None] = lambda _: None
) -> Forge:
    """`repository` is OWNER/NAME, and `base` its default branch unless given. `notify` hears of each wait."""
    require_extra()
    from rienda.forge.hosting.github.forge import GitHubForge

    return await GitHubForge.open(clone, repository, base, notify)
