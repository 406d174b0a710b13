"""From a server's plan for a rename to the new content of each file. Nothing is written here."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from rienda import ToolError
from rienda.batteries.lsp.protocol import Position, TextEdit, WorkspaceEdit
from rienda.batteries.lsp.questions import at, with_sources
from rienda.batteries.lsp.scan import DEPENDENCIES

if TYPE_CHECKING:
    from rienda.batteries.lsp.server import Server


async def plan(server: Server, path: str, position: Position, name: str) -> dict[str, tuple[bytes, bytes]]:
    """Each file before and after. Raises ToolError unless all of the rename can be made."""
    who, workspace = server.choice.name, server.place.sandbox.boundary.workspace

    async def ask() -> dict[str, list[TextEdit]]:
        params = at(path, position) | {"newName": name}
        answer: WorkspaceEdit | None = await server.client.ask("textDocument/rename", params, WorkspaceEdit | None)
        if answer is None or answer.document_changes is None:
            return (answer.changes if answer else None) or {}
        edits = defaultdict[str, list[TextEdit]](list)
        for change in answer.document_changes:
            if change.text_document is None:
                raise _refusal(f"{who} would make, move or delete a file. Move it with bash")
            edits[change.text_document.uri] += change.edits
        return edits

    edits, sources = await with_sources(server, ask, lambda edits: edits)
    if len({file for file, _ in sources.values()}) < len(edits):
        raise _refusal(f"{who} would change a file that cannot be read here, or one file under two names")
    files = {}
    for uri, (file, source) in sources.items():
        if not Path(file).is_relative_to(workspace) or set(Path(file).relative_to(workspace).parts) & {*DEPENDENCIES}:
            raise _refusal(f"{who} would change {server.place.show(file)}, which is not the project's own")
        try:
            files[file] = source.data, source.edited(dict.fromkeys(edits[uri]))
        except ValueError as error:
            raise _refusal(f"what {who} sent for {server.place.show(file)} does not fit: {error}") from None
    if await server.changed_since_told():
        raise _refusal(f"files changed while {who} was working. Try again")
    if not (files := {file: (old, new) for file, (old, new) in files.items() if old != new}):
        raise _refusal(f"{who} found nothing there that it can rename")
    return files


def _refusal(reason: str) -> ToolError:
    return ToolError(f"Nothing was renamed: {reason}.")
