"""The TOML files in which an operator configures an app. They are data: nothing in them is run."""

import io
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from rienda import UsageError
from rienda.core.events import Value

_PLAINER = {
    "Object contains unknown field": "unknown key",
    "Object missing required field": "missing key",
    r"Expected `str` matching regex '\\S'": "it is empty",
}


class Table(Value, kw_only=True, forbid_unknown_fields=True):
    """A `__post_init__` that raises ValueError has it reported with the file and the place."""


T = TypeVar("T", bound=Table)


def read_text(path: Path) -> str:
    try:
        return decoded(path.read_bytes(), path)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None


def decoded(data: bytes, path: Path | str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_table(path: Path, kind: type[T]) -> T:
    return parse_table(read_text(path), path, kind)


def parse_table(text: str, path: Path | str, kind: type[T]) -> T:
    try:
        given = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at ")
        for jargon, words in _PLAINER.items():
            problem = problem.replace(jargon, words)
        place = _named(place.replace("`", "").replace("$.", ""), given, kind)
        raise UsageError(": ".join(filter(None, (str(path), place, problem)))) from None


def _named(place: str, given: dict[str, Any], kind: type[Table]) -> str:
    """msgspec writes `facts[...]` where the operator needs to know which fact it was."""
    table, hidden, rest = place.partition("[...]")
    types = {field.name: field.type for field in msgspec.structs.fields(kind)}
    for name, value in given[table].items() if hidden and table in types else ():
        try:
            msgspec.convert({name: value}, types[table])
        except msgspec.ValidationError:
            return f"{table}.{name}{rest}"
    return place
