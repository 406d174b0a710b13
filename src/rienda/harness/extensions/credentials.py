"""Whether a text that is about to be kept holds a secret."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from rienda.environment.repository import find_repository
from rienda.harness.keys import provider_keys
from rienda.harness.secrets import known_secrets

if TYPE_CHECKING:
    from rienda.engine.setup import Setup
    from rienda.harness.extensions.api import Surroundings

_SHAPES = re.compile(
    r"""
      -----BEGIN\ [A-Z\ ]{0,30}PRIVATE\ KEY
    | \b(?:sk|rk)[-_](?=[\w-]{0,200}\d)[\w-]{20} | \b(?:gh[pousr]|github_pat|hf|npm)_[A-Za-z0-9_]{30}
    | \b(?:xox[a-z]|xapp)-[\w-]{10} | \b(?:AKIA|ASIA)[A-Z0-9]{16}\b | \bAIza[\w-]{35} | \bpypi-Ag[\w-]{30}
    | \beyJ[\w-]{10,500}\.eyJ | \bglpat-[\w-]{20}
    | ://[^/@:\s]{0,100}:(?![$<{*])[^/@\s]{3,200}@
    | (?i:password|passwd|passphrase|secret|token|api[-_\ ]?key|bearer)["'`]?(?:\ {0,3}[:=]|\ is)?\ {0,3}["'`]?
      (?<=[\ :="'`])(?![$<{/~.])(?=[^\s"'`]{0,100}\d)(?=[^\s"'`]{0,100}[a-z])[^\s"'`(]{8}
    """,
    re.VERBOSE,
)


def holds_secret(text: str, project: Surroundings | None, setup: Setup | None) -> bool:
    known = setup.secrets if setup else {}
    if project and not setup:
        repository = find_repository(project.workspace) if project.workspace else None
        known = known_secrets(provider_keys(project.settings), project.workspace, repository)
    return any(secret in text for secret in known) or _SHAPES.search(text) is not None
