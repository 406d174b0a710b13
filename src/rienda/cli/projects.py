"""From a command's flags to its project, for the commands that open no agent."""

from collections.abc import Mapping
from typing import Any

from rienda.harness.project import Project


def find_project(arguments: Mapping[str, Any]) -> Project:
    """`arguments` are those that `options.project_arguments` gives for `Agent.from_project`."""
    others = dict(arguments)
    return Project.find(overrides=others.pop("settings"), **others)
