"""The map matches the folders, and the manual names all of the public API."""

import re
import tomllib
from pathlib import Path

import rienda

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src/rienda"
MAP = (ROOT / "docs/architecture.md").read_text()
PYTHON = (ROOT / "docs/python.md").read_text()
REFERENCE = (SOURCE / "batteries/build/reference.md").read_text()


def quoted(text):
    return re.findall(r"`([^`\n]+)`", text)


def rows():
    """For each package: its row's number, the files to start with, and the packages inside it."""
    found = re.findall(r"(?m)^\| (\d+) \| `(\w+)` \|[^|]*\|([^|]*)\|([^|]*)\|$", MAP)
    return {name: (int(row), quoted(start), quoted(inside)) for row, name, start, inside in found}


def packages_in(folder):
    return {path.parent.name for path in folder.glob("*/__init__.py")}


def undocumented(names, page):
    words = set(re.findall(r"\w+", " ".join(quoted(re.sub(r"(?ms)^```.*?^```", "", page)))))
    return [name for name in names if not name.startswith("_") and name not in words]


def test_the_map_has_every_package_and_those_directly_inside_it_and_no_other():
    actual = {name: {f"{inner}/" for inner in packages_in(SOURCE / name)} for name in packages_in(SOURCE)}
    actual |= {path.stem: set() for path in SOURCE.glob("[!_]*.py")}
    assert {name: set(inside) for name, (_, _, inside) in rows().items()} == actual


def test_its_rows_are_those_that_the_linter_enforces():
    layers = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]["layers"]
    enforced = {name: row for row, layer in enumerate(reversed(layers), 1) for name in layer.split(" | ")}
    assert {name: row for name, (row, _, _) in rows().items()} == enforced


def test_every_file_that_it_names_exists():
    named = [f"{name}/{file}" for name, (_, files, _) in rows().items() for file in files]
    named += [path for path in quoted(MAP[MAP.index("## Written once") :]) if path.endswith(".py")]
    assert [path for path in named if not (SOURCE / path).is_file()] == []


def test_every_public_name_can_be_imported_and_is_documented():
    assert sorted(rienda.__all__) == sorted(rienda._HOMES)
    assert all(getattr(rienda, name) for name in rienda.__all__)
    assert undocumented(rienda.__all__, PYTHON + REFERENCE) == []
    assert undocumented(vars(rienda.Agent), PYTHON) == []
    assert undocumented(vars(rienda.ExtensionAPI), REFERENCE) == []
