"""features.toml: what the project should do, and the command that shows it. People write it; rienda only appends."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Any

import msgspec

from rienda.core.errors import UsageError, did_you_mean
from rienda.core.events import Value
from rienda.core.globs import require_usable
from rienda.core.quoting import toml_string
from rienda.core.tables import parse_toml, require_known
from rienda.repo.files import read_text, template, write_text

LIST = "features.toml"
_VERSION = 1
_SPELLINGS = {"behavior": "behaviour"}


class Feature(Value):
    id: str
    behaviour: str
    verify: str
    needs: tuple[str, ...] = ()
    protected: tuple[str, ...] | None = None  # what judges it; by default the tests that `verify` names
    hold: str = ""  # a person's reason to leave it alone for now


def load(root: str) -> list[Feature]:
    if (text := read_text(root, LIST)) is None:
        raise UsageError(f"there is no {LIST} here; start one with `rienda features add` or `rienda init --full`")
    return parse(text)


def parse(text: str) -> list[Feature]:
    document = parse_toml(text.removeprefix("\ufeff"), LIST)
    try:
        if (version := document.get("version", _VERSION)) != _VERSION:
            raise UsageError(f"it has version = {version!r}, and this rienda reads version = {_VERSION}")
        require_known(document, ("version", "features"))
        tables = document.get("features", [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise UsageError("write [[features]] above each feature")
        features = [_feature(table, number) for number, table in enumerate(tables, 1)]
        _require_coherent(features)
    except UsageError as error:
        raise UsageError(f"{LIST}: {error}") from None
    return features


def append(root: str, feature: Feature) -> None:
    """What is there stays as it is, comments included. Nothing is written unless the whole is valid."""
    before = read_text(root, LIST) or template(LIST)
    parse(before)
    lines = ["", "[[features]]"]
    for key, value in msgspec.structs.asdict(feature).items():
        if isinstance(value, tuple) and value:
            lines.append(f"{key} = [{', '.join(map(toml_string, value))}]")
        elif isinstance(value, str) and (value or key != "hold"):
            lines.append(f"{key} = {toml_string(value)}")
    newline = "\r\n" if "\r\n" in before else "\n"
    after = before + newline * (not before.endswith("\n")) + newline.join(lines) + newline
    parse(after)
    write_text(root, LIST, after)


def _feature(table: dict[str, Any], number: int) -> Feature:
    given = {_SPELLINGS.get(key, key): value for key, value in table.items()}
    for key in ("needs", "protected"):
        if isinstance(given.get(key), str):
            given[key] = [given[key]]
    try:
        if stated := given.keys() & {"status", "state", "passes", "passing", "evidence"}:
            raise UsageError(f"remove {stated.pop()!r}: only running its command sets a feature's status")
        if len(given) < len(table):
            raise UsageError("it has both 'behaviour' and 'behavior'")
        require_known(given, Feature.__struct_fields__)
        feature = msgspec.convert(given, Feature)
        if not re.fullmatch(r"\w[\w.-]*", feature.id):
            raise UsageError("an id is one word of letters, digits and _ - .")
        if not feature.behaviour.strip():
            raise UsageError("'behaviour' is empty; say what the project should do")
        if not re.search(r"(?m)^\s*[^#\s]", feature.verify) or "\0" in feature.verify:
            raise UsageError("'verify' holds no command, and would always pass")
        for pattern in feature.protected or ():
            require_usable(pattern)
    except (msgspec.ValidationError, UsageError) as error:
        name = f" ({given['id']!r})" if "id" in given else ""
        raise UsageError(f"feature {number}{name}: {str(error).replace('`$.', '`')}") from None
    return feature


def _require_coherent(features: list[Feature]) -> None:
    needs: dict[str, tuple[str, ...]] = {}
    for feature in features:
        if feature.id in needs:
            raise UsageError(f"two features have the id {feature.id!r}")
        needs[feature.id] = feature.needs
    for feature in features:
        if missing := next((other for other in feature.needs if other not in needs), None):
            raise UsageError(f"{feature.id!r} needs {missing!r}, which is no feature; {did_you_mean(missing, needs)}")
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        raise UsageError(f"these features need one another: {' -> '.join(error.args[1])}") from None
