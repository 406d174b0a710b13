"""The policy in force: the configured one, the session's mode, and the rules added by answering "always"."""

import contextlib

import msgspec
from msgspec.structs import replace

from rienda.core.choices import Mode
from rienda.core.errors import RiendaError, UsageError
from rienda.core.private import Versioned, read_record, write_private
from rienda.policy.rules import Policy, Rule

_FORMAT = 1
_LOOSEST_FIRST: tuple[Mode, ...] = ("auto", "ask", "listed", "read-only")


class _Record(Versioned):
    allow: list[str]


class Permissions:
    """With a `path`, which lies outside the workspace, the rules last from one session to the next."""

    def __init__(self, configured: Policy, workspace: str, home: str, path: str | None) -> None:
        self.configured = configured
        self._workspace, self._home, self._path = workspace, home, path
        self.remembered: list[str] = []
        self._chosen, self._held = configured.mode, False
        self._adopt(self._stored())

    @property
    def modes(self) -> tuple[Mode, ...]:
        """Those that the session can switch to: the configured one, and the stricter ones."""
        return _LOOSEST_FIRST[_LOOSEST_FIRST.index(self.configured.mode) :]

    @property
    def suspends_checks(self) -> bool:
        """Checks were set for a session that could write. While it cannot, they could neither run nor be satisfied."""
        return self.policy.mode == "read-only" and self.configured.mode != "read-only"

    def switch(self, mode: Mode) -> None:
        if mode not in self.modes:
            limit = f"the settings and flags allow these modes: {', '.join(self.modes)}"
            raise UsageError(f"the mode cannot be {mode!r}; {limit}")
        self._chosen = mode
        self._adopt(self.remembered)

    def hold_read_only(self, held: bool) -> None:
        """A hold outranks the mode that was switched to, which returns when the hold ends."""
        self._held = held
        self._adopt(self.remembered)

    def moved(self, configured: Policy, workspace: str, home: str) -> "Permissions":
        """The same remembered rules, for a workspace on another machine."""
        return Permissions(configured, workspace, home, self._path)

    def remember(self, rule: str) -> None:
        self._save([*self._stored(), rule])

    def revoke(self, rule: str) -> None:
        self._save([text for text in self._stored() if text != rule])

    def _stored(self) -> list[str]:
        """Read afresh before each change, because another session may have made one too."""
        if self._path is None:
            return self.remembered
        with contextlib.suppress(UsageError):
            if record := read_record(self._path, _Record, _FORMAT):
                return record.allow
        return []

    def _save(self, rules: list[str]) -> None:
        self._adopt(rules)
        try:
            if self._path:
                write_private(self._path, msgspec.json.encode(_Record(_FORMAT, self.remembered)))
        except OSError as error:
            raise RiendaError(f"{self._path} cannot be written: {error.strerror}") from None

    def _adopt(self, rules: list[str]) -> None:
        self.remembered = list(dict.fromkeys(rules))
        added = (Rule.parse(text, self._workspace, self._home) for text in self.remembered)
        configured, mode = self.configured, self._chosen
        self.policy = replace(configured, allow=(*configured.allow, *added))
        if self._held or mode != configured.mode:
            beneath = max(configured.beneath, mode if self._held else "auto", configured.mode, key=_restrains)
            self.policy = replace(self.policy, mode="read-only" if self._held else mode, beneath=beneath)


def _restrains(mode: Mode) -> int:
    """How much a mode adds to read-only, under which commands would otherwise run unasked and unlisted."""
    return {"ask": 1, "listed": 2}.get(mode, 0)
