"""The agents. Each is new for its phase, with its own instructions, model role, roster and checkout."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator
from functools import partial
from math import inf
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from rienda import Agent, Answer, Event, Model, Result, RunFailed, Until, bare_agent
from rienda.apps.factory import workspaces
from rienda.apps.factory.base import Base
from rienda.apps.factory.factory import Factory
from rienda.apps.factory.purse import Share
from rienda.apps.factory.record import Halt, Journal, Spent
from rienda.apps.factory.results import Rework
from rienda.core.copy import Copy
from rienda.core.locks import try_lock
from rienda.core.private import make_private_folders
from rienda.core.text import to_json
from rienda.state.journal import new_id

T = TypeVar("T")
Role = Literal["frame", "design", "build", "test", "security", "deliver", "reviewer"]

_PROMPTS = Path(__file__).with_name("prompts")
_LOOKING = ("read", "grep", "ls")
_ROSTERS: dict[Role, tuple[str, ...]] = {
    "frame": _LOOKING,
    "design": _LOOKING,
    "build": ("read", "write", "edit", "bash"),
    "test": ("read", "bash"),
    "security": _LOOKING,
    "deliver": (),
    "reviewer": _LOOKING,
}
_NOBODY = Answer(False, "Nobody is here to ask. Do without it.")


class Crew:
    """What it spends goes into `journal`. The keywords of a task are its material, which the model gets as data."""

    def __init__(self, factory: Factory, journal: Journal, model: str | Model | None) -> None:
        self._factory, self._journal, self._model = factory, journal, model

    async def ask(self, role: Role, base: Base, commit: str, output: type[T], **material: object) -> T:
        """Whatever the agent writes is thrown away."""
        async with contextlib.AsyncExitStack() as stack:
            made = await stack.enter_async_context(self._checkout(role, base, commit)) if _ROSTERS[role] else None
            agent = await stack.enter_async_context(self._agent(role, base, made.copy if made else None))
            try:
                return await agent.run(_task(material), output=output)
            except RunFailed as failure:
                raise _halt(role, failure.result) from None

    async def build(self, base: Base, rework: Rework, message: str, **material: object) -> str:
        """Returns the commit. What the builder says of it, and how its own checks went, counts for nothing."""
        async with self._checkout("build", base, rework.start) as made:
            async with self._agent("build", base, made.copy) as agent:
                result = await agent.run(_task({**material, "to_mend": rework.notes}), until=Until(base.checks))
            if result.status not in ("verified", "failed"):
                raise _halt("build", result)
            return await made.commit(message, rework.parents)

    @contextlib.asynccontextmanager
    async def _checkout(self, role: Role, base: Base, commit: str) -> AsyncIterator[workspaces.Checkout]:
        runs_commands = "bash" in _ROSTERS[role]
        async with self._factory.checkouts.of(commit, read_only=not runs_commands) as made:
            if runs_commands:
                await workspaces.prepare(base, made.copy)
            yield made

    @contextlib.asynccontextmanager
    async def _agent(self, role: Role, base: Base, workspace: Copy | None) -> AsyncIterator[Agent]:
        """It takes no extension, server or memory from the person's setup: any of them might hold a token."""
        own = (base.guarded if role == "build" else base.project).settings
        settings = msgspec.json.decode(to_json(own)) | {"checks": [], "tools": {"exclude": own.tools.exclude}}
        if "bash" not in _ROSTERS[role]:
            settings["policy"]["mode"] = "read-only"
        model = role if role in own.roles and isinstance(self._model, str | None) else self._model
        transcript = os.path.join(self._factory.folder, "sessions", self._journal.key, f"{new_id()}-{role}.jsonl")
        make_private_folders(os.path.dirname(transcript))
        async with contextlib.AsyncExitStack() as stack:
            share = stack.enter_context(self._factory.purse.share())
            for_the_issue = (base.settings.usd or inf) - sum(spent.usd or 0 for spent in self._journal.spent)
            if (usd := min(share.usd, for_the_issue, own.limits.usd or inf)) <= 0:
                raise Halt("limit", "the budget is spent")
            settings["limits"]["usd"] = None if usd == inf else usd
            stack.push_async_callback(asyncio.to_thread, shutil.rmtree, f"{transcript}.files", ignore_errors=True)
            opening = bare_agent(
                model,
                instructions=_instructions(role, base.guidance),
                settings=settings,
                durable=False,  # a phase that is cut short starts again
                tracked=role == "build",
                workspace=workspace,
                tools=_ROSTERS[role],
                journal=transcript,
                approver=lambda _: _NOBODY,
            )
            agent = await stack.enter_async_context(opening)
            agent.subscribe(partial(self._charge, share))
            yield agent

    def _charge(self, share: Share, event: Event) -> None:
        """Each request is recorded as it ends, so a crash does not make a budget forget."""
        if not isinstance(event, Result) and (usage := getattr(event, "usage", None)):
            share.spent += usage.cost or 0.0
            self._journal.append(Spent(usage.cost, usage.prompt + usage.output), sync=False)


def remove_leftovers(factory: Factory, journal: Journal) -> None:
    """The snapshots of agents that were killed. It is for whoever holds the issue's lock."""
    for files in Path(factory.folder, "sessions", journal.key).glob("*.jsonl.files"):
        if not files.name.endswith("-reviewer.jsonl.files") or _has_ended(files.with_suffix("")):
            shutil.rmtree(files, ignore_errors=True)


def _has_ended(transcript: Path) -> bool:
    """`factory review` does not take the issue's lock, but its agent holds that of its own journal."""
    try:
        with transcript.open("rb") as file:
            return try_lock(file.fileno())
    except OSError:
        return False


def _instructions(role: Role, guidance: str) -> str:
    parts = [(_PROMPTS / f"{name}.md").read_text(encoding="utf-8").strip() for name in (role, "everyone")]
    return "\n\n".join([*parts, *([f"The project's own instructions:\n\n{guidance}"] if guidance else [])])


def _task(material: dict[str, object]) -> str:
    """A tag's name is new each time, so that no text can close the one that it stands in."""
    salt = os.urandom(4).hex()
    texts = {name: value if isinstance(value, str) else to_json(value).decode() for name, value in material.items()}
    return "\n\n".join(f"<{name}-{salt}>\n{texts[name]}\n</{name}-{salt}>" for name in texts if material[name])


def _halt(role: Role, result: Result) -> Halt:
    return Halt("limit" if result.status == "limit" else "error", f"the {role} agent stopped: {result.reason}")
