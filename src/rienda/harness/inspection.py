"""A project's gate and sandbox without an agent, for the commands that only look."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager

from msgspec.structs import replace

from rienda.core.boundary import Boundary
from rienda.core.effects import Effect, Execute, Read, RefChange, Transfer, Write
from rienda.core.errors import UsageError
from rienda.engine.permissions import Permissions
from rienda.environment.repository import find_repository
from rienda.harness.boundaries import build_boundary, build_policy, build_sandbox
from rienda.harness.folders import home_folder
from rienda.harness.project import Project
from rienda.policy.gate import Decision, decide
from rienda.policy.git import visible_transfer
from rienda.policy.programs import git_action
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
    boundary = place.sandbox.boundary
    if tool == "bash":
        effects = effects_of(subject, place)
        line = decide(policy, boundary, tool, effects, place.sandbox.gap())
        later = decide(policy, boundary, tool, list(_transfers(effects, boundary)), None)
        return line if line.verdict == "deny" or later.verdict == "allow" else later
    effect: Effect = Read(place.target(subject)) if tool == "read" else Write(place.target(subject))
    return decide(policy, boundary, tool, [effect], None)


def _transfers(effects: Sequence[Effect], boundary: Boundary) -> Iterator[Transfer]:
    """The fetches and pushes that a line's words announce. A run judges them only as git hands them to the host."""
    from rienda.forge.remotes import read_remotes

    commands = [words for effect in effects if isinstance(effect, Execute) for words in effect.spellings]
    announced = [(transfer, git_action(words)[1:]) for words in commands if (transfer := visible_transfer(words))]
    repository = announced and boundary.enforced and find_repository(boundary.workspace)
    if not repository or not (remotes := read_remotes(repository, boundary)):
        return
    for transfer, arguments in announced:
        named = [word for word in arguments if word in remotes.by_name or "://" in word]
        if (remote := next(iter(named), "origin")) in remotes.by_name:
            sent = (RefChange("HEAD", "ahead"),) if transfer.direction == "push" else ()
            yield replace(transfer, remote=remote, changes=transfer.changes or sent)
