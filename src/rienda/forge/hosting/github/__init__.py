"""GitHub and GitHub Enterprise as a forge. Its modules need the `github` extra, which importing this does not."""

from collections.abc import Callable

from rienda.core.extras import require_extra
from rienda.forge.hosting.clone import Clone
from rienda.forge.hosting.contract import Forge

CREDENTIAL_PREFIX = "RIENDA_GITHUB_"  # of the variables


async def connect(
    clone: Clone, repository: str, base: str | None = None, notify: Callable[[str], None] = lambda _: None
) -> Forge:
    """`repository` is OWNER/NAME, and `base` its default branch unless given. `notify` hears of each wait."""
    require_extra("github", "GitHub")
    from rienda.forge.hosting.github.forge import GitHubForge

    return await GitHubForge.open(clone, repository, base, notify)
