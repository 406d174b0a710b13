"""The secrets that rienda knows of, so that it can keep them out of what the model and the journal get."""

import contextlib
import os
import re
from collections.abc import Iterator

from rienda.environment.host import read_regular
from rienda.environment.repository import Repository

_SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL")
# Anything shorter, or without a digit, may as well be an ordinary word in the user's code.
_SHORTEST = 12


def known_secrets(
    provider_keys: dict[str, str], workspace: str | None, repository: Repository | None
) -> dict[str, str]:
    """Each value, with the name that replaces it: from the environment, the workspace's .env, and git's remotes."""
    pairs = [*os.environ.items(), *(_dotenv(workspace) if workspace else ())]
    secrets = {value: name for name, value in pairs if _looks_secret(name, value)}
    if repository and "@" in (config := _text(os.path.join(repository.common_dir, "config"))):
        secrets |= dict.fromkeys(
            re.findall(rf"https?://(?:[^/@:\s]*:)?([^/@:\s]{{{_SHORTEST},}})@", config), "git remote"
        )
    return secrets | {key.strip(): name for name, key in provider_keys.items() if len(key.strip()) >= _SHORTEST}


def _looks_secret(name: str, value: str) -> bool:
    if len(value) < _SHORTEST or value.startswith(("/", "~", "./")) or "PUBLIC" in name.upper():
        return False
    return any(word in name.upper() for word in _SECRET_WORDS) and any(map(str.isdigit, value))


def _dotenv(workspace: str) -> Iterator[tuple[str, str]]:
    for file in (".env", ".env.local"):
        for line in _text(os.path.join(workspace, file)).splitlines():
            name, _, value = line.removeprefix("export ").partition("=")
            yield name.strip(), value.split(" #")[0].strip().strip("'\"")


def _text(path: str) -> str:
    with contextlib.suppress(OSError):
        if os.path.exists(path):
            return read_regular(os.path.realpath(path), 1 << 20).decode("utf-8-sig", errors="replace")
    return ""
