"""A fresh copy of an agent's workspace, prepared by `workspace.setup`."""

import contextlib
from collections.abc import AsyncIterator, Sequence

from msgspec.structs import replace

from rienda.core.boundary import Boundary
from rienda.core.copy import Copy
from rienda.core.errors import RiendaError, UsageError
from rienda.engine.approvals import Approvals
from rienda.engine.output import Bounds
from rienda.engine.setup import Setup
from rienda.environment import copies
from rienda.environment.repository import Repository, find_repository
from rienda.environment.sandbox import Sandbox
from rienda.harness.boundaries import build_boundary, build_policy, build_sandbox
from rienda.harness.options import Options
from rienda.harness.settings import Settings
from rienda.tools.bash import describe_exit

CALL_ID = "setup"  # of its live output
_LAST_LINES = 20


@contextlib.asynccontextmanager
async def fresh_copy(setup: Setup, options: Options) -> AsyncIterator[Copy]:
    """Raises RiendaError if it cannot be made or prepared. Nothing of it is left afterwards."""
    async with copies.fresh_copy(copyable(setup), setup.repository) as copy:
        await set_up(copy, setup, options)
        yield copy


def copyable(setup: Setup) -> Boundary:
    if setup.boundary is None:
        raise UsageError("there is no workspace to copy")
    if setup.boundary.elsewhere:
        raise UsageError(f"the workspace cannot be copied, because it is on `{setup.boundary.elsewhere}`")
    return setup.boundary


async def set_up(copy: Copy, setup: Setup, options: Options) -> None:
    if command := options.settings.workspace.setup:
        sandbox = _sandbox_in(copy, setup, options)
        try:
            await _prepare(command, sandbox, setup)
        finally:
            await sandbox.close()


def _sandbox_in(copy: Copy, setup: Setup, options: Options) -> Sandbox:
    """The copy is there to be written, even for an agent that may only read the original."""
    settings = options.settings
    if settings.policy.mode == "read-only":
        settings = replace(
            settings, policy=replace(settings.policy, mode="auto"), sandbox=replace(settings.sandbox, writable=())
        )
    repository = find_repository(copy.folder)
    return sandbox_beside(setup, options, boundary_of(copy, repository, setup, options, settings), repository)


def boundary_of(
    copy: Copy,
    repository: Repository | None,
    setup: Setup,
    options: Options,
    settings: Settings,
    readable: Sequence[str] = (),
) -> Boundary:
    private = [setup.session.store.folder, *(options.project.folders.all if options.project else ())]
    policy = build_policy(settings, copy.folder)
    return copy.adapt(build_boundary(settings, policy, copy.folder, repository, private, readable))


def sandbox_beside(setup: Setup, options: Options, boundary: Boundary, repository: Repository | None) -> Sandbox:
    """Another one, which shares nothing with the agent's own but the cache."""
    project = options.project
    keeping = project if project and setup.session.store.folder == project.data else None
    return build_sandbox(options.settings, boundary, repository, keeping)


async def _prepare(command: str, sandbox: Sandbox, setup: Setup) -> None:
    approvals = Approvals(setup.session, setup.approver, setup.permissions, sandbox, setup.parent)
    bounds, seconds = Bounds(setup), setup.limits.command_seconds
    if refusal := await approvals.settle_gap(sandbox, CALL_ID, command):
        raise RiendaError(f"workspace.setup (`{command}`) did not run in the copy. {refusal}")
    capture = bounds.capture(CALL_ID, setup.session.emit)
    try:
        async with approvals.clocks.limit(seconds):
            outcome = await sandbox.run(command, sandbox.boundary.workspace, capture, sandbox.boundary)
        failure = describe_exit(outcome.code) if outcome.code else None
    except TimeoutError:
        failure = f"Timed out after {seconds:g} s (limits.command_seconds)"
    finally:
        output = bounds.redact(capture.finish(""))
        await approvals.close()
    if failure:
        lines = [f"workspace.setup (`{command}`) failed in the copy: {failure}", *output.splitlines()[-_LAST_LINES:]]
        lines += [f"Blocked: {denial.reason}. To allow it: {denial.remedy}." for denial in approvals.denied]
        raise RiendaError("\n".join(lines))
