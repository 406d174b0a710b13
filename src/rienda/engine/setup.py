"""What a run is made of. The engine reads no settings and no environment: all of it is handed over here."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any

from rienda.core.boundary import Boundary
from rienda.core.choices import Thinking
from rienda.core.entries import Check
from rienda.core.events import Value
from rienda.engine.approvals import Approver
from rienda.engine.hooks import Hooks
from rienda.engine.inbox import Inbox
from rienda.engine.jobs import Jobs
from rienda.engine.permissions import Permissions
from rienda.engine.registry import Registry
from rienda.engine.session import Session
from rienda.environment.repository import Repository
from rienda.instructions.context_files import ContextFiles
from rienda.models.contract import Model
from rienda.policy.limits import Limits
from rienda.tools.contract import Place, Tool

if TYPE_CHECKING:
    from rienda.engine.calls import Calls
    from rienda.state.changes import Changes


class Parent(Value, kw_only=True):
    """What ties a child agent's runs to the run, or the command, that made it."""

    name: str  # the child's
    calls: Calls
    call_id: str  # of the call that waits for the child, if one does
    changes: Changes | None  # where the child's writes are entered: the parent's own, unless it has a copy
    background: bool
    copying: Callable[[], asyncio.Future[None]] | None = None  # begins to make its copy, which no call can do without


class Setup(Value, kw_only=True):
    session: Session
    model: Model
    thinking: Thinking | None
    role: Callable[[str], Awaitable[Model | None]]  # None if the settings name no model for it
    instructions: str
    context_files: Callable[[], ContextFiles] | None
    tools: Mapping[str, Tool[Any]]
    place: Place
    boundary: Boundary | None  # as it was configured; the sandbox adds the system and its private folders
    repository: Repository | None
    permissions: Permissions
    limits: Limits
    secrets: Mapping[str, str]
    checks: tuple[Check, ...]
    registry: Registry
    inbox: Inbox
    jobs: Jobs
    approver: Approver | None
    make_child: Callable[[Calls, str, Any], AbstractAsyncContextManager[Any]]
    parent: Parent | None = None
    durable: bool = True  # whether the end of a run waits for the disk
    tracked: bool = True  # whether a run takes snapshots, to find what it has changed

    @property
    def chosen_model(self) -> str:
        """The model's name, also while another stands in for it."""
        return getattr(self.model, "chosen", self.model.name)

    @property
    def hooks(self) -> Hooks:
        return self.registry.hooks
