"""The TOML files in which an operator configures an app. They are data: nothing in them is run."""

import tomllib
from pathlib import Path
from typing import TypeVar

import msgspec

from rienda import UsageError
from rienda.core.events import Value


class Table(Value, kw_only=True, forbid_unknown_fields=True):
    """A `__post_init__` that raises ValueError has it reported with the file and the place."""


T = TypeVar("T", bound=Table)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_table(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.convert(tomllib.loads(read_text(path)), kind)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at ")
        problem = problem.replace("Object contains unknown field", "unknown key")
        problem = problem.replace("Object missing required field", "missing key")
        place = place.replace("`", "").replace("$.", "")
        raise UsageError(": ".join(filter(None, (str(path), place, problem)))) from None
