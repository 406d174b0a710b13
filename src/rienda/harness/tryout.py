"""Tries commands without a model: in the sandbox, under the limits, and with nobody to approve anything."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from typing import Literal

from msgspec.structs import replace

from rienda.core.boundary import Boundary
from rienda.core.copy import Copy
from rienda.core.errors import RiendaError
from rienda.core.events import Value
from rienda.core.tasks import to_the_end
from rienda.engine.midway import Midway
from rienda.engine.output import Capture, redactor
from rienda.engine.permissions import Permissions
from rienda.environment import copies
from rienda.environment.generated import BUILT
from rienda.environment.repository import find_repository
from rienda.environment.rewound import mirror
from rienda.environment.sandbox import Sandbox
from rienda.feedback.blocked import recognise
from rienda.harness.boundaries import build_boundary, build_policy, build_sandbox
from rienda.harness.inspection import host_boundary, permissions_of
from rienda.harness.keys import provider_keys
from rienda.harness.project import Project
from rienda.harness.secrets import known_secrets
from rienda.policy.gate import Decision
from rienda.policy.rules import Policy
from rienda.tools.bash import describe_exit

_LAST_LINES, _WIDEST_LINE = 20, 200
_NOT_BUILT = rf"(?im)^(?=.*(no such file|cannot find|not found))(?=.*\b({'|'.join(map(re.escape, BUILT))})/)"


class CannotTry(RiendaError):
    """Commands would not be confined here, so none is run."""


class Tried(Value):
    """A command is "hindered" if it failed in a way that may be the doing of the sandbox, the copy or the clock."""

    outcome: Literal["passed", "failed", "hindered"]
    reason: str  # why it did not pass
    output: str  # its last lines
    code: int | None = None

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"


class Tryout:
    """One sandbox, in which commands are tried one after another."""

    def __init__(self, project: Project, sandbox: Sandbox, permissions: Permissions, *, copied: bool) -> None:
        self.sandbox, self._limits, self._copied = sandbox, project.settings.limits, copied
        workspace = project.workspace or project.cwd
        self._redact = redactor(known_secrets(provider_keys(project.settings), workspace, find_repository(workspace)))
        self.takes_grants = True  # whether a setting could open what is refused
        self._refusals: list[str] = []
        self.midway = Midway(sandbox, permissions, self._refuse, attended=False)

    async def run(self, command: str, *, folder: str = ".", seconds: float | None = None) -> Tried:
        """`seconds` can only shorten the limit. What the command leaves running is ended."""
        sandbox, seconds = self.sandbox, self._limits.call_seconds(seconds)
        capture, code = Capture(self._limits, lambda _: None), None
        self._refusals.clear()
        try:
            async with asyncio.timeout(seconds):
                ended = await sandbox.run(command, f"{sandbox.boundary.workspace}/{folder}", capture, sandbox.boundary)
            code = ended.code
            if ended.survivors:
                await sandbox.end_group(ended.survivors)
        except TimeoutError:
            self._refusals.append(f"Timed out after {seconds:g} s")
        finally:
            text = self._redact(capture.finish(""))
        output = last_lines(text)
        if code == 0:
            return Tried("passed", "", output, code)
        if hindrance := self._hindrance(text):
            return Tried("hindered", hindrance, output, code)
        return Tried("failed", describe_exit(code or 0), output, code)

    def _hindrance(self, output: str) -> str | None:
        if self._refusals:
            return self._refusals[-1]
        if self._copied and re.search("Read-only file system|EROFS", output):
            return "It writes where a copy is read-only, such as among the ignored files or in .git"
        if self._copied and re.search(_NOT_BUILT, output):
            return "It needs something that was built, which a copy does not have"
        symptom = recognise(output, self.sandbox.tier, asks_for_ports=self.sandbox.asks_for_ports)
        return symptom.cause.removesuffix(".") if symptom else None

    async def _refuse(self, decision: Decision, _tool: str, _subject: str, _preview: str) -> str:
        remedy = f". To allow it: {decision.remedy}" if decision.remedy and self.takes_grants else ""
        self._refusals.append(f"Blocked: {decision.reason}{remedy}")
        return self._refusals[-1]


def last_lines(output: str) -> str:
    return "\n".join(line[:_WIDEST_LINE] for line in output.strip().split("\n")[-_LAST_LINES:])


def in_workspace(project: Project) -> contextlib.AbstractAsyncContextManager[Tryout]:
    """Commands run as a session's checks do, on the files themselves."""
    boundary = _here(project)
    sandbox = build_sandbox(project.settings, boundary, find_repository(boundary.workspace), project)
    return _opened(project, sandbox, permissions_of(project, boundary.workspace), copied=False)


