"""What the page shows, as a log of numbered changes. A browser needs only the number of the last one that it got.

So nothing is queued for any browser. One that is slow, or comes back, reads on from its number, and skips whatever
has been replaced meanwhile.
"""

import secrets
from collections.abc import Callable
from itertools import takewhile
from typing import Any, Literal

import msgspec

from rienda.core.text import to_json
from rienda.web.events import frame

Role = Literal["control", "watch"]
Draw = Callable[[Role], dict[str, Any]]

_BATCH = 100  # changes that are drawn before the agent gets the event loop back
_BATCH_BYTES = 64 << 10  # about all that a stalled browser can keep in memory


class _Change(msgspec.Struct):
    """It is drawn when a browser first needs it, and once for each role. Without a `place` it extends its block."""

    key: str
    place: int | None
    draw: Draw
    control: bytes = b""
    watch: bytes = b""

    def drawn(self, role: Role) -> bytes:
        drawn: bytes = getattr(self, role)
        if not drawn:
            placed = {"place": self.place} if self.place else {}
            setattr(self, role, drawn := to_json({"key": self.key, **placed, **self.draw(role)}))
        return drawn


def _nothing(_: Role) -> dict[str, Any]:
    return {"html": ""}


class Board:
    def __init__(self) -> None:
        self._edition = secrets.token_hex(4)
        self._latest = 0
        self._log: dict[int, _Change] = {}
        self._places: dict[str, int] = {}  # by key, the number of its first change
        self._numbers: dict[str, list[int]] = {}  # by key, its changes that are in the log

    def put(self, key: str, draw: Draw) -> None:
        """Adds a block at the end, or replaces the one that has this key."""
        for number in self._numbers.pop(key, ()):
            del self._log[number]
        self._add(_Change(key, self._places.setdefault(key, self._latest + 1), draw))

    def remove(self, key: str) -> None:
        self.put(key, _nothing)

    def extend(self, key: str, text: str) -> None:
        """Adds plain text to the end of a block."""
        self._add(_Change(key, None, lambda _: {"more": text}))

    def after(self, cursor: str, role: Role) -> tuple[bytes, str] | None:
        """The next event for a browser that has got as far as `cursor`, and its new cursor. None if it has it all."""
        edition, _, digits = cursor.partition(":")
        known = edition == self._edition and digits.isdecimal() and len(digits) < 16
        last = int(digits) if known else 0
        changes: list[bytes] = []
        size = 0
        for number in reversed([*takewhile(last.__lt__, reversed(self._log))]):
            changes.append(change := self._log[number].drawn(role))
            size += len(change)
            if len(changes) == _BATCH or size > _BATCH_BYTES:
                break
        if not changes:
            return None
        cursor = f"{self._edition}:{number}"
        update = {"anew": not known, "behind": number < self._latest, "changes": [*map(msgspec.Raw, changes)]}
        return frame(update, cursor), cursor

    def _add(self, change: _Change) -> None:
        self._latest += 1
        self._log[self._latest] = change
        self._numbers.setdefault(change.key, []).append(self._latest)
