"""What a child takes from its parent: the policy, the tools with their guards, the model, and a place for its files."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from rienda.core.choices import Mode
from rienda.core.entries import Header
from rienda.core.errors import UsageError
from rienda.core.events import Listener
from rienda.core.globs import is_wild
from rienda.engine.permissions import Permissions
from rienda.engine.registry import Registry
from rienda.engine.session import Session
from rienda.engine.setup import Setup
from rienda.harness.boundaries import build_boundary, build_policy
from rienda.harness.children.choices import Chosen
from rienda.harness.extensions.batteries import DORMANT
from rienda.harness.folders import home_folder
from rienda.harness.options import Options
from rienda.harness.roles import Roles
from rienda.models.contract import Model
from rienda.policy.rules import Policy, Rule
from rienda.state.journal import VERSION, Journal, new_id
from rienda.state.store import Store
from rienda.tools import roster
from rienda.tools.contract import Place, Tool


class Inherited(Permissions):
    """The parent's policy as it stands at each call. With `moved_to`, the paths of its rules start from that copy."""

    def __init__(self, parent: Permissions, read_only: bool, moved_to: str | None) -> None:
        self.configured, self.remembered = parent.configured, []
        self._parent, self._held, self._moved_to = parent, read_only, moved_to
        self._derived: tuple[Policy, Policy] | None = None

    @property
    def policy(self) -> Policy:  # type: ignore[override]
        theirs = self._parent.policy
        if self._derived is None or self._derived[0] is not theirs:
            self._derived = theirs, self._derive(theirs)
        return self._derived[1]

    def remember(self, rule: str) -> None:
        self._parent.remember(rule)

    def revoke(self, rule: str) -> None:
        self._parent.revoke(rule)

    def switch(self, mode: Mode) -> None:
        raise UsageError("a child has no mode of its own to switch: it follows its parent's")

    def _derive(self, policy: Policy) -> Policy:
        if folder := self._moved_to:
            allow, ask, deny = (
                tuple(Rule.parse(rule.text, folder, home_folder()) for rule in rules)
                for rules in (policy.allow, policy.ask, policy.deny)
            )
            policy = replace(policy, allow=allow, ask=ask, deny=deny)
        if self._held and policy.mode != "read-only":  # what the parent's mode asks about is still asked about
            policy = replace(policy, mode="read-only", beneath=policy.mode)
        return policy


class ChildStore(Store):
    """Its artifacts lie among the parent's, which the sandboxes of both can read."""

    def __init__(self, parent: Session) -> None:
        super().__init__(parent.store.folder)
        self._artifacts = parent.store.artifacts(parent.journal.id)

    def artifacts(self, session: str) -> str:
        return self._artifacts


def child_session(parent: Session, workspace: str | None, call_id: str, listeners: list[Listener]) -> Session:
    """Its journal is kept if the parent's is, in a folder that no list of sessions looks into."""
    header = Header(version=VERSION, id=new_id(), workspace=workspace, parent_call=call_id or None)
    folder = os.path.join(parent.store.folder, "children", parent.journal.id)
    path = os.path.join(folder, f"{header.id}.jsonl") if parent.journal.path else None
    return Session(Journal(header, path), ChildStore(parent), listeners)


async def another_connection(setup: Setup, options: Options) -> Place:
    """To the machine that the parent works on."""
    from rienda.harness.elsewhere import reach

    settings, workspace, session = options.settings, options.workspace or "/", setup.session
    host = build_boundary(settings, build_policy(settings, workspace), workspace, None, (), ())
    return (await reach(settings, host, options.cwd or workspace, [session.store.artifacts(session.journal.id)]))[1]


async def child_model(parent: Setup, roles: Roles, chosen: Chosen) -> Model:
    model = None if chosen.model is None else await roles.open(chosen.model)
    for role in chosen.roles:
        model = model or await parent.role(role)
    if model and model.tariff is None and parent.limits.usd is not None:  # a goal can set one that the settings lack
        raise UsageError(f"the spend limit cannot be kept, because the price of {model.name} is unknown")
    return model or parent.model


async def child_registry(parent: Setup, session: Session, chosen: Chosen, excluded: Iterable[str]) -> Registry:
    """No extension is set up again. The child borrows tools that the parent's model could call, and all its guards."""
    theirs = parent.registry
    # A battery that keeps records has its state in the parent's journal.
    patterns = (*excluded, *chosen.exclude, *(tool for row in DORMANT.values() if row.records for tool in row.tools))
    registry = Registry(session, patterns)
    for hook in ("stream", "tool_call", "tool_result"):
        registry.hooks.handlers[hook] = theirs.hooks.handlers[hook]

    def lent(tools: Iterable[Tool[Any]]) -> list[Tool[Any]]:
        return [tool for tool in roster.exclude(tools, patterns) if not chosen.isolated or _stays_in_a_copy(tool)]

    async def long_tail() -> list[Tool[Any]]:
        return lent((await theirs.undeclared()).values())

    forwards = any(tool.forwards for tool in parent.tools.values())
    offered = lent(theirs.tools.values())
    if chosen.tools is None:
        registry.sources = [(long_tail, "the parent")] * forwards
    else:
        offered += lent(map(roster.built_in, roster.SEARCHING if "read" in parent.tools else ()))
        if forwards and any(is_wild(name) or name not in (*parent.tools, *roster.BUILT_IN) for name in chosen.tools):
            offered += await long_tail()
        offered = [tool for tool in offered if roster.is_excluded(tool.name, chosen.tools)]
    registry.tools = {tool.name: tool for tool in offered}
    registry.readable = theirs.readable
    return registry


def _stays_in_a_copy(tool: Tool[Any]) -> bool:
    """A tool that runs on the host, or in a server, knows only the original workspace, and might write there."""
    return tool.name in (*roster.BUILT_IN, "task") or tool.read_only or tool.forwards
