"""What a server offers, under names that every provider accepts. It is cached, so that looking needs no connection."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from rienda import write_private
from rienda.batteries.mcp.variables import fingerprint

_FORMAT = 1
_LONGEST_NAME, _LONGEST_SERVER_NAME = 64, 32


class Offer(msgspec.Struct, frozen=True):
    """A tool, under the server's own name for it."""

    name: str
    description: str
    schema: dict[str, Any]


class Catalogue(msgspec.Struct, frozen=True):
    tools: list[Offer]
    resources: bool
    dropped: list[str]  # each says which tool and why
    version: int = _FORMAT


def load(path: str) -> Catalogue | None:
    with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
        catalogue = msgspec.json.decode(file.read(), type=Catalogue)
        return catalogue if catalogue.version == _FORMAT else None
    return None


def save(path: str, catalogue: Catalogue) -> None:
    with contextlib.suppress(OSError):  # it is only a cache
        write_private(path, msgspec.json.encode(catalogue))


def prefix(server: str) -> str:
    """No server's prefix begins with another's, so `mcp__git__*` in a rule means that server alone."""
    plain = re.sub(r"[^A-Za-z0-9-]+", "_", server).strip("_")
    return f"mcp__{_fitted(server, plain, _LONGEST_SERVER_NAME)}__"


def public_name(server: str, tool: str) -> str:
    """It depends on nothing but the two names, so rules stay true whatever else is configured."""
    start = prefix(server)
    return start + _fitted(tool, re.sub(r"[^A-Za-z0-9_-]", "_", tool), _LONGEST_NAME - len(start))


def _fitted(name: str, plain: str, room: int) -> str:
    return name if name and name == plain[:room] else f"{plain[: room - 9].rstrip('_')}_{fingerprint(name)[:8]}"


def fault(tool: Any) -> str | None:
    """Why a tool, as a server lists it, cannot be offered to a model."""
    if not isinstance(tool, dict) or not isinstance(tool.get("name"), str):
        return "it has no name"
    if not isinstance(schema := tool.get("inputSchema"), dict) or schema.get("type") != "object":
        return "its schema does not describe an object"
    try:
        msgspec.convert(schema, _ObjectSchema)
    except msgspec.ValidationError as error:
        return f"its schema is malformed ({error})"
    if any(not reference.startswith("#") for reference in _references(schema)):
        return "its schema refers to another document"
    return None


class _ObjectSchema(msgspec.Struct):
    properties: dict[str, dict[str, Any] | bool] = {}
    required: list[str] = []


def _references(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        if isinstance(reference := schema.get("$ref"), str):
            yield reference
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        yield from _references(part)
