"""The policy in force: the configured one, and the rules that a person has added by answering "always"."""

import contextlib

import msgspec
from msgspec.structs import replace

from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.policy.rules import Policy, Rule
from rienda.state.store import write_private

_FORMAT = 1


class _Record(Value):
    version: int
    allow: list[str]


class Permissions:
    """With a `path`, which lies outside the workspace, the rules last from one session to the next."""

    def __init__(self, configured: Policy, workspace: str, home: str, path: str | None) -> None:
        self.configured = configured
        self._workspace, self._home, self._path = workspace, home, path
        self.remembered: list[str] = []
        self._adopt(self._stored())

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
        with contextlib.suppress(OSError, ValueError), open(self._path, "rb") as file:
            record = msgspec.json.decode(file.read(), type=_Record)
            return record.allow if record.version == _FORMAT else []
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
        self.policy = replace(self.configured, allow=(*self.configured.allow, *added))
