"""The keys of harness.toml."""

from __future__ import annotations

import os
from typing import Annotated, Any, Literal

import msgspec

from rienda.core.choices import Mode
from rienda.core.events import Value
from rienda.models.custom import ProviderSettings
from rienda.models.select import ModelSettings
from rienda.policy.limits import Count, Limits

FILE_NAME = "harness.toml"
TierChoice = Literal["auto", "bubblewrap", "landlock", "seatbelt", "off"]


class _Table(Value, forbid_unknown_fields=True):
    pass


class ToolSettings(_Table):
    roster: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()


class PolicySettings(_Table):
    mode: Mode = "auto"
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()


class SandboxSettings(_Table):
    tier: TierChoice = "auto"
    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    network: tuple[str, ...] = ()
    secrets: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    command: tuple[str, ...] = ()  # starts a program on another machine, as ("ssh", "box") does
    workspace: str = ""  # its path there, if that differs

    def open_to_writing(self, workspace: str) -> list[str]:
        """The workspace and what `writable` adds, resolved on this machine."""
        added = (os.path.join(workspace, os.path.expanduser(path)) for path in self.writable)
        return [workspace, *map(os.path.realpath, added)]


class CheckSettings(_Table):
    run: str
    name: str = ""
    paths: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        """What it goes by: without a name, its command."""
        return self.name or self.run


class WorkspaceSettings(_Table):
    setup: str | None = None


class AdvisorSettings(_Table):
    wait_seconds: Annotated[float, msgspec.Meta(ge=0, le=25)] = 0  # for its word on a run's last answer


class MemorySettings(_Table):
    tokens: Count = 1000  # of the user's notes, and again of a project's


class BrowserSettings(_Table):
    program: str = ""  # Chromium's path, or its name on PATH


class LanguageServer(Value, forbid_unknown_fields=True, omit_defaults=True):
    command: tuple[str, ...] = ()
    files: dict[str, str] = {}  # each ending's language  # noqa: RUF012
    markers: tuple[str, ...] = ()  # names of files in a project's root
    options: dict[str, Any] | None = None  # sent as it starts
    settings: dict[str, Any] = {}  # noqa: RUF012
    read_only: bool = False  # it needs to write nothing in the workspace
    enabled: bool = True


class DebugAdapter(_Table):
    command: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    files: tuple[str, ...] = ()  # endings
    launch: dict[str, Any] = {}  # noqa: RUF012


class Settings(_Table):
    roles: dict[str, str] = {}  # noqa: RUF012
    models: dict[str, ModelSettings] = {}  # noqa: RUF012
    providers: dict[str, ProviderSettings] = {}  # noqa: RUF012
    fallback: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    tools: ToolSettings = ToolSettings()
    policy: PolicySettings = PolicySettings()
    sandbox: SandboxSettings = SandboxSettings()
    limits: Limits = Limits()
    checks: tuple[CheckSettings, ...] = ()
    workspace: WorkspaceSettings = WorkspaceSettings()
    advisor: AdvisorSettings = AdvisorSettings()
    memory: MemorySettings = MemorySettings()
    lsp: dict[str, LanguageServer] = {}  # noqa: RUF012
    debug: dict[str, DebugAdapter] = {}  # noqa: RUF012
    browser: BrowserSettings = BrowserSettings()
