"""What the file tools share: their path, their errors, and the one way in which a file is replaced."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING

from rienda.core.effects import Read, Write
from rienda.tools.contract import CallContext, Output, Replaced, ToolError

if TYPE_CHECKING:
    from rienda.environment.link import FileWindow, Worker

PATH_ALIASES = {"file_path": "path", "filePath": "path", "file": "path"}
REDACTED = "[redacted by rienda:"


def is_binary(data: bytes) -> bool:
    """As git decides it. UTF-16 counts."""
    return b"\0" in data[:8_000]


def judged_path(call: CallContext) -> str:
    """The resolved path that the gate passed. Resolving it again could give another."""
    return next(effect.target.path for effect in call.effects if isinstance(effect, Read | Write))


@contextlib.asynccontextmanager
async def opened(call: CallContext) -> AsyncIterator[tuple[Worker, str]]:
    """The worker and the call's path. The worker's failures become errors that the model can act on."""
    path = judged_path(call)
    async with call.files() as worker:
        try:
            yield worker, path
        except OSError as error:
            shown = call.place.show(path)
            if error.errno == errno.ENOENT:
                raise ToolError(f"{shown} does not exist.{await _closest(worker, path, call)}") from None
            if error.errno == errno.EISDIR:
                names = "\n".join(await visible_names(worker, path, call))
                raise ToolError(f"{shown} is a folder, not a file. It holds:\n{names}") from None
            raise ToolError(f"{shown}: {error.strerror}.") from None


async def visible_names(worker: Worker, folder: str, call: CallContext) -> list[str]:
    """What a folder holds, but for what is hidden from the model. The names of folders end in a slash."""
    names = await worker.list_folder(folder)
    return [name for name in names if not call.boundary.hides(os.path.join(folder, name.removesuffix("/")))]


async def _closest(worker: Worker, path: str, call: CallContext) -> str:
    from difflib import get_close_matches

    # Models invent the start of a path more often than its end.
    parts = path.split("/")
    folders = [os.path.dirname(path), *(os.path.join(call.place.cwd, *parts[at:-1]) for at in range(1, len(parts)))]
    for folder in dict.fromkeys(folders):
        with contextlib.suppress(OSError):
            if near := get_close_matches(parts[-1], await visible_names(worker, folder, call), n=1, cutoff=0.7):
                return f" Did you mean {call.place.show(os.path.join(folder, near[0]))}?"
    return ""


async def read_whole(worker: Worker, path: str, call: CallContext) -> FileWindow:
    window = await worker.read(path, call.limits.file_mb << 20)
    if not window.reaches_end:
        raise ToolError(f"{call.place.show(path)} is over {call.limits.file_mb} MB (limits.file_mb). Use bash.")
    return window


async def replace_content(
    worker: Worker, path: str, old: FileWindow | None, content: bytes, report: Sequence[str], *, known: bool = True
) -> Output:
    """Writes the file, and adds to `report` any syntax that this broke. `known`: the model knows all of it now."""
    from rienda.tools.syntax import regression

    before = old.data if old else None
    if content.count(REDACTED.encode()) > (before or b"").count(REDACTED.encode()):
        raise ToolError("The new text holds a redaction mark, which would replace a secret. Edit around that line.")
    warning = regression(path, before, content)
    signature = await worker.write(path, content, old.signature if old else None)
    seen = ((path, signature),) if known else ()
    return Output("\n".join(filter(None, (*report, warning))), seen=seen, replaced=(Replaced(path, before, content),))
