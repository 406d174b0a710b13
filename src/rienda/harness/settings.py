"""harness.toml: its keys, and how its layers combine."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, get_args

import msgspec

from rienda.core.choices import Mode
from rienda.core.errors import UsageError, did_you_mean
from rienda.core.events import Value
from rienda.core.globs import require_usable
from rienda.environment.host import read_regular
from rienda.models.custom import ProviderSettings, with_custom
from rienda.models.select import ModelSettings
from rienda.policy.limits import Count, Limits
from rienda.policy.rules import Rule
from rienda.tools import roster

FILE_NAME = "harness.toml"
Layer = dict[str, Any]
TierChoice = Literal["auto", "bubblewrap", "landlock", "seatbelt", "off"]

_LARGEST = 1 << 20
_ADD_UP = {("policy", "deny"), ("policy", "ask"), ("policy", "protected"), ("tools", "exclude"), ("sandbox", "network")}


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


def read_layer(path: str, *, required: bool = False) -> Layer:
    if not required and not os.path.lexists(path):
        return {}
    try:
        return parse_layer(read_regular(os.path.realpath(path), _LARGEST), path)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None


def parse_layer(data: bytes, path: str) -> Layer:
    from rienda.core.tables import decoded, parse_toml

    return validated(parse_toml(decoded(data, path), path), path)


def validated(layer: Mapping[str, Any], origin: str) -> Layer:
    """Checks one layer by itself, so that an error can name where it is."""
    try:
        settings = msgspec.convert(layer, Settings)
        policy = settings.policy
        hosts = (f"network({host or '?'})" for host in settings.sandbox.network)
        for text in (*policy.allow, *policy.ask, *policy.deny, *hosts):
            _require_plausible(Rule.parse(text, "/", "/"))
        _require_origins(settings.sandbox.secrets)
        with_custom(settings.providers)
        roster.adjust(roster.DEFAULT, settings.tools.roster or ())
        names = [check.title for check in settings.checks]
        if any(not check.run.strip() for check in settings.checks) or len(set(names)) < len(names):
            raise UsageError("each check needs a command to run, and a name of its own")
        watched = (path for check in settings.checks for path in check.paths)
        for path in (*policy.protected, *watched, *settings.sandbox.readable, *settings.sandbox.writable):
            require_usable(path)
        for role in settings.roles:
            if role != "default" and _resembles(role, ["default"]):
                raise UsageError(f"unknown key 'roles.{role}'; did you mean 'default'?")
    except msgspec.ValidationError as error:
        raise UsageError(f"{origin}: {_explain(error, layer)}") from None
    except UsageError as error:
        raise UsageError(f"{origin}: {error}") from None
    return dict(layer)


def _require_origins(secrets: Mapping[str, Iterable[str]]) -> None:
    if secrets:
        from rienda.environment.network.credentials import origin

        for origins in secrets.values():
            list(map(origin, origins))


def _require_plausible(rule: Rule) -> None:
    """A rule may name a tool that is not built in. One that nearly names a built-in tool would silently never match."""
    if rule.name not in roster.BUILT_IN and "*" not in rule.name and (near := _resembles(rule.name, roster.BUILT_IN)):
        raise UsageError(f"the rule {rule.text!r} names no tool; did you mean {near!r}?")


def _resembles(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` misspells. One that only starts like it, as `lsp` and `editor` do, is another name."""
    from difflib import get_close_matches

    near = next(iter(get_close_matches(name.lower(), list(known), n=1, cutoff=0.75)), None)
    return None if near and name.startswith(near) and name[len(near) :] not in ("s", near[-1]) else near


def _explain(error: msgspec.ValidationError, layer: Mapping[str, Any]) -> str:
    from rienda.core.tables import explain, unknown_keys

    for table, key, valid in unknown_keys(layer, Settings):
        homes = [
            f"{f.name}.{key}"
            for f in msgspec.structs.fields(Settings)
            if key in getattr(f.type, "__struct_fields__", ())
        ]
        return f"unknown key {table + key!r}; {f'did you mean {homes[0]!r}?' if homes else did_you_mean(key, valid)}"
    problem, place = explain(error, layer, Settings), str(error).partition(" - at `$.")[2]
    if choices := {"policy.mode`": Mode, "sandbox.tier`": TierChoice}.get(place):
        problem += f"; expected one of: {', '.join(get_args(choices))}"
    elif place == "checks`":
        problem += "; write [[checks]] above each one"
    return problem


def combine(layers: Iterable[Layer]) -> Settings:
    """The last layer wins, but restrictions and hosts add up, checks merge by name, and a roster adjusts the last."""
    merged: Layer = {}
    for layer in layers:
        for name, table in layer.items():
            if name == "checks":
                checks = {check.get("name") or check["run"]: check for check in (*merged.get(name, ()), *table)}
                merged[name] = list(checks.values())
                continue
            current = merged.setdefault(name, {})
            for key, value in table.items():
                current[key] = _combined((name, key), current.get(key), value)
    return msgspec.convert(merged, Settings)


def _combined(key: tuple[str, str], earlier: Any, later: Any) -> Any:
    if key in _ADD_UP:
        return [*(earlier or ()), *later]
    if key == ("tools", "roster"):
        return roster.adjust(roster.DEFAULT if earlier is None else earlier, later)
    return {**(earlier or {}), **later} if key[0] in ("models", "lsp") else later
