"""What a person or a program can ask of a factory."""

import contextlib
import re
from itertools import count
from typing import Any

from msgspec.structs import replace

from rienda import RiendaError, UsageError
from rienda.apps.factory import reviewing, rules, wording
from rienda.apps.factory.approvals import answer_request, put_label
from rienda.apps.factory.base import Base
from rienda.apps.factory.crew import Crew, remove_leftovers
from rienda.apps.factory.factory import Factory, Terminal
from rienda.apps.factory.flow import flow
from rienda.apps.factory.landing import require_open
from rienda.apps.factory.record import Chosen, Halt, Journal, Paused, Request, Started, Stood
from rienda.apps.factory.run import Run, Tightened
from rienda.apps.factory.settings import FILE_NAME, Level
from rienda.apps.factory.status import Status, pull_of, status_of
from rienda.core.errors import did_you_mean
from rienda.core.locks import holding
from rienda.forge.hosting.contract import Issue, Review

_UNATTENDED = "from a script or a pipe"


class Busy(RiendaError):
    """Another process is at work on the issue."""


async def advance(
    factory: Factory,
    issue: Issue,
    *,
    level: Level | None = None,
    kind: str | None = None,
    again: bool = False,
    terminal: Terminal | None = None,
    with_agents: bool = True,
) -> Status:
    """Takes the issue as far as it can go now, from wherever it stands."""
    journal = Journal(factory.folder, issue.key)
    with holding(journal.lock, if_taken=Busy(f"another rienda is at work on {issue.key}")):
        remove_leftovers(factory, journal)
        last = journal.last(Stood)
        if not again:
            _require_same_base(factory, journal)
        if again or not (last and last.state == "merged"):
            base = await factory.base()
            choice = await _choice(factory, base, issue, level, kind)
            if again or not journal.last(Started):
                await _start(factory, journal, base, issue, await factory.person() if terminal else "")
            if level and not terminal and rules.is_stricter(choice.in_place_of, level):
                factory.record.enable(choice.by, f"--level {level} {_UNATTENDED}", issue.key)
            _note_choice(journal, choice, factory.model if isinstance(factory.model, str) else None)
            await _pass(Run(factory, journal, base, terminal, with_agents=with_agents))
    return status_of(journal)


async def run(factory: Factory, issue: Issue, *, again: bool = False, **choices: Any) -> Status:
    """For a person who names an issue. They may have a new text in mind, and must not be told the old one's fate."""
    journal = Journal(factory.folder, issue.key)
    if not again and (start := journal.last(Started)) and wording.issue(start.issue) != wording.issue(issue):
        news = "has changed since its run began; to start from its present text, pass --again"
        if status_of(journal).state == "merged":
            raise UsageError(f"{issue.key} was merged, and {news}")
        factory.report(issue.key, f"the agents keep to the old text: the issue {news}")
    return await advance(factory, issue, again=again, **choices)


def _require_same_base(factory: Factory, journal: Journal) -> None:
    if (start := journal.last(Started)) and start.into not in ("", factory.forge.base):
        raise UsageError(
            f"{journal.key} goes into {start.into}, and not {factory.forge.base}; pass --base {start.into}"
        )


async def _pass(run: Run) -> None:
    try:
        if number := pull_of(run.journal):
            require_open(await run.forge.pull(number))
        while True:
            with contextlib.suppress(Tightened):
                await run.heed()
                _note_settings(run)
                await flow(run)
    except Halt as halt:
        run.stand(halt)
    except (RiendaError, OSError) as error:
        run.stand(Halt("error", str(error)))
        if isinstance(error, UsageError):
            raise


async def _choice(factory: Factory, base: Base, issue: Issue, level: Level | None, kind: str | None) -> rules.Choice:
    if kind and kind not in base.settings.kinds:
        known = did_you_mean(kind, base.settings.kinds) if base.settings.kinds else "it has none"
        raise UsageError(f"{FILE_NAME} has no kind {kind!r}; {known}")
    choice = rules.Choice(by=await factory.person() if level or kind else "", level=level, kind=kind)
    configured = rules.configured(base.settings, issue, choice).level
    if kind or level == "autopilot" or (level and rules.is_stricter(configured, level)):
        await factory.named_person(f"--level {level}" if level else "--kind")
    return replace(choice, in_place_of=configured)


def _note_choice(journal: Journal, choice: rules.Choice, model: str | None) -> None:
    """What was chosen holds for the passes that follow, whoever starts them."""
    before = journal.last(Chosen) or Chosen(rules.Choice(), None)
    now = Chosen(choice if choice.level or choice.kind else before.choice, model or before.model)
    if (now.choice, now.model) != (before.choice, before.model):
        journal.append(now)


