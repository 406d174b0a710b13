"""The automatic reviewer, whose approval is the first key. It needs no journal, and runs none of the change's code."""

from rienda import UsageError
from rienda.apps.factory import rules, wording, workspaces
from rienda.apps.factory.base import Base
from rienda.apps.factory.crew import Crew
from rienda.apps.factory.factory import Factory
from rienda.apps.factory.results import Opinion
from rienda.forge.hosting.contract import Issue, Pull, Review


async def review(factory: Factory, crew: Crew, base: Base, pull: Pull, issue: Issue | None) -> Review:
    """A head that it has reviewed keeps that verdict: asking again must not be a way to get another."""
    forge, account = factory.forge, base.settings.attribution.approvals
    if (reviewer := await forge.identity(account)) is None:
        raise UsageError(f"reviews come from the {account}'s account, for which there is no credential here")
    if reviewer.name.casefold() == pull.author.casefold():
        raise UsageError(f"{reviewer.name} opened this pull request, so the reviewer needs another account")
    if earlier := rules.verdict_of(reviewer.name, pull.head, await forge.reviews(pull.number)):
        return earlier
    diff = await workspaces.diff_of(factory.clone, base.commit, pull.head)
    exposure = base.exposure(diff)
    if exposure.locked:
        opinion = Opinion(False, "Only a person may change these files, and merge that.", exposure.locked[:20])
    else:
        wanted = wording.issue(issue) if issue else f"{pull.title}\n\n{pull.body}"
        watch = (*exposure.sensitive, *exposure.noticed)
        opinion = await crew.ask(
            "reviewer", base, pull.head, Opinion, issue=wanted, watch=watch, diff=wording.patch(diff)
        )
    text = wording.opinion(opinion)
    await forge.review(pull.number, text, commit=pull.head, approves=opinion.approves, by=account)
    return Review(reviewer, pull.head, opinion.approves, text)
