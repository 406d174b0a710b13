"""Which names have come and gone in the workspace's folders: the only trace that a deleted, ignored file leaves."""

import time
from collections.abc import Iterable


class Turnover:
    """It is told of each listing that is made anyway, and looks at nothing itself."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # each folder's, joined: a large tree has too many to keep apart
        self._events: list[tuple[int, str, bool]] = []  # when a path was noticed, and whether it had appeared

    def listed(self, folder: str, names: Iterable[str]) -> None:
        now = "/".join(names)
        before, self._names[folder] = self._names.get(folder, now), now
        if before != now:
            old, new, noticed = set(before.split("/")), set(now.split("/")), time.time_ns()
            self._events += [(noticed, f"{folder}/{name}", name in new) for name in old ^ new if name]

    def dropped(self, folder: str) -> None:
        self.listed(folder, ())
        self._names.pop(folder)

    def since(self, moment_ns: int) -> dict[str, bool]:
        """Each path that has come or gone, and whether it was missing at that moment."""
        return {path: appeared for noticed, path, appeared in reversed(self._events) if noticed >= moment_ns}
