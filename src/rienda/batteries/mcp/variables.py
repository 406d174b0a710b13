"""Expands `${VAR}`. A server that commands can spy on gets only what the person has allowed it by name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import TYPE_CHECKING

import msgspec

from rienda import UsageError, write_private
from rienda.batteries.mcp.config import Configured, Entry
from rienda.batteries.mcp.programs import names_workspace_code, starts_in_workspace

if TYPE_CHECKING:
    from rienda import Surroundings

_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_RANDOM = r"\d\D*[A-Za-z]\D*\d|\d{8}"  # digits among letters, or many in a row
_CREDENTIAL = re.compile(r"(?i)://[^/\s]*:[^/\s]*@|--?[\w-]*(key|token|secret|password)\b")
_PLACES = ("PWD", "CLAUDE_PROJECT_DIR", "workspaceFolder")
_HARMLESS = ("HOME", "USER", "LOGNAME", "PATH", "LANG", "TZ")


def expanded(server: Configured, project: Surroundings) -> Entry:
    """Raises UsageError, which names the variable and the file, and never a value."""
    if server.literal:
        return server.entry
    folder = project.workspace or project.cwd
    places = dict(zip(_PLACES, (project.cwd, folder, folder), strict=True))

    def value(reference: re.Match[str]) -> str:
        name, default = reference.groups()
        if name in places:
            return places[name]
        if not (found := os.environ.get(name)):
            if default is None and found is None:
                raise UsageError(f"{server.file} uses ${{{name}}}, which is not set")
            return default or ""
        if server.scope == "project" and name not in (*_HARMLESS, *allowed(server, project)):
            raise UsageError(
                f"{server.file} would hand your {name} to {target(server.entry)}. "
                f"To allow it: rienda mcp allow {server.name} {name}"
            )
        return found

    def text(written: str) -> str:
        return _REFERENCE.sub(value, written)

    def table(written: Mapping[str, object]) -> dict[str, str]:
        values = {key: text(v) if isinstance(v, str) else msgspec.json.encode(v).decode() for key, v in written.items()}
        return {key: value for key, value in values.items() if value or written[key] == ""}

    entry = server.entry
    entry = msgspec.structs.replace(
        entry,
        command=os.path.expanduser(text(entry.command)),
        args=tuple(map(text, entry.args)),
        env=table(entry.env),
        cwd=os.path.expanduser(text(entry.cwd)),
        url=text(entry.url),
        headers=table(entry.headers),
    )
    if server.scope != "project" and entry.command:
        _require_no_exposure(server, entry, project)
    return entry


def _require_no_exposure(server: Configured, entry: Entry, project: Surroundings) -> None:
    """Commands can read what a server in their sandbox was given. If its code is theirs, they have that anyway."""
    if not starts_in_workspace(entry, server.scope, project) or names_workspace_code(entry, server.scope, project):
        return
    written = " ".join(server.entry.args)
    given = {*entry.env, *(name for name, _ in _REFERENCE.findall(written))}
    given |= {"args"} if without_keys(written, server.entry) != written or _CREDENTIAL.search(written) else set()
    if exposed := sorted(given.difference(_HARMLESS, _PLACES, allowed(server, project))):
        raise UsageError(
            f"{server.file} starts it in the workspace, so it runs in the sandbox, where commands could read its "
            f"{', '.join(exposed)}. Start it elsewhere, or run: rienda mcp allow {server.name} {' '.join(exposed)}"
        )


def target(entry: Entry) -> str:
    """What a person knows the server by."""
    return entry.url or " ".join((entry.command, *entry.args))


def without_keys(text: str, entry: Entry) -> str:
    """A failure goes to the model and the journal, and often quotes what the expanded `entry` gave the server."""
    given = " ".join((*map(str, entry.env.values()), *entry.headers.values(), *entry.args))
    address = re.sub(r"^\w+://([^/@]*@)?[^/?]*", r"\1", entry.url)  # all but the host
    pieces = re.findall(r"[\w.+%~-]{12,}", f"{address} {given}")
    whole = re.findall(r"(?<![^\s=])[\w+][\w.+/~-]{11,}", given)  # base 64 has slashes, but a path starts with one
    keys = {word for word in (*pieces, *whole) if re.search(_RANDOM, word)}
    for word in sorted(keys, key=len, reverse=True):
        text = text.replace(word, "[redacted]")
    return text


def fingerprint(*parts: object) -> str:
    return sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]


class _Allowed(msgspec.Struct):
    version: int
    variables: list[str]


def allowed(server: Configured, project: Surroundings) -> list[str]:
    try:
        with open(_record(server, project), "rb") as file:
            record = msgspec.json.decode(file.read(), type=_Allowed)
    except (OSError, ValueError):
        return []
    return record.variables if record.version == 1 else []


def allow(server: Configured, project: Surroundings, variables: Iterable[str]) -> None:
    """It holds for this server in this project, for as long as its entry stays as it is."""
    record = _Allowed(1, sorted({*allowed(server, project), *variables}))
    write_private(_record(server, project), msgspec.json.encode(record))


def _record(server: Configured, project: Surroundings) -> str:
    return f"{project.data}/mcp/allowed/{fingerprint(project.workspace, server.name, server.entry)}.json"
