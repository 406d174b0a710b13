"""Puts the parts of an agent together from its options."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from rienda.core.boundary import Boundary, Shield
from rienda.core.choices import Thinking
from rienda.core.entries import Check, ChildStart, RunStart
from rienda.core.errors import UsageError
from rienda.core.events import Listener
from rienda.core.globs import Glob, is_under
from rienda.core.private import make_private_folders
from rienda.engine.inbox import Inbox
from rienda.engine.jobs import Jobs
from rienda.engine.output import Bounds
from rienda.engine.permissions import Permissions
from rienda.engine.registry import Registry
from rienda.engine.session import Session
from rienda.engine.setup import Setup
from rienda.environment.repository import Repository, find_repository
from rienda.harness.boundaries import build_boundary, build_policy, build_sandbox
from rienda.harness.extensions import finding
from rienda.harness.extensions.loading import Loader
from rienda.harness.folders import home_folder
from rienda.harness.keys import provider_keys
from rienda.harness.options import Options
from rienda.harness.roles import Roles
from rienda.harness.secrets import known_secrets
from rienda.harness.sessions import SessionChoice, join_company, open_session
from rienda.instructions.context_files import ContextFiles
from rienda.instructions.prompt import default_instructions
from rienda.models.contract import Model
from rienda.policy.rules import Policy
from rienda.tools import roster
from rienda.tools.contract import Place, Tool

if TYPE_CHECKING:
    from rienda.engine.calls import Calls


async def open_parts(
    options: Options, choice: SessionChoice, inbox: Inbox, listeners: list[Listener], closing: contextlib.AsyncExitStack
) -> tuple[Setup, Roles]:
    """Raises UsageError if the options make no agent. `closing` gets what is to be closed.

    It starts no process, unless `sandbox.command` has to reach another machine, or the roster a server.
    """
    project = options.project
    opened = open_session(choice, project, options.workspace)
    closing.callback(opened.close)
    session = Session(opened.journal, opened.store, listeners)
    session.hold_notices()
    for notice in (*opened.notices, *(project.notices() if project else ())):
        session.notify(notice)
    session.company = join_company(project, session.notify)
    closing.callback(session.company.close)
    loader = Loader(options, session, inbox)
    closing.push_async_callback(loader.registry.hooks.close)
    await loader.load()
    providers = loader.registry.providers | options.settings.providers
    options = replace(options, settings=replace(options.settings, providers=providers))
    roles = Roles(options.settings, project.folders if project else None)
    closing.push_async_callback(roles.close)
    setup = await _assemble(options, session, loader.registry, inbox, roles)
    if options.settings.sandbox.command:
        from rienda.harness.elsewhere import relocate

        setup = await relocate(setup, options.settings, project)
    if sandbox := setup.place.own_sandbox:
        closing.push_async_callback(sandbox.close)
    closing.push_async_callback(setup.jobs.close)
    closing.push_async_callback(setup.hooks.close)  # again, so that extensions close while their sandbox is there
    setup = replace(setup, tools=options.tools_for(setup.model.name, await loader.settle_roster(setup.place)))
    loader.registry.attach(setup)
    if next(session.journal.newest(ChildStart), None):
        from rienda.harness.children.recovery import recover

        await recover(setup, options, session)
    return setup, roles


async def _assemble(options: Options, session: Session, registry: Registry, inbox: Inbox, roles: Roles) -> Setup:
    settings, workspace, project = options.settings, options.workspace, options.project
    tools, checks = roster.exclude(registry.tools.values(), options.excluded()), _checks(options)
    _require_coherent(options, tools, checks)
    policy = build_policy(settings, workspace or "/")
    repository = find_repository(workspace) if workspace else None
    boundary = _boundary(options, workspace, policy, repository, session, registry) if workspace else None
    keeping = project if project and session.store.folder == project.data else None
    sandbox = build_sandbox(settings, boundary, repository, keeping) if boundary else None
    instructions = options.instructions
    if instructions is None:
        instructions = default_instructions() if workspace else ""
    bound = {name: os.environ.get(name, "") for name in settings.sandbox.secrets}
    model, thinking = await _model(options, session, roles)
    setup = Setup(
        session=session,
        instructions="\n\n".join(
            filter(None, (instructions.strip(), *registry.instructions, options.extra_instructions))
        ),
        context_files=None,
        tools={tool.name: tool for tool in tools},
        place=Place(options.cwd or "/", sandbox),
        boundary=boundary,
        repository=repository,
        permissions=Permissions(
            policy, workspace or "/", home_folder(), f"{project.data}/permissions.json" if project else None
        ),
        limits=settings.limits,
        secrets=known_secrets(provider_keys(settings) | bound, workspace, repository),
        checks=checks,
        registry=registry,
        inbox=inbox,
        approver=options.approver,
        jobs=Jobs(),
        model=model,
        thinking=thinking,
        role=roles.configured,
        make_child=partial(_make_child, options, roles),
    )
    if not (project and options.context_files):
        return setup
    scope = boundary or build_boundary(settings, policy, project.cwd, None, (), ())
    files = partial(ContextFiles, scope, project.folders, session.notify, Bounds(setup).redact)
    return replace(setup, context_files=files)


def _make_child(
    options: Options, roles: Roles, parent: Calls, name: str, choices: Any
) -> contextlib.AbstractAsyncContextManager[Any]:
    from rienda.harness.children import open_child

    return open_child(options, roles, parent, name, choices)


def _checks(options: Options) -> tuple[Check, ...]:
    """The same command in the same folder runs once, and no check takes another's name."""
    here = os.path.relpath(options.cwd or "/", options.workspace or "/")
    given = [Check(c, c, always=True, cwd=here) if isinstance(c, str) else c for c in options.checks]
    if not all(check.run.strip() for check in given):
        raise UsageError("a check is empty, and would always pass")
    commands = {(check.run, check.cwd) for check in given if check.always}
    configured = [Check(c.title, c.run, c.paths) for c in options.settings.checks if (c.run, ".") not in commands]
    by_name: dict[str, Check] = {}
    for check in dict.fromkeys((*configured, *given)):
        name = f"{check.name} ({len(by_name) + 1})" if check.name in by_name else check.name
        by_name[name] = replace(check, name=name)
    return tuple(by_name.values())


