"""The chat over two streams: a line in for each message, and one line out."""

import asyncio
import concurrent.futures
import io
import threading
from typing import TextIO

from rienda.apps.companion.companion import Companion, Piece, Visitor
from rienda.apps.companion.reports import remembered


async def talk(companion: Companion, visitor: Visitor, source: int, out: TextIO) -> None:
    """Until the file descriptor `source` ends. /profile and /erase are the person's own, and reach no model."""
    # It is never closed: that would wait for the thread that is reading it.
    lines = io.TextIOWrapper(io.BufferedReader(io.FileIO(source, closefd=False)), "utf-8-sig", "replace")
    while line := await _next_line(lines, companion.config.options.limits.message_characters + 1):
        if line.strip():
            answer = await _answer(companion, visitor, line.removesuffix("\n"))
            print(" ".join(answer.split()), file=out, flush=True)


async def _answer(companion: Companion, visitor: Visitor, message: str) -> str:
    if message.strip() == "/erase":
        companion.erase(visitor.user)
        return companion.config.text("erased", visitor.language)
    if message.strip() == "/profile":
        known = remembered(companion, visitor)
        said = [*(f"{label}: {value}." for label, value in known.facts), *known.given]
        return " ".join(said) or companion.config.text("nothing", visitor.language)
    pieces: list[Piece] = []
    await companion.answer(visitor, message, lambda it: pieces.clear() if it.kind == "restart" else pieces.append(it))
    return "".join(piece.text if piece.kind == "text" else f" {piece.text}" for piece in pieces)


async def _next_line(lines: io.TextIOBase, most: int) -> str:
    """Of a longer line, only `most` characters are kept. The thread is one that Ctrl+C does not have to wait for."""
    result = concurrent.futures.Future[str]()
    result.set_running_or_notify_cancel()

    def read() -> None:
        line = rest = lines.readline(most)
        while rest and not rest.endswith("\n"):
            rest = lines.readline(1 << 16)
        result.set_result(line)

    threading.Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(result)
