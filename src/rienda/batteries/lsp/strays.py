"""TypeScript's server searches only the projects of open files, and a file that no tsconfig lists is its own."""

from __future__ import annotations

import contextlib
import os
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from rienda import ToolError
from rienda.batteries.lsp.diagnostics import is_typescript
from rienda.batteries.lsp.table import language

if TYPE_CHECKING:
    from rienda import CallContext, ExtensionAPI
    from rienda.batteries.lsp.server import Server

_MOST_FILES = 300
_SEARCH = "-c core.fsmonitor=false -c grep.fullName=false grep --no-index --exclude-standard --no-color -lzwFI".split()


@contextlib.asynccontextmanager
async def shown(server: Server, name: str, path: str, api: ExtensionAPI, call: CallContext) -> AsyncIterator[str]:
    """Meanwhile the files that hold `name` are open, the nearest to `path` first. Gives a note if not all are."""
    client = server.client
    files = await _holding(name, server, api, call) if is_typescript(client) else []
    others = sorted(set(files) - set(client.shown), key=lambda file: (-len(os.path.commonpath((file, path))), file))
    try:
        for file in others[:_MOST_FILES]:
            with contextlib.suppress(ToolError):
                await server.open(file)
        rest = len(others[_MOST_FILES:])
        yield f"\n[{rest} more files hold {name}. They were searched only if this tsconfig lists them.]" * bool(rest)
    finally:
        for file in client.shown.keys() & others:
            client.forget(file)


async def _holding(name: str, server: Server, api: ExtensionAPI, call: CallContext) -> list[str]:
    """The server's files that git does not ignore."""
    root, entry = server.choice.root, server.choice.entry
    if (git := call.place.sandbox.program("git")) is None:
        return []
    argv = [git, *_SEARCH, "-e", name, "--", ".", ":(exclude,glob)**/node_modules/**"]
    async with api.spawn(argv, cwd=root, call=call, read_only=True) as search:
        names = os.fsdecode(await search.stdout.read()).split("\0")
    return [f"{root}/{file}" for file in names if language(entry, file) and not os.path.islink(f"{root}/{file}")]
