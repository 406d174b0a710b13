"""What a list of sessions shows of each. Only the first lines of a journal are read, so its size does not matter."""

import contextlib
import os
from itertools import islice

import msgspec

from rienda.core.entries import Header
from rienda.core.events import Value
from rienda.core.messages import UserMessage
from rienda.core.text import inert, one_line
from rienda.state.store import Store

_OPENING_LINES = 50  # of a journal, among which its first prompt is looked for
_read_opening = msgspec.json.Decoder(Header | UserMessage).decode


class SessionSummary(Value):
    """`prompt` is the start of the first one. `forked_from` is the session that this one was copied from."""

    id: str
    name: str
    prompt: str
    modified: float
    forked_from: str | None


def summaries(store: Store) -> list[SessionSummary]:
    """Newest first."""
    found = []
    for path in store.sessions():
        with contextlib.suppress(OSError):
            found.append(_summary(path, store))
    return found


def _summary(path: str, store: Store) -> SessionSummary:
    session, prompt, parent = os.path.basename(path).removesuffix(".jsonl"), "", None
    with open(path, "rb", buffering=1 << 14) as file:
        modified = os.fstat(file.fileno()).st_mtime
        for line in islice(file, _OPENING_LINES):
            try:
                entry = _read_opening(line) if line.startswith((b'{"type":"session"', b'{"type":"user"')) else None
            except (ValueError, RecursionError):
                continue
            if isinstance(entry, Header) and entry.forked_from:
                parent = entry.forked_from[-1]
            elif isinstance(entry, UserMessage) and entry.source == "person":
                prompt = inert(one_line(entry.text, 300))
                break
    return SessionSummary(session, store.name(session), prompt, modified, parent)
