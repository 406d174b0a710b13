"""A project's settings may tighten the harness freely. To loosen it, or to run code, takes trust in that content."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import msgspec

from rienda.core.errors import RiendaError, UsageError
from rienda.core.events import Value
from rienda.core.private import Versioned, read_record, write_private
from rienda.harness.layers import Layer
from rienda.harness.settings import Settings
from rienda.tools import roster

_FORMAT = 1
_ALWAYS_TIGHTER = {"policy.deny", "policy.ask", "policy.protected", "tools.exclude"}


class Split(Value):
    """`loosening` holds each key that needs trust, by its dotted name."""

    tightening: Layer
    loosening: dict[str, Any]


def split(project: Layer, user: Settings, sandboxed: bool) -> Split:
    """Checks need no trust only because they run in the sandbox, and only if they replace none of the user's."""
    tightening: Layer = {}
    loosening: dict[str, Any] = {}
    taken = {check.title for check in user.checks}
    for name, table in project.items():
        if name == "checks":
            safe = sandboxed and taken.isdisjoint(check.get("name") or check["run"] for check in table)
            (tightening if safe else loosening)[name] = table
            continue
        for key, value in table.items():
            if _tightens(name, key, value, user):
                tightening.setdefault(name, {})[key] = value
                continue
            loosening[f"{name}.{key}"] = value
            if (name, key) == ("tools", "roster") and (removed := _removed(value, user)):
                tightening.setdefault(name, {})[key] = [f"-{tool}" for tool in removed]
    return Split(tightening, loosening)


def _tightens(table: str, key: str, value: Any, user: Settings) -> bool:
    if table == "limits":
        current = getattr(user.limits, key)
        return current is None or bool(value <= current)
    if (table, key) == ("tools", "roster"):
        before, after = set(_roster(user)), set(roster.adjust(_roster(user), value))
        return not roster.present([*after - before]) and all(name[0] != "-" for name in before - after)
    if f"{table}.{key}" in _ALWAYS_TIGHTER:
        return True
    given = tuple(value) if isinstance(value, list) else value
    return table in ("policy", "sandbox") and given == getattr(getattr(user, table), key)


def _roster(user: Settings) -> tuple[str, ...]:
    return roster.DEFAULT if user.tools.roster is None else user.tools.roster


def _removed(change: list[str], user: Settings) -> list[str]:
    after = roster.adjust(_roster(user), change)
    dropped = [name for name in roster.present(_roster(user)) if name not in after]
    return [*dropped, *(name[1:] for name in after if name[0] == "-")]


class Trust:
    """What the person has trusted in one project. It is kept outside the workspace."""

    def __init__(self, project_data: str) -> None:
        self._path = os.path.join(project_data, "trust.json")

    def covers(self, loosening: dict[str, Any]) -> bool:
        """Whether every key has exactly the value that was trusted."""
        with contextlib.suppress(UsageError):
            if record := read_record(self._path, _Record, _FORMAT):
                return all(record.keys.get(key) == value for key, value in loosening.items())
        return False

    def grant(self, loosening: dict[str, Any]) -> None:
        with self._explained():
            write_private(self._path, msgspec.json.encode(_Record(_FORMAT, loosening)))

    def revoke(self) -> None:
        with self._explained(), contextlib.suppress(FileNotFoundError):
            os.unlink(self._path)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            folder = os.path.dirname(self._path)
            raise RiendaError(f"the answer cannot be saved in {folder}: {error.strerror}") from None


class _Record(Versioned):
    keys: dict[str, Any]