def in_checkout(project: Project, copy: Copy) -> contextlib.AbstractAsyncContextManager[Tryout]:
    """In a copy of the caller's own. It shares no cache and no saved grant with the project's sessions."""
    project = _for_a_copy(project, granted=True)
    policy, boundary = build_policy(project.settings, copy.folder), _around(copy, project)
    permissions = Permissions(policy, copy.folder, boundary.home, None)
    return _opened(project, build_sandbox(project.settings, boundary, None, None), permissions, copied=False)


@contextlib.asynccontextmanager
async def in_copy(project: Project, *, granted: bool = True) -> AsyncIterator[Tryout]:
    """Nothing that commands write lasts, and git's credentials are out of reach.

    Unless `granted`, they also go without the hosts, ports and secrets that the settings grant.
    """
    if project.settings.sandbox.tier == "off":
        raise CannotTry("the sandbox is off, so a command would run unconfined")
    async with in_workspace(project) as original:
        tier = original.sandbox.tier
    project = _for_a_copy(project, granted)
    host, settings = _here(project), project.settings
    repository = find_repository(host.workspace)
    permissions = permissions_of(project, host.workspace)
    if not granted:
        permissions = Permissions(Policy(), host.workspace, host.home, None)
    async with contextlib.AsyncExitStack() as stack:
        try:
            if tier == "bubblewrap":  # it can show the copy at the workspace's own path, with the installed packages
                scratch = await stack.enter_async_context(copies.temporary_folder())
                boundary = await to_the_end(lambda: mirror(host, repository, scratch))
            else:
                boundary = _around(await stack.enter_async_context(copies.fresh_copy(host, repository)), project)
        except (OSError, RiendaError) as error:
            raise CannotTry(str(error)) from None
        boundary = boundary if granted else replace(boundary, local_ports=())
        sandbox = build_sandbox(settings, boundary, None, project)
        tryout = await stack.enter_async_context(_opened(project, sandbox, permissions, copied=True))
        tryout.takes_grants = granted
        setup = settings.workspace.setup if boundary.origin else None
        if setup and not (prepared := await tryout.run(setup)).passed:
            raise CannotTry(f"workspace.setup (`{setup}`) failed in the copy: {prepared.reason}")
        yield tryout


def _around(copy: Copy, project: Project) -> Boundary:
    policy, own = build_policy(project.settings, copy.folder), find_repository(copy.folder)
    return copy.adapt(build_boundary(project.settings, policy, copy.folder, own, project.folders.all, ()))


def _here(project: Project) -> Boundary:
    if project.settings.sandbox.command:
        raise CannotTry("the workspace is on another machine, where rienda confines nothing")
    return host_boundary(project)


def _for_a_copy(project: Project, granted: bool) -> Project:
    """The copy is there to be written, and nothing else is."""
    settings, sandbox = project.settings, project.settings.sandbox
    sandbox = replace(sandbox, readable=(*sandbox.readable, *sandbox.writable), writable=())
    sandbox = sandbox if granted else replace(sandbox, secrets={})
    return replace(project, settings=replace(settings, sandbox=sandbox, policy=replace(settings.policy, mode="auto")))


@contextlib.asynccontextmanager
async def _opened(
    project: Project, sandbox: Sandbox, permissions: Permissions, *, copied: bool
) -> AsyncIterator[Tryout]:
    tryout = Tryout(project, sandbox, permissions, copied=copied)
    try:
        await sandbox.ready()
        if gap := sandbox.gap():
            raise CannotTry(f"{gap.reason}. To change that: {gap.remedy}")
        yield tryout
    finally:
        await tryout.midway.close()
        await sandbox.close()
