"""Puts the parts of an agent together from its options."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from msgspec.structs import replace

from rienda.core.boundary import Boundary, Shield
from rienda.core.entries import Check, RunStart
from rienda.core.errors import UsageError
from rienda.core.events import Value
from rienda.core.globs import Glob
from rienda.engine.approvals import Approver
from rienda.engine.hooks import Extension, ExtensionAPI, Hooks
from rienda.engine.inbox import Inbox
from rienda.engine.jobs import Jobs
from rienda.engine.permissions import Permissions
from rienda.engine.session import Session
from rienda.engine.setup import Setup
from rienda.environment.repository import Repository, find_repository
from rienda.harness.boundaries import build_boundary, build_policy, build_sandbox
from rienda.harness.folders import home_folder
from rienda.harness.keys import provider_keys
from rienda.harness.project import Project
from rienda.harness.roles import Roles
from rienda.harness.secrets import known_secrets
from rienda.harness.settings import Settings
from rienda.instructions.context_files import ContextFiles
from rienda.instructions.prompt import default_instructions
from rienda.models.contract import Model
from rienda.models.providers import Thinking
from rienda.policy.rules import Policy
from rienda.state.store import make_private_folders
from rienda.tools import roster
from rienda.tools.contract import Place, Tool

ToolChoice = str | Tool[Any] | Callable[..., Any]


class Options(Value, kw_only=True):
    """An agent's arguments. With a `project`, it also takes in the user's folders and the context files."""

    model: str | Model | None
    thinking: Thinking | None
    workspace: str | None
    tools: Sequence[ToolChoice] | None
    checks: Sequence[str | Check]
    instructions: str | None
    settings: Settings
    approver: Approver | None
    extensions: Sequence[Extension]
    project: Project | None = None
    context_files: bool = False
    extra_instructions: str = ""

    @property
    def cwd(self) -> str | None:
        return self.project.cwd if self.project else self.workspace

    def within(self, project: Project, context_files: bool, extra_instructions: str) -> Options:
        here = replace(self, project=project, workspace=project.workspace, settings=project.settings)
        return replace(here, context_files=context_files, extra_instructions=extra_instructions)

    def notices(self) -> list[str]:
        """The settings that are not in force, so that none is ignored in silence."""
        found = []
        if self.project and not self.project.trusted:
            found.append(
                f"This project is not trusted, so these keys of its harness.toml are ignored: "
                f"{', '.join(self.project.loosening)}. `rienda trust` shows and accepts them; --trust does for one run."
            )
        return found


async def assemble(options: Options, session: Session, inbox: Inbox, roles: Roles) -> Setup:
    """Raises UsageError if the options make no agent. It starts no process."""
    settings, workspace, project = options.settings, options.workspace, options.project
    hooks, tools = Hooks(session), _chosen_tools(options)
    for extension in options.extensions:
        if inspect.isawaitable(setting_up := extension(ExtensionAPI(session, hooks, inbox, tools))):
            await setting_up
    tools, checks = roster.exclude(tools, settings.tools.exclude), _checks(options)
    _require_coherent(options, tools, checks)
    policy = build_policy(settings, workspace or "/")
    repository = find_repository(workspace) if workspace else None
    boundary = _boundary(options, workspace, policy, repository, session) if workspace else None
    keeping = project if project and session.store.folder == project.data else None
    sandbox = build_sandbox(settings, boundary, repository, keeping) if boundary else None
    context_files = None
    if project and options.context_files:
        scope = boundary or build_boundary(settings, policy, project.cwd, None, (), ())
        context_files = partial(ContextFiles, scope, project.folders.config, session.notify)
    instructions = options.instructions
    if instructions is None:
        instructions = default_instructions() if workspace else ""
    model, thinking = await _model(options, session, roles)
    return Setup(
        session=session,
        instructions="\n\n".join(filter(None, (instructions.strip(), options.extra_instructions))),
        context_files=context_files,
        tools={tool.name: tool for tool in tools},
        place=Place(options.cwd or "/", sandbox),
        boundary=boundary,
        repository=repository,
        permissions=Permissions(
            policy, workspace or "/", home_folder(), f"{project.data}/permissions.json" if project else None
        ),
        limits=settings.limits,
        secrets=known_secrets(provider_keys(settings), workspace, repository),
        checks=checks,
        hooks=hooks,
        inbox=inbox,
        approver=options.approver,
        jobs=Jobs(),
        model=model,
        thinking=thinking,
        role=roles.configured,
    )


def _chosen_tools(options: Options) -> list[Tool[Any]]:
    configured = options.settings.tools.roster
    default = configured if configured is not None else roster.DEFAULT if options.workspace or options.project else ()
    if options.tools is None:
        return [roster.built_in(name) for name in default]
    names = roster.adjust(default, [choice for choice in options.tools if isinstance(choice, str)])
    own = [
        choice if isinstance(choice, Tool) else _as_tool(choice)
        for choice in options.tools
        if not isinstance(choice, str)
    ]
    return [*map(roster.built_in, names), *own]


def _as_tool(function: Callable[..., Any]) -> Tool[Any]:
    from rienda.tools.function import tool

    return tool(function)


def _checks(options: Options) -> tuple[Check, ...]:
    """The same command in the same folder runs once, and no check takes another's name."""
    here = os.path.relpath(options.cwd or "/", options.workspace or "/")
    given = [Check(c, c, always=True, cwd=here) if isinstance(c, str) else c for c in options.checks]
    if not all(check.run.strip() for check in given):
        raise UsageError("a check is empty, and would always pass")
    commands = {(check.run, check.cwd) for check in given if check.always}
    configured = [
        Check(c.name or c.run, c.run, c.paths) for c in options.settings.checks if (c.run, ".") not in commands
    ]
    by_name: dict[str, Check] = {}
    for check in dict.fromkeys((*configured, *given)):
        name = f"{check.name} ({len(by_name) + 1})" if check.name in by_name else check.name
        by_name[name] = replace(check, name=name)
    return tuple(by_name.values())