def _require_coherent(options: Options, tools: Sequence[Tool[Any]], checks: Sequence[Check]) -> None:
    needing = [tool.name for tool in tools if tool.needs_workspace] + ["a check" for check in checks if check.always]
    if needing and options.workspace is None:
        if options.project is None:
            raise UsageError(f"{needing[0]} needs a workspace: pass workspace=…")
        raise UsageError(
            f"{options.project.cwd} holds your home folder, which is too wide to be a workspace. "
            "Start in a project, pass --workspace . if you mean it, or pass --no-tools"
        )


def _boundary(
    options: Options,
    workspace: str,
    policy: Policy,
    repository: Repository | None,
    session: Session,
    registry: Registry,
) -> Boundary:
    header, project = session.journal.header, options.project
    artifacts = [session.store.artifacts(name) for name in (*header.forked_from, header.id)]
    try:
        make_private_folders(artifacts[-1])
    except OSError as error:
        raise UsageError(f"rienda cannot keep its data in {session.store.folder}: {error.strerror}") from None
    private = [session.store.folder, *(project.folders.all if project else ())]
    readable = [*(path for path in registry.readable if not is_under(path, workspace)), *artifacts]
    boundary = build_boundary(options.settings, policy, workspace, repository, private, readable)
    boundary = options.copy.adapt(boundary) if options.copy else boundary
    believed = filter(None, (session.journal.path, project.config if project else None))
    own = tuple(path for path in map(os.path.realpath, believed) if boundary.access(path) == "write")
    shields = [Shield(Glob(path), "read", "protected: rienda's own files") for path in own]
    for path in finding.places(project, options.extension_files) if project else ():
        if boundary.access(path) == "write" and boundary.shield(path) is None:
            shields.append(Shield(Glob(path), "read", "protected: rienda loads it", "make this change yourself"))
    return replace(boundary, shields=(*boundary.shields, *shields), own_files=own)


async def _model(options: Options, session: Session, roles: Roles) -> tuple[Model, Thinking | None]:
    """With none named, a resumed session goes on with the model that it last used, if that is still to be had."""
    if options.model is None and (last := next(session.journal.newest(RunStart), None)):
        thinking = options.thinking or cast("Thinking | None", last.thinking)
        with contextlib.suppress(UsageError):
            return await roles.open(last.model, thinking), thinking
    return await roles.open(options.model, options.thinking), options.thinking or roles.level_in(options.model)
