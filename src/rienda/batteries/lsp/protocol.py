"""The parts of the Language Server Protocol that are used, as the shapes that a server's answers must have."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote_to_bytes, urlsplit

from msgspec import Meta, Struct

Index = Annotated[int, Meta(ge=0)]

SEVERITIES = {1: "error", 2: "warning"}
SYMBOL_KINDS = dict(
    enumerate(
        """file module namespace package class method property field constructor enum interface function variable
        constant string number boolean array object key null member struct event operator type""".split(),
        1,
    )
)
CAPABILITIES = {
    "general": {"positionEncodings": ["utf-8", "utf-16"]},
    "window": {"workDoneProgress": True},
    "workspace": {
        "configuration": True,
        "workspaceFolders": True,
        "workspaceEdit": {"documentChanges": True},
        "didChangeWatchedFiles": {"dynamicRegistration": True},
    },
    "textDocument": {
        "hover": {"contentFormat": ["markdown", "plaintext"]},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "publishDiagnostics": {"versionSupport": True},
        "diagnostic": {},
        "definition": {},
        "references": {},
        "rename": {},
    },
}


class _Shape(Struct, frozen=True, rename="camel"):
    pass


class Position(_Shape, frozen=True, order=True):
    line: Index
    character: Index


class Range(_Shape, frozen=True):
    start: Position
    end: Position


class Location(_Shape, frozen=True):
    uri: str
    range: Range


class Diagnostic(_Shape, frozen=True):
    range: Range
    message: str
    severity: int | None = None
    code: int | str | None = None


class Report(_Shape, frozen=True):
    items: list[Diagnostic]


class Published(_Shape, frozen=True):
    uri: str
    diagnostics: list[Diagnostic]
    version: int | None = None


class Markup(_Shape, frozen=True):
    value: str


class Hover(_Shape, frozen=True):
    contents: str | Markup | list[str | Markup]


class Symbol(_Shape, frozen=True):
    """It has a `selection_range` in a tree of symbols, and a `location` in a flat list."""

    name: str
    kind: int
    selection_range: Range | None = None
    location: Location | None = None
    children: tuple[Symbol, ...] | None = None


class TextEdit(_Shape, frozen=True):
    range: Range
    new_text: str


class Named(_Shape, frozen=True):
    uri: str


class DocumentChange(_Shape, frozen=True):
    """Without a `text_document`, it makes, moves or deletes a file."""

    text_document: Named | None = None
    edits: tuple[TextEdit, ...] = ()


class WorkspaceEdit(_Shape, frozen=True):
    changes: dict[str, list[TextEdit]] | None = None
    document_changes: list[DocumentChange] | None = None


class Abilities(_Shape, frozen=True):
    position_encoding: str = "utf-16"
    diagnostic_provider: Any = None
    execute_command_provider: dict[str, Any] | None = None


class Greeting(_Shape, frozen=True):
    capabilities: Abilities


class Stage(_Shape, frozen=True):
    kind: str = ""


class Progress(_Shape, frozen=True):
    token: int | str
    value: Stage


class Section(_Shape, frozen=True):
    section: str | None = None


class Sections(_Shape, frozen=True):
    items: list[Section]


def uri_of(path: str) -> str:
    return Path(path).as_uri()


def path_of(uri: str) -> str | None:
    """Resolved. None for anything but a local file."""
    try:
        parts = urlsplit(uri)
        path = os.fsdecode(unquote_to_bytes(parts.path))
        is_local = parts.scheme == "file" and parts.netloc in ("", "localhost") and path.startswith("/")
        return os.path.realpath(path) if is_local else None
    except ValueError:
        return None
