"""Extras: what is said when one is missing, and `rienda install --extra`."""

import importlib
import json
import os
import sys
import tomllib
from pathlib import Path

import pytest
from support.project import play, put

from rienda.cli import install
from rienda.cli.extras import requirements
from rienda.core.errors import RiendaError, UsageError
from rienda.core.extras import EXTRAS, has_extra
from rienda.testing import call


def test_the_table_is_that_of_the_package():
    declared = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert {*EXTRAS, "all", "dev"} == set(declared["optional-dependencies"])
    assert [extra for extra in EXTRAS if not has_extra(extra)] == []
    assert requirements(["all"]) == requirements(EXTRAS)
    assert set(requirements(["library"])) > set(requirements(["web"])) > set()
    assert [line for line in requirements(["all"]) if "rienda" in line] == []


@pytest.mark.parametrize(
    ("extra", "line"),
    [
        ("web", "serve"),
        ("web", "companion serve site"),
        ("library", "library init"),
        ("slack", "slack slack.toml"),
        ("local", "download"),
    ],
)
def test_a_command_says_how_to_get_its_extra(workspace, monkeypatch, extra, line):
    monkeypatch.chdir(workspace)
    monkeypatch.setattr("rienda.core.extras.find_spec", lambda _: None)
    name, *arguments = line.split()
    with pytest.raises(UsageError, match=f"run: rienda install --extra {extra}$"):
        importlib.import_module(f"rienda.cli.{name}").main(arguments)


async def test_a_tool_that_lacks_its_extra_says_so_on_the_roster_and_in_the_toolbox(workspace, monkeypatch):
    monkeypatch.setattr("rienda.core.extras.find_spec", lambda _: None)
    for name in ("browser", "codemode"):
        with pytest.raises(UsageError, match=f"rienda install --extra {name}"):
            await play(workspace, tools=[f"+{name}"])
    opening = call("toolbox", call="browser", arguments={"action": "open", "url": "localhost:1"})
    played = await play(workspace, opening, tools=["+toolbox"])
    assert "rienda install --extra browser (only the user can)" in played.texts[-1]


def test_the_installer_gets_the_requirements_away_from_the_project(home, workspace, monkeypatch, capfd):
    record = "import json, os, sys; print(json.dumps([os.getcwd(), *sys.argv[1:]])); sys.exit(int(os.environ['CODE']))"
    put(home, {"site/pip/__init__.py": "", "site/pip/__main__.py": record, "bin/uv": f"#!{sys.executable}\n{record}"})
    put(workspace, {"pip.py": "raise SystemExit('the project stood in for pip')"})
    (home / "bin/uv").chmod(0o755)
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("PYTHONPATH", str(home / "site"))
    monkeypatch.syspath_prepend(home / "site")
    monkeypatch.setenv("CODE", "0")
    assert install.main(["--extra", "lab", "cluster"]) == 0
    assert json.loads(capfd.readouterr().out.splitlines()[0]) == ["/", "install", *requirements(["cluster"])]

    monkeypatch.setitem(sys.modules, "pip", None)
    monkeypatch.setenv("PATH", f"{home}/bin{os.pathsep}{os.defpath}")
    monkeypatch.setenv("CODE", "7")
    with pytest.raises(RiendaError, match="exit code 7"):
        install.main(["--extra", "lab"])
    by_uv = ["/", "pip", "install", "--python", sys.executable, *requirements(["lab"])]
    assert json.loads(capfd.readouterr().out) == by_uv

    put(home, {"venvs/rienda/pipx_metadata.json": "{}"})
    (home / "bin/pipx").symlink_to("uv")
    monkeypatch.setattr(sys, "prefix", str(home / "venvs/rienda"))
    with pytest.raises(RiendaError, match="exit code 7"):
        install.main(["--extra", "lab"])
    assert json.loads(capfd.readouterr().out) == ["/", "runpip", "rienda", "install", *requirements(["lab"])]

    monkeypatch.setenv("PATH", str(workspace))
    with pytest.raises(RiendaError, match="neither pip nor uv"):
        install.main(["--extra", "lab"])
