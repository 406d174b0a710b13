"""Where each run stands, from its journal alone."""

from rienda.apps.factory.record import Begun, Done, Journal, Request, Started, State, Stood
from rienda.apps.factory.rules import Autonomy
from rienda.core.events import Value


class Status(Value, kw_only=True):
    """`usd` is None if a price is unknown. `operations` are for a person to run in production."""

    issue: str
    title: str
    state: State
    reason: str
    autonomy: Autonomy | None
    request: Request | None
    branch: str
    pull: int | None
    operations: tuple[str, ...]
    tokens: int
    usd: float | None


def statuses(folder: str) -> list[Status]:
    return [status_of(journal) for journal in Journal.all_in(folder) if journal.last(Started)]


def status_of(journal: Journal) -> Status:
    (start,), stood, begun = journal.attempt(Started), journal.last(Stood), journal.last(Begun)
    latest = [entry for entry in journal.entries() if isinstance(entry, Started | Begun | Stood)][-1]
    now = stood if latest is stood else None
    deliveries = [done.result for done in journal.attempt(Done) if done.step == "deliver"]
    costs = [spent.usd for spent in journal.spent]
    return Status(
        issue=journal.key,
        title=start.issue.title,
        state=now.state if now else "working",
        reason=now.reason if now else begun.step if begun else "",
        autonomy=stood.autonomy if stood else None,
        request=now.request if now else None,
        branch=start.branch,
        pull=pull_of(journal),
        operations=tuple(deliveries[-1]["operations"]) if deliveries else (),
        tokens=sum(spent.tokens for spent in journal.spent),
        usd=None if None in costs else sum(filter(None, costs)),
    )


def pull_of(journal: Journal) -> int | None:
    return next((int(done.result) for done in journal.attempt(Done) if done.step == "pull request"), None)
