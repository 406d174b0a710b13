"""The levels, the floor and the two keys. The same facts always give the same verdict."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from rienda.apps.factory.exposure import Exposure
from rienda.apps.factory.results import Risks
from rienda.apps.factory.settings import FILE_NAME, FactorySettings, Level
from rienda.core.events import Value
from rienda.forge.hosting.contract import Actor, Ci, Comment, Issue, Label, Review

WATCH_LABEL, MERGE_LABEL, PAUSE_LABEL = "factory", "factory:merge", "factory:paused"
THE_ISSUE = "the issue"
LEVELS: tuple[Level, ...] = get_args(Level)

Phase = Literal["frame", "design", "build", "test", "security", "deliver"]
Obstacle = Literal["risks", "locked", "green", "security", "clearance", "draft", "ci", "changes", "review", "label"]

_APPROVED_BY_A_PERSON: dict[Level, tuple[Phase, ...]] = {
    "manual": get_args(Phase),
    "supervised": ("design", "security"),
    "reviewed": ("security",),
    "autopilot": ("security",),
}
_CLAIM = re.compile(r"(?im)^[^\w\n]*(level|kind)[^\w\n]*[:=][^\w\n]*([\w-]+)")
_ANSWER = re.compile(r"/(?:approve +(\w+)|revise +(\w+)\s+(\S.*))", re.DOTALL)


class Choice(Value, kw_only=True):
    """What the person `by` said on the command line, while the settings gave `in_place_of`."""

    by: str = ""
    level: Level | None = None
    kind: str | None = None
    in_place_of: Level = "manual"


class Autonomy(Value):
    level: Level
    by: str
    source: str


def autonomy(settings: FactorySettings, issue: Issue, choice: Choice, asked: Iterable[Autonomy] = ()) -> Autonomy:
    """People grant a level: for the repository, for a kind of work, or for this run. The issue can only tighten it.

    `asked` is what earlier versions of the issue asked for.
    """
    granted = configured(settings, issue, choice)
    if choice.level:
        chosen = Autonomy(choice.level, choice.by, "--level")
        may_loosen = choice.by and not is_stricter(granted.level, choice.in_place_of)
        granted = chosen if may_loosen else _strictest([granted, chosen])
    return _strictest([granted, *asked, *asked_by(issue, settings)])


def configured(settings: FactorySettings, issue: Issue, choice: Choice) -> Autonomy:
    """What factory.toml says of this work. Only a person with the right can say that it is of a kind."""
    vouched = [value for key, value in _claims(x.name for x in issue.labels if x.by.has_right) if key == "kind"]
    named = [choice.kind.lower(), *vouched] if choice.kind and choice.by else vouched
    source = "the defaults" if settings == FactorySettings() else FILE_NAME
    return _strictest(_of_kinds(settings, named) or [Autonomy(settings.level, settings.by, source)])


def asked_by(issue: Issue, settings: FactorySettings) -> list[Autonomy]:
    claims = _claims([issue.title, issue.body, *(label.name for label in issue.labels)])
    levels = [Autonomy(level, "", THE_ISSUE) for level in LEVELS if ("level", level) in claims]
    return [*levels, *_of_kinds(settings, [value for key, value in claims if key == "kind"])]


def is_stricter(level: Level, than: Level) -> bool:
    return LEVELS.index(level) < LEVELS.index(than)


def _of_kinds(settings: FactorySettings, names: Sequence[str]) -> list[Autonomy]:
    kinds = ((name, grant) for name, grant in settings.kinds.items() if name.lower() in names)
    return [Autonomy(grant.level, grant.by, f"{FILE_NAME}, for {name}") for name, grant in kinds]


def _claims(texts: Iterable[str]) -> list[tuple[str, str]]:
    return _CLAIM.findall("\n".join(texts).lower())


def _strictest(options: Sequence[Autonomy]) -> Autonomy:
    return min(options, key=lambda option: LEVELS.index(option.level))


def needs_approval(level: Level, phase: Phase) -> bool:
    return phase in _APPROVED_BY_A_PERSON[level]


def may_build(risks: Risks | None) -> bool:
    return risks is not None and all(getattr(risks, name).reason.strip() for name in Risks.__struct_fields__)


class Answer(Value):
    """With a `note`, the work goes back."""

    by: str
    note: str = ""


def answer_to(digest: str, comments: Sequence[Comment]) -> Answer | None:
    """The last word of a person with the right. It is a whole comment, so no quotation is ever one."""
    for comment in reversed(comments):
        said = _ANSWER.fullmatch(comment.text.strip())
        if said and digest in (said[1], said[2]) and comment.by.has_right and not comment.edited:
            return Answer(comment.by.name, said[3] or "")
    return None


class Evidence(Value, kw_only=True):
    """About a pull request at `head`. Each `…_on` is the commit for which that is so."""

    head: str
    author: str
    reviewer: str
    risks: Risks | None
    exposure: Exposure
    green_on: str | None
    secure_on: str | None = None
    cleared_on: str | None = None
    draft: bool = False
    ci: Ci = Ci()
    reviews: tuple[Review, ...] = ()
    label: Label | None = None


def obstacles(evidence: Evidence) -> list[Obstacle]:
    """What stands in the way of a merge. No level is among the arguments, so none can lower it."""
    head, label, sensitive = evidence.head, evidence.label, bool(evidence.exposure.sensitive)
    review = verdict_of(evidence.reviewer, head, evidence.reviews)
    separate = evidence.reviewer.casefold() != evidence.author.casefold()
    latest = {review.by.name: review for review in evidence.reviews if review.by.has_right}
    met: dict[Obstacle, bool] = {
        "risks": may_build(evidence.risks),
        "locked": not evidence.exposure.locked,
        "green": evidence.green_on == head,
        "security": not sensitive or evidence.secure_on == head,
        "clearance": not sensitive or evidence.cleared_on == head,
        "draft": not evidence.draft,
        "ci": evidence.ci.state in ("none", "passed"),
        "changes": all(review.approves for review in latest.values()),
        "review": separate and review is not None and review.approves,
        "label": label is not None and label.by.has_right and label.commit == head,
    }
    return [name for name, holds in met.items() if not holds]


def speaks_for_a_person(actor: Actor, settings: FactorySettings) -> bool:
    """A reviewer's account may look like a person's. It would then hold both keys."""
    is_the_reviewer = actor.name.casefold() == settings.reviewer.casefold()
    return actor.has_right and (not is_the_reviewer or settings.attribution.approvals == "person")


def verdict_of(reviewer: str, head: str, reviews: Sequence[Review]) -> Review | None:
    """Their latest review, if it is of `head`."""
    own = [review for review in reviews if review.by.name.casefold() == reviewer.casefold()]
    return own[-1] if own and own[-1].commit == head else None


def loop_may_label(level: Level, setting: bool | None, present: bool, evidence: Evidence) -> bool:
    """Only for a person who is present, only as the last thing missing, and only where nothing calls for their eyes."""
    enabled = level == "autopilot" if setting is None else setting
    return enabled and present and evidence.exposure == Exposure() and obstacles(evidence) == ["label"]
