"""The text of the files that `rienda init` writes. It states only what was found."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from rienda.core.quoting import code, toml_string
from rienda.core.text import first_few, inert, one_line
from rienda.repo.features import listing, notes
from rienda.repo.init.suites import Suite
from rienda.repo.init.tree import Tree

START_SCRIPT = "init.sh"
_MOST_FOLDERS, _MOST_NAMES = 15, 6
_GUIDES = ("README.md", "README.rst", "README", "CONTRIBUTING.md", "ARCHITECTURE.md", "docs/architecture.md")
_WORKFLOW = f"""\
## Working here

1. Run `./{START_SCRIPT}`, as CI should: it installs what the project needs, and runs its tests.
2. Read `{notes.HANDOFF}` for where the work stands. `{notes.PROGRESS}` has its history.
3. Work on one feature of `{listing.LIST}` at a time, until its `verify` command exits with 0.
4. Record that with `rienda features verify`. Never edit a feature's command or status to make it pass."""


def agents(tree: Tree, suites: list[Suite], full: bool) -> str:
    """A map, not a manual: every request pays for it."""
    parts = [f"# {os.path.basename(tree.root)}", _purpose(tree)]
    for title, lines in (("Commands", list(_commands(suites))), ("Map", list(_map(tree)))):
        parts.append(f"## {title}\n\n" + "\n".join(lines) if lines else "")
    if any(suite.usable for suite in suites):
        parts.append("Work is done when the tests pass. Fix the cause of a failure; never weaken a test.")
    return inert("\n\n".join(filter(None, [*parts, _WORKFLOW * full]))) + "\n"


def settings(suites: list[Suite]) -> str:
    """Only what needs no trust is in force, so that the file works for everybody who clones the project."""
    parts = ["# rienda's settings for this project. `rienda card` shows what is in force."]
    names = Counter[str]()
    for suite in (suite for suite in suites if suite.command):
        ecosystem = suite.ecosystem
        name = "tests" if len(suites) == 1 else f"tests: {ecosystem.folder or ecosystem.name}"
        names[name] += 1
        name += f" ({ecosystem.name})" * (names[name] > 1)
        lines = ["[[checks]]", f"name = {toml_string(name)}", f"run = {toml_string(suite.from_root)}"]
        if ecosystem.folder and not re.search(r"[][*?{}!\\]", ecosystem.folder):
            lines.append(f"paths = [{toml_string(f'./{ecosystem.folder}/**')}]")
        if not suite.usable:
            lines = [f"# {line}" for line in (f"{suite.reason}, so this check is not in force.", *lines)]
        parts.append("\n".join(lines))
    if len(parts) == 1:
        parts.append(
            '# A run is verified only by its checks. Add yours:\n# [[checks]]\n# name = "tests"\n# run = "make test"'
        )
    if installs := [_from_root(suite, suite.ecosystem.install) for suite in suites if suite.ecosystem.install]:
        note = "# Prepares each fresh copy of the workspace. It takes `rienda trust`."
        parts.append(f"{note}\n# [workspace]\n# setup = {toml_string(' && '.join(installs))}")
    return "\n\n".join(parts) + "\n"


def start_script(suites: list[Suite]) -> str:
    installs = [_from_root(suite, suite.ecosystem.install) for suite in suites if suite.ecosystem.install]
    tests = [_from_root(suite, suite.command) for suite in suites if suite.command]
    lines = [
        "#!/bin/sh",
        "# Installs what the project needs, and runs its tests. People, agents and CI all start here.",
        "set -eu",
        'cd "$(dirname "$0")"',
        "",
        *(step for install in installs for step in _steps(install)),
        *(['if [ -d .venv/bin ]; then PATH="$PWD/.venv/bin:$PATH"; fi'] if ".venv" in "".join(installs) else []),
        *(step for test in tests for step in _steps(test)),
        *([] if tests else [f'echo "{START_SCRIPT}: put the command that runs your tests here" >&2', "exit 1"]),
    ]
    return "\n".join(lines) + "\n"


def _from_root(suite: Suite, command: str) -> str:
    return f"({suite.in_its_folder(command)})" if suite.ecosystem.folder else command


def _steps(command: str) -> list[str]:
    """`set -e` lets a failure pass if `&&` follows it."""
    return [f"{command} || exit"] if command.startswith("(") else command.split(" && ")


def _purpose(tree: Tree) -> str:
    stated = (
        tree.value("pyproject.toml", "project", "description")
        or tree.value("package.json", "description")
        or tree.value("Cargo.toml", "package", "description")
    )
    paragraphs = re.split(r"\n\s*\n", re.sub(r"(?m)^#.*", "", tree.text("README.md").replace("\r", "")))
    prose = (
        text.strip() for text in paragraphs[:4] if re.match(r"\s*[^\W\d_]", text) and not re.search("[=-]{3}", text)
    )
    sentence = re.split(r"(?<=[.!?])(?<!\.\w\.)\s+(?=[^a-z\s])", str(stated or next(prose, "")))[0]
    return one_line(sentence, 240).replace("@", "\\@")  # an agent would import the file that @name stands for


def _commands(suites: list[Suite]) -> Iterator[str]:
    for suite in suites:
        ecosystem = suite.ecosystem
        which = f" ({ecosystem.name})" if len(suites) > 1 else ""
        others = [code(suite.in_its_folder(other)) for other in ecosystem.others]
        if ecosystem.install:
            yield f"- Install{which}: {code(suite.in_its_folder(ecosystem.install))}"
        if suite.command:
            yield f"- Test{which}: {code(suite.from_root)}"
        if others:
            yield f"- Also{which}: {', '.join(others)}"


def _map(tree: Tree) -> Iterator[str]:
    for name in tree.folders[:_MOST_FOLDERS]:
        folder = tree / name
        while len(folder.folders) == 1 and not any(file[0] != "." for file in folder.files):  # as in src/main/java
            folder = folder / folder.folders[0]
        inside = [
            *(f"{child}/" for child in folder.folders),
            *(f for f in folder.files if not f.startswith((".", "_"))),
        ]
        if inside:
            yield f"- {code(f'{folder.folder}/')}: {first_few([*map(code, inside)], _MOST_NAMES)}"
    if guides := [code(name) for name in _GUIDES if tree.exists(name)]:
        yield f"- To learn more: {', '.join(guides)}"