def _require_coherent(options: Options, tools: Sequence[Tool[Any]], checks: Sequence[Check]) -> None:
    names = [tool.name for tool in tools]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"two tools are named {repeated[0]!r}")
    needing = [tool.name for tool in tools if tool.needs_workspace] + ["a check" for check in checks if check.always]
    if needing and options.workspace is None:
        if options.project is None:
            raise UsageError(f"{needing[0]} needs a workspace: pass workspace=…")
        raise UsageError(
            f"{options.project.cwd} holds your home folder, which is too wide to be a workspace. "
            "Start in a project, pass --workspace . if you mean it, or pass --no-tools"
        )


def _boundary(
    options: Options, workspace: str, policy: Policy, repository: Repository | None, session: Session
) -> Boundary:
    header, project = session.journal.header, options.project
    artifacts = [session.store.artifacts(name) for name in (*header.forked_from, header.id)]
    try:
        make_private_folders(artifacts[-1])
    except OSError as error:
        raise UsageError(f"rienda cannot keep its data in {session.store.folder}: {error.strerror}") from None
    private = [session.store.folder, *(project.folders.all if project else ())]
    boundary = build_boundary(options.settings, policy, workspace, repository, private, artifacts)
    believed = filter(None, (session.journal.path, project.config if project else None))
    own = tuple(path for path in map(os.path.realpath, believed) if boundary.access(path) == "write")
    shields = (Shield(Glob(path), "read", "protected: rienda's own files") for path in own)
    return replace(boundary, shields=(*boundary.shields, *shields), own_files=own)


async def _model(options: Options, session: Session, roles: Roles) -> tuple[Model, Thinking | None]:
    """With none named, a resumed session goes on with the model that it last used, if that is still to be had."""
    if options.model is None and (last := next(session.journal.newest(RunStart), None)):
        thinking = options.thinking or cast("Thinking | None", last.thinking)
        with contextlib.suppress(UsageError):
            return await roles.open(last.model, thinking), thinking
    return await roles.open(options.model, options.thinking), options.thinking
