"""The secrets that rienda knows of, so that it can keep them out of what the model and the journal get."""

import contextlib
import os
import re
from collections.abc import Iterator

from rienda.environment.host import read_regular
from rienda.environment.repository import Repository

_SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASS", "CREDENTIAL", "CREDENTIALS")
# A name that ends in one of these says where a secret is, or what kind it is.
_ABOUT_A_SECRET = ("URL", "URI", "ENDPOINT", "HOST", "PATH", "FILE", "DIR", "NAME", "TYPE", "ALGORITHM", "PREFIX")
_EXAMPLES = ("example", "sample", "template", "dist")
_SHORTEST = 12  # anything shorter may as well be an ordinary word in the user's code


def known_secrets(
    provider_keys: dict[str, str], workspace: str | None, repository: Repository | None
) -> dict[str, str]:
    """Each value, with the name that replaces it: from the environment, the workspace's .env, and git's remotes."""
    secrets: dict[str, str] = {}
    for name, value in (*os.environ.items(), *(_dotenv(workspace) if workspace else ())):
        if "://" in value and "@" in value:
            secrets |= dict.fromkeys(filter(_looks_random, _in_addresses(value)), name)
        elif len(value) >= _SHORTEST and _names_a_secret(name) and _looks_random(value):
            secrets[value.strip()] = name
            # Line numbers and anchors come between the lines of a key, so each must be known by itself.
            secrets |= dict.fromkeys(filter(_looks_random, map(str.strip, value.splitlines())), name)
    if repository and "@" in (config := _text(os.path.join(repository.common_dir, "config"))):
        secrets |= dict.fromkeys(filter(_looks_random, _in_addresses(config)), "git remote")
    return secrets | {key.strip(): name for name, key in provider_keys.items() if len(key.strip()) >= _SHORTEST}


def _names_a_secret(name: str) -> bool:
    words = name.upper().split("_")
    public = "PUBLIC" in words or words[-1] in _ABOUT_A_SECRET
    return not public and any(word.endswith(_SECRET_WORDS) for word in words)


def _looks_random(value: str) -> bool:
    """Not a path, and not plain words: it has a digit, or capitals strewn through it."""
    if len(value.strip()) < _SHORTEST or (value.startswith(("/", "~/", "./")) and not re.search(r"[+=]", value)):
        return False
    return any(map(str.isdigit, value)) or len(re.findall(r"[a-z][A-Z]", value)) * 6 >= len(value)


def _in_addresses(text: str) -> list[str]:
    """The password of each URL, or its user if that stands alone, as a token does."""
    return re.findall(r"://(?:[^/@:\s]*+:)?([^/@\s]++)@", text)


def _dotenv(workspace: str) -> list[tuple[str, str]]:
    """What the .env files set, but for the placeholders that their examples show anyway."""
    hidden: list[tuple[str, str]] = []
    shown: list[tuple[str, str]] = []
    with contextlib.suppress(OSError):
        for file in sorted(name for name in os.listdir(workspace) if name == ".env" or name.startswith(".env.")):
            example = any(part in _EXAMPLES for part in file.split("."))
            (shown if example else hidden).extend(_assignments(_text(os.path.join(workspace, file))))
    placeholders = set(shown)
    return [pair for pair in hidden if pair not in placeholders]


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    line = r"""^[ \t]*+(?:export +)?(\w++)[ \t]*=[ \t]*(?:"([^"]*+)"|'([^']*+)'|(.*))"""
    for name, double, single, bare in re.findall(line, text, re.MULTILINE):
        yield name, double or single or bare.split(" #")[0].strip()


def _text(path: str) -> str:
    with contextlib.suppress(OSError):
        return read_regular(os.path.realpath(path), 1 << 20).decode("utf-8-sig", errors="replace")
    return ""
