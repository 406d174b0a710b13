"""Where each feature stands, as features.status.json records it. A pass is only ever taken from a command's result."""

import contextlib
from datetime import UTC, datetime
from typing import Literal

import msgspec
from msgspec.structs import replace

from rienda.core.errors import RiendaError, UsageError, did_you_mean
from rienda.core.events import Value
from rienda.core.locks import holding
from rienda.core.private import make_private_folders
from rienda.core.text import from_json, scrub
from rienda.harness.project import Project
from rienda.harness.tryout import Tried
from rienda.repo.features import listing
from rienda.repo.features.listing import Feature
from rienda.repo.files import read_text, root_of, write_text

STATUS = "features.status.json"
_VERSION = 1

Status = Literal["not_started", "in_progress", "blocked", "passing", "failing"]


class Standing(Value, omit_defaults=True):
    """It is "failing" if it passed and no longer does, and "blocked" if work on it ended before it passed."""

    status: Status
    since: str = ""
    command: str = ""  # that was last run for it
    reason: str = ""  # why it does not pass
    output: str = ""  # the last lines of that failure
    session: str = ""
    excused: tuple[str, ...] | None = None  # the project's checks that failed before its first session


class _Record(Value):
    version: int
    features: dict[str, Standing] = {}  # noqa: RUF012
    last_session: tuple[str, ...] = ()  # its evidence, as lines of Markdown


class Board:
    """The list and the standings, as they were when it was made. Each change is written at once."""

    def __init__(self, project: Project) -> None:
        self.project, self.root = project, root_of(project)
        self.features = listing.load(self.root)
        record = _read(self.root)
        self._standings, self.last_session = dict(record.features), record.last_session

    def named(self, name: str) -> Feature:
        if found := next((feature for feature in self.features if feature.id == name), None):
            return found
        others = did_you_mean(name, (feature.id for feature in self.features)) if self.features else "the list is empty"
        raise UsageError(f"there is no feature {name!r}; {others}")

    def standing(self, feature: Feature) -> Standing:
        """A pass holds for the command that earned it, and for no other."""
        standing = self._standings.get(feature.id, Standing("not_started"))
        if standing.status == "passing" and standing.command != feature.verify:
            return Standing("not_started", reason="Its command has changed since it passed")
        return standing

    def having(self, *statuses: Status) -> list[Feature]:
        return [feature for feature in self.features if self.standing(feature).status in statuses]

    def obstacle(self, feature: Feature) -> str:
        """Why work on it cannot start, if it cannot."""
        if feature.hold:
            return f"on hold: {feature.hold}"
        unmet = [name for name in feature.needs if self.standing(self.named(name)).status != "passing"]
        return f"waiting for {', '.join(unmet)}" if unmet else ""

    def ready(self) -> list[Feature]:
        """In the order of work: the active one, those that broke, the new ones, and those that were given up on."""
        order: tuple[Status, ...] = ("in_progress", "failing", "not_started", "blocked")
        return [feature for status in order for feature in self.having(status) if not self.obstacle(feature)]

    def activate(self, feature: Feature, excused: tuple[str, ...] | None = None) -> list[Feature]:
        """Any other that was active is set aside. Returns those, and then this one."""
        others = [other for other in self.having("in_progress") if other != feature]
        for other in others:
            reason = f"It was set aside for {feature.id}"
            self._standings[other.id] = replace(self.standing(other), status="blocked", since=now(), reason=reason)
        before = self.standing(feature)
        excused = before.excused if excused is None else excused
        self._put(feature, replace(before, status="in_progress", since=now(), excused=excused))
        return [*others, feature]

    def record(self, feature: Feature, tried: Tried, session: str = "") -> bool:
        """Takes the result of its command. Returns whether the status has changed."""
        before = self.standing(feature)
        status: Status = "passing" if tried.passed else "failing" if before.status == "passing" else before.status
        since = before.since if status == before.status else now()
        output, excused = ("", None) if tried.passed else (tried.output, before.excused)
        session = session or before.session
        self._put(feature, Standing(status, since, feature.verify, tried.reason, output, session, excused))
        return status != before.status

    def leave(
        self, feature: Feature, status: Literal["blocked", "in_progress"], reason: str, output: str, session: str
    ) -> None:
        """A session has ended, and the feature does not pass."""
        self._put(
            feature, Standing(status, now(), feature.verify, reason, output, session, self.standing(feature).excused)
        )

    def save(self) -> None:
        """Writes over whatever the file holds now."""
        listed = {f.id: self._standings[f.id] for f in self.features if f.id in self._standings}
        record = _Record(_VERSION, listed, self.last_session)
        encoded = msgspec.json.encode(scrub(msgspec.to_builtins(record)))
        write_text(self.root, STATUS, msgspec.json.format(encoded).decode() + "\n")

    def _put(self, feature: Feature, standing: Standing) -> None:
        if self._standings.get(feature.id) != standing:
            self._standings[feature.id] = standing
            self.save()


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def exclusively(project: Project) -> contextlib.AbstractContextManager[None]:
    """One process at a time works on a project's features."""
    try:
        make_private_folders(project.data)
    except OSError as error:
        raise UsageError(f"rienda cannot keep its data in {project.data}: {error.strerror}") from None
    busy = RiendaError("another `rienda features` is at work here, and one feature is active at a time")
    return holding(f"{project.data}/features.lock", if_taken=busy)


def _read(root: str) -> _Record:
    if (text := read_text(root, STATUS)) is None:
        return _Record(_VERSION)
    try:
        document = msgspec.convert(from_json(text.removeprefix("\ufeff")), dict)
        if document.get("version") != _VERSION:
            raise UsageError(f"{STATUS} has version {document.get('version')!r}, and this rienda reads {_VERSION}")
        return msgspec.convert(document, _Record)
    except ValueError as error:
        raise UsageError(
            f"{STATUS} is damaged ({error}); delete it, and `rienda features verify` rebuilds it"
        ) from None
