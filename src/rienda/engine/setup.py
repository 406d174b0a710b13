"""What a run is made of. The engine reads no settings and no environment: all of it is handed over here."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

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

    @property
    def hooks(self) -> Hooks:
        return self.registry.hooks
