"""The layers of settings: how each is read and checked, and how they combine."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, get_args

import msgspec

from rienda.core.choices import Mode
from rienda.core.errors import UsageError, did_you_mean
from rienda.core.globs import require_usable
from rienda.environment.host import read_regular
from rienda.harness.settings import Settings, TierChoice
from rienda.models.custom import with_custom
from rienda.policy.rules import Rule
from rienda.tools import roster

Layer = dict[str, Any]

_LARGEST = 1 << 20
_ADD_UP = {("policy", "deny"), ("policy", "ask"), ("policy", "protected"), ("tools", "exclude"), ("sandbox", "network")}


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
