"""A project's gate and sandbox without an agent, for the commands that only look."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rienda.core.boundary import Boundary
from rienda.core.effects import Effect, Read, Write
from rienda.core.errors import UsageError
from rienda.engine.permissions import Permissions
from rienda.environment.repository import find_repository
from rienda.harness.boundaries import build_boundary, build_policy, build_sandbox
from rienda.harness.folders import home_folder
from rienda.harness.project import Project
from rienda.policy.gate import Decision, decide
from rienda.policy.rules import Policy
from rienda.tools.contract import Place
from rienda.tools.shell_effects import effects_of


def host_boundary(project: Project) -> Boundary:
    """The boundary as it is configured on this machine."""
    if (workspace := project.workspace) is None:
        raise UsageError(f"{project.cwd} holds your home folder, which is too wide to be a workspace")
    policy, repository = build_policy(project.settings, workspace), find_repository(workspace)
    return build_boundary(project.settings, policy, workspace, repository, project.folders.all, ())


def permissions_of(project: Project, workspace: str) -> Permissions:
    configured = build_policy(project.settings, workspace)
    return Permissions(configured, workspace, home_folder(), f"{project.data}/permissions.json")


@asynccontextmanager
async def inspect_project(project: Project) -> AsyncIterator[tuple[Policy, Place]]:
    """The sandbox is started, as it would be for a run."""
    workspace = (boundary := host_boundary(project)).workspace
    permissions = permissions_of(project, workspace)
    place = Place(project.cwd, build_sandbox(project.settings, boundary, find_repository(workspace), None))
    if project.settings.sandbox.command:
        from rienda.harness.elsewhere import reach

        configured, place = await reach(project.settings, boundary, project.cwd, ())
        permissions = permissions.moved(configured, place.sandbox.boundary.workspace, place.sandbox.boundary.home)
    try:
        await place.sandbox.ready()
        yield permissions.policy, place
    finally:
        await place.sandbox.close()


def explain_call(policy: Policy, place: Place, tool: str, subject: str) -> Decision:
    """`subject` is the command for bash, and the path for a file tool."""
    if tool == "bash":
        return decide(policy, place.sandbox.boundary, tool, effects_of(subject, place), place.sandbox.gap())
    effect: Effect = Read(place.target(subject)) if tool == "read" else Write(place.target(subject))
    return decide(policy, place.sandbox.boundary, tool, [effect], None)
