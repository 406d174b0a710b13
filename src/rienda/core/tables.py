"""The TOML files that people write, read with errors that name the file, the place and the cause."""

import io
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from rienda.core.errors import UsageError, did_you_mean
from rienda.core.events import Value
from rienda.core.nesting import from_toml

Origin = str | os.PathLike[str]
T = TypeVar("T", bound=msgspec.Struct)

_LARGEST = 4 << 20  # TOML is parsed at about a megabyte a second
_PLAINER = {"Object missing required field": "missing key", r"Expected `str` matching regex '\\S'": "it is empty"}


class Table(Value, kw_only=True, forbid_unknown_fields=True):
    """A `__post_init__` that raises ValueError has it reported with the file and the place."""


def read_text(path: Origin) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    if len(data) > _LARGEST:
        raise UsageError(f"{path} is over {_LARGEST >> 20} MB")
    return decoded(data, path)


def decoded(data: bytes, origin: Origin) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise UsageError(f"{origin} is not UTF-8 text; save it as UTF-8") from None


def parse_toml(text: str, origin: Origin) -> dict[str, Any]:
    try:
        return from_toml(text)
    except ValueError as error:
        raise UsageError(f"{origin} is not valid TOML: {error}") from None


def read_table(path: Origin, kind: type[T]) -> T:
    return parse_table(read_text(path), path, kind)


def parse_table(text: str, origin: Origin, kind: type[T]) -> T:
    given = parse_toml(text, origin)
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"{origin}: {explain(error, given, kind)}") from None


def explain(error: msgspec.ValidationError, given: Any, kind: type[msgspec.Struct]) -> str:
    """Why `given` is no `kind`, in the words of its file."""
    problem, _, place = str(error).partition(" - at ")
    if problem.startswith("Object contains unknown field"):
        for table, key, valid in unknown_keys(given, kind):
            return f"unknown key {table + key!r}; {did_you_mean(key, valid)}"
    if problem.startswith("Invalid enum value"):
        for _, value, info in _typed(given, inspect.type_info(kind)):
            if isinstance(info, inspect.LiteralType) and value not in info.values and problem.endswith(repr(value)):
                problem = f"{value!r} is not one of: {', '.join(map(str, info.values))}"
    for jargon, words in _PLAINER.items():
        problem = problem.replace(jargon, words)
    place = _named(re.sub(r"`|\$\.", "", place), given, kind)
    return f"{place}: {problem}" if place else problem


def require_known(keys: Iterable[str], valid: Collection[str], *, table: str = "", where: str = "") -> None:
    """For a table that is not converted whole. `table` stands before a key's name, and `where` before the message."""
    for key in keys:
        if key not in valid:
            raise UsageError(f"{where}unknown key {table + key!r}; {did_you_mean(key, valid)}")


def unknown_keys(given: Any, kind: type[msgspec.Struct]) -> Iterator[tuple[str, str, list[str]]]:
    """For each: the dotted name of its table, the key, and the keys that are valid there."""
    for table, value, info in _typed(given, inspect.type_info(kind)):
        if isinstance(info, inspect.StructType) and isinstance(value, Mapping):
            valid = [field.encode_name for field in info.fields]
            yield from ((table, key, valid) for key in value if key not in valid)


def _typed(value: Any, info: inspect.Type, table: str = "") -> Iterator[tuple[str, Any, inspect.Type]]:
    """`value` and all that it holds, each with its dotted name and every type that it may have."""
    yield table, value, info
    if isinstance(info, inspect.UnionType):
        for choice in info.types:
            yield from _typed(value, choice, table)
    elif isinstance(info, inspect.VarTupleType) and isinstance(value, list | tuple):
        for item in value:
            yield from _typed(item, info.item_type, table)
    elif isinstance(info, inspect.DictType) and isinstance(value, Mapping):
        for key, item in value.items():
            yield from _typed(item, info.value_type, f"{table}{key}.")
    elif isinstance(info, inspect.StructType) and isinstance(value, Mapping):
        for field in (field for field in info.fields if field.encode_name in value):
            yield from _typed(value[field.encode_name], field.type, f"{table}{field.encode_name}.")


def _named(place: str, given: Any, kind: type[msgspec.Struct]) -> str:
    """msgspec writes `facts[...]` where a person needs to know which fact it was."""
    table, hidden, rest = place.partition("[...]")
    types = {field.name: field.type for field in msgspec.structs.fields(kind)}
    for name, value in given[table].items() if hidden and table in types else ():
        try:
            msgspec.convert({name: value}, types[table])
        except msgspec.ValidationError:
            return f"{table}.{name}{rest}"
    return place
