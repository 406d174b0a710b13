"""From a command's flags to its project."""

from collections.abc import Mapping
from typing import Any

from rienda.harness.project import Project


def find_project(arguments: Mapping[str, Any], folder: str = ".") -> Project:
    """The one that `Agent.from_project(folder, **arguments)` would work in."""
    shared = {name: arguments[name] for name in ("workspace", "config", "trust")}
    return Project.find(folder, overrides=arguments["settings"], **shared)