def _note_settings(run: Run) -> None:
    settings, autonomy, key = run.base.settings, run.autonomy, run.issue.key
    accounts = ", ".join(
        f"{act.replace('_', ' ')} by the {getattr(settings.attribution, act)}"
        for act in settings.attribution.__struct_fields__
    )
    if autonomy.source != rules.THE_ISSUE:
        by = autonomy.by or run.start.settings_by
        run.factory.record.enable(by, f"the level {autonomy.level} ({autonomy.source})", key)
    labelling = "; the loop labels for a person who is present" if settings.label_when_present else ""
    run.factory.record.enable(run.start.settings_by, f"{accounts}{labelling}", key)


async def _start(factory: Factory, journal: Journal, base: Base, issue: Issue, by: str) -> None:
    """A pull request that is still open is taken over, so that an issue never has two."""
    if not base.checks:
        raise UsageError(
            f"only checks can give a green, and harness.toml on {factory.forge.base} has none; "
            "`rienda init` finds them, and they count once they are committed"
        )
    ours = {entry.branch for entry in journal.entries() if isinstance(entry, Started)}
    for number in count(1):
        branch = f"factory/{issue.key}" + (f".{number}" if number > 1 else "")
        pull = await factory.forge.find_pull(branch)
        if pull and pull.state == "open" and pull.base != factory.forge.base:
            raise UsageError(f"{issue.key} has a pull request into {pull.base} ({pull.link}); close that one first")
        if pull and pull.state == "open" and branch not in ours:
            raise UsageError(f"{issue.key} has a pull request from a run elsewhere ({pull.link}); close that one first")
        if pull.state == "open" if pull else branch in ours or await factory.forge.tip(branch) is None:
            break
    setter = await factory.clone.apart("log", "-1", "--format=%an", base.commit, "--", FILE_NAME)
    published = await factory.forge.tip(branch) if branch in ours else None
    journal.append(
        Started(issue, base.commit, branch, published, by, setter.strip() or "the defaults", factory.forge.base)
    )


async def approve(factory: Factory, issue: Issue, digest: str = "", note: str = "", *, typed: bool = True) -> Request:
    """Answers what the run last asked. With `digest`, only if that is what it asked. It is `typed` at a terminal."""
    person = await factory.named_person("an approval")
    _require_same_base(factory, journal := Journal(factory.folder, issue.key))
    request = status_of(journal).request if journal.last(Started) else None
    if request is None:
        raise UsageError(f"nothing of {issue.key} waits for an approval; see `rienda factory status`")
    if not request.digest.startswith(digest):
        raise UsageError(f"what waits now is not {digest}; look at it with `rienda factory status {issue.key}`")
    if not (typed or note):
        factory.record.enable(person, f"the approval of {request.digest} {_UNATTENDED}", issue.key)
    if request.phase == "merge" and not note:
        account = (await factory.base()).settings.attribution.label
        await put_label(factory, issue.key, pull_of(journal) or 0, request.digest, account, by_loop=False)
    else:
        await answer_request(factory, issue.key, request, note)
    return request


async def merge(factory: Factory, issue: Issue) -> Status:
    """It runs checks if they are due, but no agent, and it puts no label."""
    if not pull_of(Journal(factory.folder, issue.key)):
        raise UsageError(f"no run here has opened a pull request for {issue.key}")
    return await advance(factory, issue, with_agents=False)


async def review(factory: Factory, number: int) -> Review:
    pull = await factory.forge.pull(number)
    if pull.state != "open" or pull.base != factory.forge.base:
        raise UsageError(f"pull request {number} is not an open one into {factory.forge.base}")
    named = re.fullmatch(r"factory/([a-z0-9-]+)(\.\d+)?", pull.branch)
    crew = Crew(factory, Journal(factory.folder, named[1] if named else f"pull.{number}"), factory.model)
    try:
        issue = await factory.unpaused_issue(named[1]) if named else None
        return await reviewing.review(factory, crew, await factory.base(), pull, issue)
    except Halt as halt:
        raise RiendaError(f"{halt.state}: {halt.reason}") from None


async def pause(factory: Factory, reference: str | None, reason: str = "") -> Paused:
    """Anybody may stop it."""
    key = await factory.key_of(reference) if reference else ""
    factory.record_for(key).append(entry := Paused(await factory.person() or "somebody", True, key, reason))
    return entry


async def resume(factory: Factory, reference: str | None) -> Paused:
    key = await factory.key_of(reference) if reference else ""
    if not factory.pause_of(key):
        raise UsageError(f"there is no pause of {key or 'the whole factory'} to lift; see `rienda factory status`")
    factory.record_for(key).append(entry := Paused(await factory.named_person("lifting a pause"), False, key, ""))
    return entry
