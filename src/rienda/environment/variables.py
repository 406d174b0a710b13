"""The environment that commands get."""

import os
from collections.abc import Collection
from fnmatch import fnmatchcase

from rienda.core.boundary import Boundary
from rienda.core.globs import is_under

_PASSED = frozenset(
    """
    PATH LANG LANGUAGE TZ USER LOGNAME SHELL CI NO_COLOR VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV PYENV_ROOT
    PYENV_VERSION NVM_DIR NVM_BIN VOLTA_HOME PNPM_HOME NODE_ENV JAVA_HOME GOROOT GOPATH GOFLAGS RUSTUP_HOME
    RUSTUP_TOOLCHAIN GEM_HOME GEM_PATH CC CXX LD_LIBRARY_PATH PKG_CONFIG_PATH SSL_CERT_FILE SSL_CERT_DIR
    GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL
""".split()
)
_INTERPRETER_SETTINGS = ("PYTHONHOME", "PYTHONEXECUTABLE", "__PYVENV_LAUNCHER__")
# Nothing may wait for a person: there is no terminal.
UNATTENDED = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "true",
    "VISUAL": "true",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
}
# Nobody should be asked about a host because a tool looks for updates, or reports on its use.
QUIET = {"npm_config_update_notifier": "false", "STORYBOOK_DISABLE_TELEMETRY": "true", "NG_CLI_ANALYTICS": "false"}
QUIET |= dict.fromkeys(
    """
    DO_NOT_TRACK PIP_DISABLE_PIP_VERSION_CHECK NO_UPDATE_NOTIFIER GH_NO_UPDATE_NOTIFIER DENO_NO_UPDATE_CHECK
    CHECKPOINT_DISABLE NEXT_TELEMETRY_DISABLED NUXT_TELEMETRY_DISABLED ASTRO_TELEMETRY_DISABLED
    GATSBY_TELEMETRY_DISABLED TURBO_NO_UPDATE_NOTIFIER DOTNET_CLI_TELEMETRY_OPTOUT
""".split(),
    "1",
)


def command_environment(boundary: Boundary, private: dict[str, str], withheld: Collection[str]) -> dict[str, str]:
    """An allow-list, and `private` folders. With no boundary of ours, it is the user's own but for `withheld`."""
    if boundary.enforced:
        env = {name: value for name, value in os.environ.items() if name in _PASSED or name.startswith("LC_")}
    else:
        env = {name: value for name, value in os.environ.items() if name not in (*withheld, *_INTERPRETER_SETTINGS)}
    if boundary.origin:
        env |= {name: _in_copy(env[name], boundary) for name in ("PATH", "VIRTUAL_ENV") if name in env}
    return env | UNATTENDED | private | chosen_variables(boundary, withheld)


def _in_copy(folders: str, boundary: Boundary) -> str:
    """Where the original's `.venv` is active, the copy's own is."""
    origin, copy = boundary.origin, boundary.workspace
    return ":".join(copy + path[len(origin) :] if is_under(path, origin) else path for path in folders.split(":"))


def chosen_variables(boundary: Boundary, withheld: Collection[str]) -> dict[str, str]:
    """What `sandbox.env` passes or sets."""
    env: dict[str, str] = {}
    for item in boundary.env:
        pattern, assigned, value = item.partition("=")
        # A wildcard is never enough to pass a provider's key.
        matching = (
            name for name in os.environ if name == pattern or (name not in withheld and fnmatchcase(name, pattern))
        )
        env |= {pattern: value} if assigned else {name: os.environ[name] for name in matching}
    return env
