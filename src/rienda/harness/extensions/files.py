"""The files that can start something on the host. A project's are read once: what is hashed is what runs."""

import os
from collections.abc import Iterator
from itertools import islice

from rienda.core.errors import UsageError
from rienda.environment.host import read_regular
from rienda.state.store import digest

PACKAGES = "packages"  # in the user's data folder
EXTENSIONS = ".rienda/extensions"
STARTERS = (EXTENSIONS, ".mcp.json", ".rienda/mcp.json", ".codex/config.toml", ".pi/mcp.json", ".omp/mcp.json")
LARGEST = 1 << 20
_MOST_FILES = 500


def users_starters(config: str, home: str) -> tuple[str, ...]:
    """The user's own files that define MCP servers: rienda's, Claude Code's, Codex's, Pi's and omp's."""
    return (
        f"{config}/mcp.json",
        f"{os.getenv('CLAUDE_CONFIG_DIR') or home}/.claude.json",
        f"{os.getenv('CODEX_HOME') or f'{home}/.codex'}/config.toml",
        f"{os.getenv('PI_CODING_AGENT_DIR') or f'{home}/.pi/agent'}/mcp.json",
        f"{home}/.omp/agent/mcp.json",
    )


def read_starters(workspace: str) -> tuple[dict[str, bytes], dict[str, str]]:
    """Their content, and for each the value that trust is tied to. One that cannot be read has only the latter."""
    files, values = {}, {}
    for starter in STARTERS:
        if not os.path.lexists(f"{workspace}/{starter}"):
            continue
        if len(names := list(islice(_below(workspace, starter), _MOST_FILES + 1))) > _MOST_FILES:
            raise UsageError(f"{workspace}/{starter} holds more than {_MOST_FILES} files, which nobody could review")
        for name in names:
            try:
                files[name] = read_regular(os.path.realpath(f"{workspace}/{name}"), LARGEST)
                values[name] = f"sha256:{digest(files[name])}"
            except OSError as error:
                values[name] = f"cannot be read: {error.strerror}"
    return files, values


def _below(workspace: str, starter: str) -> Iterator[str]:
    if not os.path.isdir(top := f"{workspace}/{starter}"):
        yield starter
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        yield from (os.path.relpath(f"{folder}/{name}", workspace) for name in sorted(names) if name != ".DS_Store")
