"""The parts of GitHub's replies that are read. githubkit's models want every field, and older servers lack some."""

from datetime import datetime
from typing import Any, Literal

from rienda.core.events import Value


class User(Value):
    login: str
    type: str


GHOST = User("ghost", "Deleted")


class Permission(Value):
    permission: str


class App(Value):
    slug: str


class Installation(Value):
    id: int


class Minted(Value):
    token: str


class Repository(Value):
    id: int
    full_name: str
    html_url: str
    clone_url: str
    default_branch: str
    allow_merge_commit: bool = True
    allow_squash_merge: bool = True
    allow_rebase_merge: bool = True


class Target(Value):
    sha: str


class Reference(Value):
    object: Target


class Push(Value):
    after: str
    timestamp: datetime


class Label(Value):
    name: str


class Event(Value):
    event: str
    created_at: datetime
    actor: User | None = None
    label: Label | None = None


class Issue(Value):
    """A pull request is an issue too, and has `pull_request`."""

    number: int
    title: str
    state: str
    state_reason: str | None = None
    body: str | None = None
    labels: tuple[Label, ...] = ()
    pull_request: dict[str, Any] | None = None


class Comment(Value):
    user: User | None
    created_at: datetime
    updated_at: datetime
    body: str = ""


class Home(Value):
    id: int


class Side(Value):
    ref: str
    sha: str
    label: str | None
    repo: Home | None


class Pull(Value):
    """A list leaves out `mergeable`, and it is null while GitHub works it out."""

    number: int
    html_url: str
    state: str
    title: str
    body: str | None
    user: User | None
    head: Side
    base: Side
    merged_at: datetime | None
    labels: tuple[Label, ...] = ()
    draft: bool = False
    mergeable: bool | None = None
    stack: dict[str, Any] | None = None


class Review(Value):
    user: User | None
    state: str
    body: str
    commit_id: str | None
    submitted_at: datetime | None = None


class CheckRun(Value):
    id: int
    name: str
    conclusion: str | None


class CheckRuns(Value):
    check_runs: tuple[CheckRun, ...]


class Status(Value):
    context: str
    state: str


class Statuses(Value):
    statuses: tuple[Status, ...]


class MergeDetails(Value):
    message: str
    uuid: str = ""


class Merge(Value):
    status: Literal["pending", "merged", "enqueued", "failed"]
    details: MergeDetails
