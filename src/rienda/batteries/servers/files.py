"""The files and programs of a project, as its sandbox sees them."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from rienda import ToolError

if TYPE_CHECKING:
    from rienda import Place

_LARGEST_SOURCE = 8 << 20
_PROGRAM_FOLDERS = (".venv/bin", "venv/bin", "node_modules/.bin")


def folders_up(start: str, workspace: str) -> list[str]:
    """`start`, and each folder above it as far as the workspace."""
    return [str(folder) for folder in (Path(start), *Path(start).parents) if folder.is_relative_to(workspace)]


def find_program(name: str, start: str, place: Place) -> str | None:
    """The word that runs it from the working folder. The project's own environment comes before PATH."""
    if "/" in name:
        return name if shutil.which(os.path.join(place.cwd, name)) else None
    for folder in folders_up(start, place.sandbox.boundary.workspace):
        for programs in _PROGRAM_FOLDERS:
            if path := shutil.which(os.path.join(folder, programs, name)):
                return place.show(path)
    return name if shutil.which(name) else None


def require_here(place: Place) -> None:
    if place.sandbox.boundary.elsewhere:
        raise ToolError("This tool does not work where the workspace is on another machine.")


async def read_source(path: str, place: Place) -> bytes:
    """A server may name any resolved path, so the sandbox does the reading. Raises ToolError."""
    sandbox, shown = place.sandbox, place.show(path)
    if sandbox.boundary.hides(path):
        raise ToolError(f"{shown} is hidden from the model, or outside what may be read.")
    try:
        async with sandbox.worker(sandbox.boundary) as worker:
            window = await worker.read(path, _LARGEST_SOURCE)
    except OSError as error:
        raise ToolError(f"{shown}: {error.strerror}.") from None
    if not window.reaches_end:
        raise ToolError(f"{shown} is over {_LARGEST_SOURCE >> 20} MB.")
    if b"\0" in window.data:
        raise ToolError(f"{shown} is binary or UTF-16.")
    return window.data
